"""From a user's own numbers, dense or sparse and in any units, to features."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from al_lightning.core.catalog import SampleId
from al_lightning.inputs.array import Array
from al_lightning.inputs.encoders.base import Encoder, Step

_FEW_COLUMNS, _UNEVEN = 32, 25
_WIDEST_DENSE, _AXES = 4096, 256
_MOST_MEASURED, _MOST_DECOMPOSED, _COLUMNS_AT_ONCE, _ROWS_AT_ONCE = 5000, 20_000, 2048, 16_384


class ArrayEncoder(Encoder):
    """Embeddings pass as they are. Measurements are scaled, and very wide rows are projected.

    Args:
        width: of the rows that it takes. `fit` sets it, as it does the others.
        centre, spread: of each column, if they are scaled.
        axes: onto which rows are projected, if they are.
    """

    kind = "array"

    def __init__(
        self,
        width: int | None = None,
        centre: Tensor | None = None,
        spread: Tensor | None = None,
        axes: Tensor | None = None,
    ) -> None:
        self.width, self.centre, self.spread, self.axes = width, centre, spread, axes

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "width": self.width,
            "centre": self.centre,
            "spread": self.spread,
            "axes": self.axes,
        }

    @property
    def changes_rows(self) -> bool:
        return self.centre is not None or self.axes is not None

    @property
    def gives_measurements(self) -> bool:
        return self.centre is not None

    def fit(self, pool: Array) -> None:
        if self.width is not None:  # an array never changes
            return
        count, self.width = pool.values.shape
        centre, spread, unscaled = _measured(pool.values[:: 1 + count // _MOST_MEASURED])
        if unscaled:
            self.centre, self.spread = torch.from_numpy(centre), torch.from_numpy(spread)
        if self.width > (2 * _AXES if pool.is_sparse else _WIDEST_DENSE):
            from sklearn.utils.extmath import randomized_svd  # slow to import

            some = self._scaled(pool.values[:: 1 + count // _MOST_DECOMPOSED])
            _, _, axes = randomized_svd(some, min(_AXES, *some.shape), n_iter=4, random_state=0)
            self.axes = torch.from_numpy(axes.T.copy()).float()

    def open(self, samples: Any) -> Array:
        return Array(samples, self.width)

    def raw(self, catalog: Array, ids: Sequence[SampleId]) -> list[Any]:
        from scipy.sparse import csr_array

        rows = csr_array(catalog.values[[*ids]])
        return [*map(torch.from_numpy, (rows.data, rows.indices, rows.indptr)), rows.shape[1]]

    def of_raw(self, raw: list[Any]) -> Tensor | None:
        from scipy.sparse import csr_array

        if raw[3] != self.width:
            return None
        return self(csr_array(tuple(each.numpy() for each in raw[:3]), (len(raw[2]) - 1, raw[3])))

    def steps(self, catalog: Array, ids: Sequence[SampleId]) -> Iterator[Step]:
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            some = ids[start : start + _ROWS_AT_ONCE]
            rows = slice(some.start, some.stop) if isinstance(some, range) else some  # no copy
            yield Step(len(some), [*some], self(catalog.values[rows]), False)

    def __call__(self, rows: Any) -> Tensor:
        """Of float32 rows: a tensor, an array or a sparse matrix."""
        if hasattr(rows, "toarray") and self.axes is not None:
            return self._sized(torch.from_numpy(self._scaled(rows) @ self.axes.numpy(force=True)))
        if not isinstance(rows, Tensor):
            rows = torch.from_numpy(rows.toarray() if hasattr(rows, "toarray") else rows)
        rows = self._scaled(rows)
        return self._sized(rows if self.axes is None else rows @ self.axes.to(rows))

    def _scaled(self, rows: Any) -> Any:
        """Far values are drawn in, so that one wild cell does not decide where its row lies."""
        if self.centre is None or self.spread is None:
            return rows
        if isinstance(rows, Tensor):
            return ((rows - self.centre.to(rows)) / self.spread.to(rows)).asinh()
        if isinstance(rows, np.ndarray):
            return self._scaled(torch.from_numpy(rows)).numpy()
        from scipy.sparse import csr_array

        # Only a column that is mostly filled has a centre, so the rows stay sparse.
        centres = csr_array(self.centre.numpy(force=True)[None])[np.zeros(rows.shape[0], dtype=int)]
        return csr_array((rows - centres).multiply(1 / self.spread.numpy(force=True))).arcsinh()

    def _sized(self, rows: Tensor) -> Tensor:
        """The model goes by a row's direction, which a constant makes tell its size too."""
        if self.centre is None:
            return rows
        constant = 3 * math.sqrt(min(len(self.centre), _FEW_COLUMNS))
        return torch.cat([rows, torch.full_like(rows[:, :1], constant)], 1)


def _measured(rows: Any) -> tuple[Any, Any, bool]:
    """Each column's centre and spread, and whether they look like measurements in own units."""
    centres, spreads, sizes, deviations, squares = [], [], [], [], np.zeros(rows.shape[0])
    for start in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
        block = rows[:, start : start + _COLUMNS_AT_ONCE]
        block = torch.from_numpy(block.toarray() if hasattr(block, "toarray") else block).double()
        centres.append(block.median(0).values)
        away = (block - centres[-1]).abs()
        # Of the cells that differ at all, as a flag or a count is mostly the same.
        spreads.append(away.where(away > 0, torch.nan).nanmedian(0).values.nan_to_num(1))
        sizes.append(block.square().mean(0).sqrt())
        deviations.append(block.std(0, correction=0))
        squares += block.square().sum(1).numpy()
    varying = (deviation := torch.cat(deviations))[deviation > 0]
    uneven = len(varying) and torch.cat(sizes).max() > _UNEVEN * varying.median()
    normalised = np.allclose(squares[squares > 0], 1, atol=0.01)
    unscaled = not normalised and bool(len(varying) <= _FEW_COLUMNS or uneven)
    spread = (1.5 * torch.cat(spreads)).float().clamp(1e-30, 1e38)
    return torch.cat(centres).float().numpy(), spread.numpy(), unscaled
