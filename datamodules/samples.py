"""Reading whole batches from a dataset, with its targets replaced or hidden."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Subset, TensorDataset, default_collate

from al_lightning.core.pool import Label
from al_lightning.datamodules.layout import Layout
from al_lightning.ops.calling import map_input

HIDDEN = -1


@dataclass(frozen=True)
class Samples:
    """A dataset under one per-sample transform."""

    dataset: Any
    layout: Layout
    transform: Callable[[Any], Any] | None = None
    collate: Callable[[list[Any]], Any] | None = None

    def __len__(self) -> int:
        return len(self.dataset)

    def with_labels(self, positions: Tensor, labels: Sequence[Label]) -> Any:
        """A batch whose targets are `labels`, or the dataset's own where a label is None."""
        if self.transform is None and self.collate is None and (batch := self._slice(positions)):
            inputs, own = self.layout.split(batch)
            if all(label is None for label in labels):
                return batch
            if all(label is not None for label in labels):
                return self.layout.join(inputs, _conform(default_collate(list(labels)), own), batch)
        return self._collated(positions, lambda own: [*map(_conform, labels, own)])

    def with_own_targets(self, positions: Tensor) -> Any:
        """A batch as the dataset has it, with or without targets."""
        if self.transform is None and self.collate is None and (batch := self._slice(positions)):
            return batch
        return self._collated(positions, lambda own: own)

    def without_targets(self, positions: Tensor) -> Any:
        """A batch whose targets are all -1, so that hooks written for (x, y) still work."""
        if self.transform is None and self.collate is None and (batch := self._slice(positions)):
            inputs, own = self.layout.split(batch)
            hidden = torch.full((len(positions),), HIDDEN) if own is None else blank(own)
            return self.layout.join(inputs, hidden, batch)
        return self._collated(positions, self._blanks)

    def _blanks(self, own: list[Any]) -> list[Any]:
        blanks = [*map(blank, own)]
        forms = {(type(each), np.shape(each)) for each in blanks}
        stack = len(forms) == 1 or (self.collate and all(each is not None for each in own))
        return blanks if stack else [HIDDEN] * len(own)

    def targets(self, positions: Tensor) -> list[Any]:
        if batch := self._slice(positions):
            targets = self.layout.split(batch)[1]
            whole_numbers = targets.ndim == 1 and not targets.is_floating_point()
            return targets.tolist() if whole_numbers else list(targets)
        return [self.layout.split(self.dataset[position])[1] for position in positions.tolist()]

    def _slice(self, positions: Tensor) -> list[Tensor] | None:
        """The whole batch in one indexing step, where the dataset is plain tensors."""
        dataset, subsets = self.dataset, []
        while type(dataset) is Subset:
            subsets.append(dataset)
            dataset = dataset.dataset
        if type(dataset) is not TensorDataset:
            return None
        for subset in subsets:
            positions = torch.as_tensor([subset.indices[row] for row in positions.tolist()])
        return [
            tensor.index_select(0, positions.to(tensor.device, non_blocking=True))
            for tensor in dataset.tensors
        ]

    def _collated(self, positions: Tensor, targets: Callable[[list[Any]], list[Any]]) -> Any:
        listed = positions.tolist()
        fetch_many = getattr(self.dataset, "__getitems__", None)
        items = fetch_many(listed) if fetch_many else [self.dataset[each] for each in listed]
        inputs, own = zip(*map(self.layout.split, items), strict=True)
        if self.transform is not None:
            inputs = tuple(map_input(self.transform, each) for each in inputs)
        ready = [*map(self.layout.join, inputs, targets([*own]), items)]
        return (self.collate or default_collate)(ready)


def blank(target: Any) -> Any:
    """-1 in the form of this target, since a collator or a hook may pad or resize it."""
    if isinstance(target, Tensor):
        dtype = target.dtype if target.dtype.is_signed else torch.int64
        return torch.full_like(target, HIDDEN, dtype=dtype)
    if isinstance(target, np.ndarray) and target.dtype.kind in "biuf":
        return np.full_like(target, HIDDEN, target.dtype if target.dtype.kind in "if" else np.int64)
    if isinstance(target, list) and all(isinstance(each, int | float) for each in target):
        return [HIDDEN] * len(target)
    return HIDDEN


def _conform(label: Label, own: Any) -> Any:
    """The label in the type and shape of the dataset's own target, as its module expects."""
    if label is None:
        if own is None:
            raise ValueError("A label was left in the dataset, which now has no targets.")
        return own
    if not isinstance(own, Tensor | np.ndarray | np.generic):
        too_wide = own is None and isinstance(label, Tensor) and label.dtype == torch.float64
        return torch.as_tensor(label).float() if too_wide else label
    own, label = torch.as_tensor(own), torch.as_tensor(label)
    if own.is_floating_point() or not label.is_floating_point():
        label = label.to(own.dtype)
    return label.reshape(own.shape) if label.numel() == own.numel() else label
