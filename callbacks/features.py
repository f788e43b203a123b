"""Frozen features that stand in for the trained module's."""

from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from al_lightning.callbacks.embedding import Embedding
from al_lightning.core.pool import Pool
from al_lightning.core.scan import broken_rows
from al_lightning.core.selector import Pointwise, Selector
from al_lightning.core.text import brief
from al_lightning.ops.ranks import Ranks

Features: TypeAlias = str | Embedding | Tensor | np.ndarray[Any, Any]


def frozen_features(
    features: Features | None, trainer: Any, ranks: Ranks, *selectors: Selector
) -> Tensor | None:
    """A row for each sample of the pool, or None if features come from the module."""
    if features is None or isinstance(features, str):
        return None
    if not isinstance(features, Embedding):
        return ranks.on_each(lambda: _checked(torch.as_tensor(features), trainer.datamodule.pool))
    users = [selector for selector in selectors if "features" in selector.needs]
    if not users:
        return None
    rows = features.on_ranks(trainer, ranks)
    ranks.on_each(lambda: _checked(rows, trainer.datamodule.pool))
    scored_on_every_rank = any(isinstance(selector, Pointwise) for selector in users)
    return ranks.on_first(lambda: rows) if scored_on_every_rank else rows


def _checked(rows: Tensor, pool: Pool) -> Tensor:
    rows = rows.detach().float()
    if rows.ndim != 2 or len(rows) != len(pool):
        raise ValueError(f"features must have shape ({len(pool)}, width), not {tuple(rows.shape)}.")
    if broken := broken_rows(rows):
        samples = brief(pool.ids(torch.tensor(broken)))
        raise ValueError(f"The features of samples {samples} are NaN or infinite.")
    return rows
