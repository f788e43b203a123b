"""Reductions inside a training step, over the batches of all ranks."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def _world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def mean_over_ranks(values: Tensor) -> Tensor:
    """The mean of a tensor that has the same shape on every rank; no gradient."""
    if (count := _world_size()) == 1:
        return values
    dist.all_reduce(total := values.detach().clone())
    return total / count


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows) for _ in range(_world_size())]
        dist.all_gather(parts, rows)
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        dist.all_reduce(total := gradient.clone(memory_format=torch.contiguous_format))
        return total.chunk(_world_size())[dist.get_rank()]


def rows_of_all_ranks(rows: Tensor) -> Tensor:
    """The whole batch. A loss on it trains as it would in one process."""
    return rows if _world_size() == 1 else _Gather.apply(rows.contiguous())
