"""Batches that are a tensor, a list of texts, or a dict or tuple of those."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from al_lightning.ops.calling import Arguments


def columns(batch: Any) -> Iterator[Any]:
    """Each tensor or list in the batch, in a fixed order."""
    if isinstance(batch, Mapping):
        batch = Arguments(batch[key] for key in sorted(batch))
    if isinstance(batch, Arguments):
        for part in batch:
            yield from columns(part)
    else:
        yield batch


def take(batch: Any, rows: Sequence[int]) -> Any:
    if isinstance(batch, Tensor):
        return batch[rows.start : rows.stop] if isinstance(rows, range) else batch[list(rows)]
    if isinstance(batch, Mapping):
        return {key: take(part, rows) for key, part in batch.items()}
    if isinstance(batch, Arguments):
        return Arguments(take(part, rows) for part in batch)
    return [batch[row] for row in rows]


def map_floats(function: Any, batch: Any) -> Any:
    """Apply a function to the floating-point tensors, and leave ids, masks and texts alone."""
    if isinstance(batch, Mapping):
        return {key: map_floats(function, part) for key, part in batch.items()}
    if isinstance(batch, Arguments):
        return Arguments(map_floats(function, part) for part in batch)
    return function(batch) if torch.is_tensor(batch) and batch.is_floating_point() else batch
