"""What a selector is shown."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from al_lightning.core.task import Multiclass, Task
from al_lightning.core.text import brief


@dataclass(frozen=True)
class Scan:
    """Named float32 tensors with a row for each sample, all on one device.

    Attributes:
        tensors: `logits`, `features` and whatever else the selector needs.
        labeled: for each row, whether it already has a label.
        task: how to read the logits.
        labels: the classes of the labeled rows, in row order, where they are known.
    """

    tensors: Mapping[str, Tensor]
    labeled: Tensor
    task: Task = field(default_factory=Multiclass)
    labels: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labeled)

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    @property
    def unlabeled_rows(self) -> Tensor:
        return (~self.labeled).nonzero().flatten()

    def blocks(self, values: int) -> Iterator[tuple[slice, "Scan"]]:
        """Runs of rows that hold about this many values each, without `labels`."""
        per_row = sum(tensor[0].numel() for tensor in self.tensors.values())
        step = max(1, values // max(1, per_row))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            tensors = {name: each[rows] for name, each in self.tensors.items()}
            yield rows, Scan(tensors, self.labeled[rows], self.task)

    def log_probabilities(self) -> Tensor:
        """Of the logits, with the classes on axis 1."""
        return self.task.class_logits(self["logits"]).log_softmax(1)


def broken_rows(values: Tensor) -> list[int]:
    """The rows that hold a NaN or an infinity."""
    if values.sum().isfinite():  # one pass and no copy, for the usual case
        return []
    return (~values.isfinite()).reshape(len(values), -1).any(1).nonzero().flatten().tolist()


def checked_features(values: Any, name: str, width: int | None = None) -> Tensor:
    """A user's array or tensor as float32 rows on the CPU."""
    try:
        rows = values if torch.is_tensor(values) else torch.from_numpy(np.array(values, np.float32))
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} must be an array of numbers, with a row of features for each sample, not a "
            f"{type(values).__name__} of other things."
        ) from None
    rows = rows.detach().float().cpu()
    if rows.ndim != 2 or 0 in rows.shape or rows.shape[1] != (width or rows.shape[1]):
        raise ValueError(
            f"{name} must have shape (samples, {width or 'width'}), not {tuple(rows.shape)}."
        )
    if broken := broken_rows(rows):
        raise ValueError(f"{name} has NaN or infinite values in rows {brief(broken)}.")
    return rows
