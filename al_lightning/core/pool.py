"""Which samples have a label, and what it is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

SampleId: TypeAlias = int | str
"""A dataset position, or a relative path in a folder."""

Label: TypeAlias = int | Tensor | None
"""A class number, a tensor, or None for a target that stays in the dataset, such as a mask."""


class Pool:
    """The known labels, and the cycle in which each came.

    Tensors hold dataset positions. Oracles and the ledger see ids, which for a folder stay the
    same when files are added or removed.
    """

    def __init__(
        self, size: int, names: Sequence[str] | None = None, classes: Sequence[str] | None = None
    ) -> None:
        self.names = names
        self.classes = None if classes is None else [str(name) for name in classes]
        self.cycles = torch.full((size,), -1, dtype=torch.int32)
        self.labels: dict[int, Label] = {}
        self._positions = {name: position for position, name in enumerate(names or ())}
        # Where two classes share a name, as in ImageNet, the name identifies neither.
        self._numbers = _unambiguous(self.classes or ())
        self._loose_numbers = _unambiguous(_loosen(name) for name in self.classes or ())

    def __len__(self) -> int:
        return len(self.cycles)

    @property
    def labeled(self) -> Tensor:
        return (self.cycles >= 0).nonzero().flatten()

    @property
    def unlabeled(self) -> Tensor:
        return (self.cycles < 0).nonzero().flatten()

    def ids(self, positions: Tensor) -> list[SampleId]:
        listed = positions.tolist()
        return listed if self.names is None else [self.names[position] for position in listed]

    def position(self, sample: SampleId) -> int | None:
        """Where the sample is in the dataset, or None if it is not there."""
        if isinstance(sample, str):
            return self._positions.get(sample)
        return sample if 0 <= sample < len(self) else None

    def add(self, labels: Mapping[int, Label], cycle: int) -> None:
        self.labels.update(labels)
        self.cycles[list(labels)] = cycle

    def clear(self) -> None:
        self.labels.clear()
        self.cycles.fill_(-1)

    def known_classes(self, positions: Tensor) -> Tensor | None:
        """The class numbers at these labeled positions, or None if labels are not classes."""
        labels = [self.labels[position] for position in positions.tolist()]
        if all(isinstance(label, int) for label in labels):
            return torch.tensor(labels, dtype=torch.int64)
        return None

    def encode(self, value: Any, class_count: int | None = None) -> Label:
        """Turn a class name, number or array into a label, or say why it is none.

        Args:
            value: what an oracle or a dataset gave.
            class_count: how many classes the network tells apart, if labels are classes.
        """
        if isinstance(value, str):
            return self._class_named(value)
        if isinstance(value, int):
            return self._class_numbered(int(value), class_count)
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"{value!r} is not a class, a finite number or an array of them")
        if array.ndim == 0 and (class_count is not None or array.dtype.kind != "f"):
            if array != int(array):
                raise ValueError(f"{value!r} is not a class number")
            return self._class_numbered(int(array), class_count)
        return torch.from_numpy(array.copy())

    def decode(self, label: Label) -> Label | str:
        """The label with its class number replaced by the name, where that is unambiguous."""
        if isinstance(label, int) and self.classes and self.classes[label] in self._numbers:
            return self.classes[label]
        return label

    def _class_named(self, name: str) -> int:
        if self.classes is None:
            raise ValueError(f"{name!r} is a class name, but the datamodule has no classes=")
        number = self._numbers.get(name, self._loose_numbers.get(_loosen(name)))
        if number is None:
            raise ValueError(f"unknown class {name!r}; the classes are {brief(self.classes)}")
        return number

    def _class_numbered(self, number: int, class_count: int | None) -> int:
        count = len(self.classes) if self.classes else class_count
        if count is not None and not 0 <= number < count:
            raise ValueError(f"unknown class {number}; the classes are 0 to {count - 1}")
        return number


def brief(items: Sequence[object], most: int = 10) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def _loosen(name: str) -> str:
    return name.strip().casefold()


def _unambiguous(names: Iterable[str]) -> dict[str, int]:
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        numbers.setdefault(name, []).append(number)
    return {name: found[0] for name, found in numbers.items() if len(found) == 1}
