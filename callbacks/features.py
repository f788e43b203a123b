"""Frozen features that stand in for the trained module's."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from al_lightning.callbacks.embedding import Embedding
from al_lightning.core.pool import Pool
from al_lightning.core.scan import broken_rows
from al_lightning.core.selector import Selector
from al_lightning.core.source import Source
from al_lightning.core.text import brief
from al_lightning.ops.ranks import Ranks

Features: TypeAlias = str | Embedding | Tensor | np.ndarray[Any, Any]


class Frozen(NamedTuple):
    """The rows of every `step`-th sample. Rank 0 has all; another may have just its own share."""

    rows: Tensor
    step: int = 1

    def of(self, positions: Tensor) -> Tensor:
        """The rows of these sorted positions; all of them are not copied."""
        return self.rows if len(positions) == len(self.rows) else self.rows[positions // self.step]


def frozen_features(
    features: Features | None,
    data: Source,
    device: torch.device,
    trainer: Any,
    *selectors: Selector,
) -> Frozen | None:
    """None if features come from the module, or no selector would read an embedding."""
    pool, ranks = data.pool, Ranks.of(trainer)
    if features is None or isinstance(features, str):
        return None
    if not isinstance(features, Embedding):
        return Frozen(ranks.on_each(lambda: _checked(torch.as_tensor(features), pool)))
    if not any("features" in selector.needs for selector in selectors):
        return None
    positions = torch.arange(len(pool))
    own = ranks.on_each(
        lambda: features.encode_share(data, ranks.share(positions), device, trainer)
    )
    merged = ranks.collect(positions, lambda _: [{"rows": own}] if len(own) else [])
    return ranks.on_each(
        lambda: Frozen(_checked(merged["rows"], pool)) if merged else Frozen(own, ranks.count)
    )


def _checked(rows: Tensor, pool: Pool) -> Tensor:
    rows = rows.detach().float()
    if rows.ndim != 2 or len(rows) != len(pool):
        raise ValueError(f"features must have shape ({len(pool)}, width), not {tuple(rows.shape)}.")
    if broken := broken_rows(rows):
        samples = brief(pool.ids(torch.tensor(broken)))
        raise ValueError(f"The features of samples {samples} are NaN or infinite.")
    return rows
