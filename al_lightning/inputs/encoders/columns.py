"""Features of a table's numbers, dates and categories.

A column is summed up in a short list of its values. That list is all that is stored, and
scikit-learn's transformers are fitted on it, so a saved model outlives their versions.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler

_QUANTILES, _MOST_CATEGORIES = 200, 200
_DAY = 86_400
_PERIODS = np.array([_DAY, 7 * _DAY, 365.2425 * _DAY])


def summary_of(kind: str, cells: Sequence[str]) -> list[Any]:
    """A category's commonest values, or quantiles of the numbers or times."""
    if kind == "category":
        counts = Counter(cells)
        return sorted(counts, key=lambda cell: (-counts[cell], cell))[:_MOST_CATEGORIES]
    values = _numbers(kind, [cell for cell in cells if cell] or [""])
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    # With its ends, a value that few rows have still differs from the usual one.
    return np.quantile(np.nan_to_num(values), [0, *levels, 1], method="nearest").tolist()


def transformer_of(kind: str, summary: list[Any]) -> Callable[[Sequence[str]], Any]:
    """From cells to rows, which have a variance of about 1 in all."""
    known = np.array(summary, dtype=object if kind == "category" else float)[:, None]
    if kind == "category":
        flags = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
        flags.fit(known)
        return lambda cells: flags.transform(np.array(cells, dtype=object)[:, None])
    ranks = QuantileTransformer(n_quantiles=len(known)).fit(known)
    sizes = StandardScaler().fit(known[1:-1] if np.ptp(known[1:-1]) else known)

    def transform(cells: Sequence[str]) -> Any:
        values = _numbers(kind, cells)[:, None]
        gaps = np.isnan(values)
        values[gaps] = np.median(known)
        # The rank tells close values apart, and the size tells far ones.
        parts = [2.5 * (ranks.transform(values) - 0.5), 0.7 * np.arcsinh(sizes.transform(values))]
        if kind == "date":
            angles = 2 * np.pi * (values % _PERIODS) / _PERIODS
            parts += 0.5 * np.sin(angles) * ~gaps, 0.5 * np.cos(angles) * ~gaps
        return np.hstack([*parts, gaps]).astype(np.float32)

    return transform


def _numbers(kind: str, cells: Sequence[str]) -> Any:
    read = _seconds if kind == "date" else float
    return np.array([read(cell) if cell else np.nan for cell in cells]).clip(-1e100, 1e100)


def _seconds(date: str) -> float:
    return datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()
