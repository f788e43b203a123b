"""Work shared among processes, where a failure on one ends all of them with the cause."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")

# Training's own group gives up after 30 minutes, and an oracle may take days.
_PATIENCE = timedelta(days=365)


class Ranks:
    """The processes of a run. Every rank must create one, and make the same calls on it."""

    def __init__(self, rank: int = 0, count: int = 1) -> None:
        self.rank, self.count = rank, count
        self._group: Any = dist.new_group(backend="gloo", timeout=_PATIENCE) if count > 1 else None

    def share(self, positions: Tensor) -> Tensor:
        """This rank's part, with no padding. A position goes to the same rank in every call."""
        return positions if self.count == 1 else positions[positions % self.count == self.rank]

    def on_each(self, work: Callable[[], T]) -> T:
        """Run `work` on every rank, and return this rank's result once all have succeeded."""
        if self.count == 1:
            return work()
        try:
            result = work()
        except Exception as error:
            self._exchange(f"Rank {self.rank} failed with {type(error).__name__}: {error}")
            raise
        if failures := [failure for failure in self._exchange(None) if failure]:
            raise RuntimeError(failures[0])
        return result

    def on_first(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 alone, and return its result on every rank."""
        box: list[Any] = [self.on_each(lambda: work() if self.rank == 0 else None)]
        if self.count > 1:
            dist.broadcast_object_list(box, src=0, group=self._group)
        return box[0]

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list on the others."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count if self.rank == 0 else []
        dist.gather_object(value, values or None, dst=0, group=self._group)
        return values

    def copy_buffers_from_first(self, module: nn.Module) -> None:
        """Make all ranks predict alike: each has its own BatchNorm statistics after a step."""
        if self.count > 1:
            for buffer in module.buffers():
                dist.broadcast(buffer, src=0)

    def _exchange(self, value: Any) -> list[Any]:
        values = [None] * self.count
        dist.all_gather_object(values, value, group=self._group)
        return values


def in_order(parts: list[tuple[Tensor, dict[str, Tensor]]], positions: Tensor) -> dict[str, Tensor]:
    """The ranks' (share, tensors), merged as one process would have made them."""
    parts = [part for part in parts if len(part[0])]
    if len(parts) <= 1:
        return dict(parts[0][1]) if parts else {}
    merged = {
        name: tensor.new_empty(len(positions), *tensor.shape[1:])
        for name, tensor in parts[0][1].items()
    }
    for share, tensors in parts:
        rows = torch.searchsorted(positions, share)
        for name, tensor in tensors.items():
            merged[name][rows] = tensor
    return merged


def _world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def mean_over_ranks(values: Tensor) -> Tensor:
    """During training, the mean of a tensor that has the same shape on every rank; no gradient."""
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
    """During training, the whole batch. A loss on it trains as it would in one process."""
    return rows if _world_size() == 1 else _Gather.apply(rows.contiguous())
