"""What the loop asks of a datamodule."""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from al_lightning.core.catalog import Catalog, Preview
from al_lightning.core.pool import Label, Pool
from al_lightning.core.task import Task

Outline = list[tuple[str, str | None]]
"""Some keys and marks, by which to tell a set of samples from another."""


@runtime_checkable
class Source(Protocol):
    task: Task
    eval_batch_size: int

    @property
    def pool(self) -> Pool: ...

    @property
    def has_targets(self) -> bool:
        """Whether `reveal` can stand in for an oracle."""

    @property
    def held_out_sizes(self) -> dict[str, int]:
        """The size of each held-out set, by the prefix of its metrics: `val`, `test_1`."""

    def batch_size_of(self, split: str) -> int:
        """How many samples `batches` gives at a time."""

    def reveal(self, positions: list[int]) -> list[Label]:
        """The dataset's own targets, for samples that are being bought."""

    @property
    def catalog(self) -> Catalog:
        """The content behind each id of the pool."""

    def outlines(self) -> dict[str, Outline]:
        """Of the `pool` and of each held-out set."""

    def preview(self, position: int) -> Preview:
        """What people are shown of the sample."""

    def batches(
        self, split: str, positions: Tensor, device: torch.device
    ) -> Iterator[tuple[Any, Any]]:
        """Unaugmented (inputs, targets) of `pool` or a held-out set, in order, on the device.

        The pool's targets are all -1. `truth` is the pool with its own, for diagnostics alone.
        """
