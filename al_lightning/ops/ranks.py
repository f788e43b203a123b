"""Work shared among processes, where a failure on one ends all of them with the cause."""

import atexit
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")

PULSE_SECONDS = 1.0
PATIENCE = timedelta(minutes=30)
"""A rank that gives no pulse for this long is taken for dead, however long its work may take."""


@dataclass(frozen=True)
class Ranks:
    """The processes of a run. Every rank must make the same calls, in the same order."""

    rank: int = 0
    count: int = 1

    @classmethod
    def of(cls, trainer: Any) -> "Ranks":
        """Those of a Trainer; with none, this process alone."""
        return cls(trainer.global_rank, trainer.world_size) if trainer else cls()

    def share(self, positions: Tensor) -> Tensor:
        """This rank's part, with no padding. A position goes to the same rank in every call."""
        return positions if self.count == 1 else positions[positions % self.count == self.rank]

    def on_each(self, work: Callable[[], T]) -> T:
        """Run `work` on every rank, and return this rank's result once all have succeeded."""
        if self.count == 1:
            return work()
        outcome: Future[str] = Future()
        with ThreadPoolExecutor(1) as aside:
            failure = aside.submit(_first_failure, outcome, self._group)
            try:
                result = work()
            except BaseException as error:
                outcome.set_result(f"Rank {self.rank} failed with {type(error).__name__}: {error}")
                raise
            outcome.set_result("")
        if cause := failure.result():
            raise RuntimeError(cause)
        return result

    def on_first(self, work: Callable[[], T]) -> T:
        """Run `work` on rank 0 alone, and return its result on every rank."""
        box: list[Any] = [self.on_each(lambda: work() if self.rank == 0 else None)]
        if self.count > 1:
            dist.broadcast_object_list(box, src=0, group=self._group)
        return box[0]

    def collect(
        self, positions: Tensor, work: Callable[[Tensor], Iterable[Mapping[str, Tensor]]]
    ) -> dict[str, Tensor]:
        """On rank 0, named float32 tensors with a row for each position; elsewhere, nothing.

        Args:
            positions: the same on every rank.
            work: maps a rank's share of them to its rows, in order and in chunks of any size.
        """
        share = self.share(positions)
        own = self.on_each(lambda: _joined(work(share), len(share)))
        if self.count == 1:
            return own
        forms = _exchange({name: rows.shape[1:] for name, rows in own.items()}, self._group)
        owners, merged = positions % self.count, {}
        for name, form in sorted(max(forms, key=len).items()):  # an empty share shows no form
            if self.rank == 0:
                merged[name] = self._receive(
                    own.pop(name, torch.empty(0, *form, dtype=torch.float32)), owners
                )
            elif len(share):
                dist.send(own[name], dst=0, group=self._group)
        return merged

    def copy_buffers_from_first(self, module: nn.Module) -> None:
        """Make all ranks predict alike: each has its own BatchNorm statistics after a step."""
        if self.count > 1:
            for buffer in module.buffers():
                dist.broadcast(buffer, src=0)

    def copy_parameters_from_first(self, module: nn.Module) -> None:
        """DDP does not keep those in step that were frozen when it began."""
        if self.count > 1:
            for parameter in module.parameters():
                dist.broadcast(parameter.data, src=0)

    def _receive(self, own: Tensor, owners: Tensor) -> Tensor:
        """One rank at a time, so that no more than one share is held twice."""
        merged = own.new_empty(len(owners), *own.shape[1:])
        for rank in range(self.count):
            rows = (owners == rank).nonzero().flatten()
            part = own.new_empty(len(rows), *own.shape[1:]) if rank else own
            if rank and len(rows):
                dist.recv(part, src=rank, group=self._group)
            merged.index_copy_(0, rows, part)
        return merged

    @property
    def _group(self) -> Any:
        return _group_beside(dist.group.WORLD)


_side_groups: dict[Any, Any] = {}


def _group_beside(training: Any) -> Any:
    """It works on the CPU, and leaves training's own group idle, so that one cannot time out."""
    if training not in _side_groups:
        _side_groups[training] = dist.new_group(backend="gloo", timeout=PATIENCE)
    return _side_groups[training]


@atexit.register
def _close_side_groups() -> None:
    """A group's thread that frees a tensor while Python shuts down aborts the process."""
    if _side_groups and dist.group.WORLD in _side_groups:
        dist.destroy_process_group(_side_groups[dist.group.WORLD])
    _side_groups.clear()


def _exchange(value: Any, group: Any) -> list[Any]:
    values = [None] * group.size()
    dist.all_gather_object(values, value, group=group)
    return values


def _first_failure(outcome: Future[str], group: Any) -> str:
    """Report to the others once a pulse, until one has failed or all have finished."""
    while True:
        finished = wait([outcome], PULSE_SECONDS).done
        reports = _exchange(outcome.result() if finished else None, group)
        if any(reports) or None not in reports:
            return next(filter(None, reports), "")


def _joined(chunks: Iterable[Mapping[str, Tensor]], count: int) -> dict[str, Tensor]:
    joined: dict[str, Tensor] = {}
    end = 0
    for chunk in filter(None, chunks):
        joined = joined or {
            name: torch.empty(count, *rows.shape[1:], dtype=torch.float32)
            for name, rows in chunk.items()
        }
        start, end = end, end + len(next(iter(chunk.values())))
        for name, rows in chunk.items() if end <= count else ():
            joined[name][start:end] = rows
    if joined and end != count:
        raise ValueError(f"The module gave {end} rows of output for {count} samples.")
    return joined
