"""Which samples have a label, and what it is."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import Names, as_meant, brief, check_class_number

Label: TypeAlias = int | Tensor | None
"""A class number, a tensor, or None for a target that stays in the dataset, such as a mask."""

_UNLABELED, _RESERVED = -1, -2


class Pool:
    """The known labels, and the cycle in which each came.

    Tensors hold dataset positions. Oracles see ids, which for a folder are relative paths.

    Attributes:
        labels: those to train on, by position.
        validation: those of the samples that were drawn at random, to measure with.
        ledger: the file that the labels come from, if they all do.
    """

    def __init__(
        self,
        size: int,
        names: Sequence[SampleId] | None = None,
        classes: Sequence[str] | None = None,
        new_classes: bool = False,
    ) -> None:
        self.names, self.new_classes, self._size = names, new_classes, size
        self.set_classes([] if classes is None and new_classes else classes)
        self.cycles = torch.full((size,), _UNLABELED, dtype=torch.int32)
        self.labels: dict[int, Label] = {}
        self.validation: dict[int, Label] = {}
        self.ledger: Path | None = None
        self._positions = {name: position for position, name in enumerate(names or ())}
        self._has_numbers_as_ids = any(isinstance(name, int) for name in self._positions)

    def set_classes(self, classes: Sequence[str] | None) -> None:
        self.classes = None if classes is None else [str(name) for name in classes]
        self._class_names = Names(self.classes or ())

    def has_class(self, name: str) -> bool:
        return self._class_names.number(name) is not None

    def __len__(self) -> int:
        return self._size

    @property
    def labeled(self) -> Tensor:
        """The positions of the samples to train on, in ascending order."""
        return (self.cycles >= 0).nonzero().flatten()

    @property
    def unlabeled(self) -> Tensor:
        """The positions of the samples that can be picked."""
        return (self.cycles == _UNLABELED).nonzero().flatten()

    @property
    def reserved(self) -> Tensor:
        """The positions of the samples that are kept out of training and selection."""
        return (self.cycles == _RESERVED).nonzero().flatten()

    def ids(self, positions: Tensor) -> list[SampleId]:
        """What oracles and the ledger call the samples at these positions."""
        listed = positions.tolist()
        return listed if self.names is None else [self.names[position] for position in listed]

    def position(self, sample: SampleId) -> int | None:
        """Where the sample is in the dataset, or None if it is not there."""
        if isinstance(sample, str) or self._has_numbers_as_ids:
            return self._positions.get(sample)
        return sample if 0 <= sample < self._size else None

    def positions(self, ids: Iterable[SampleId]) -> Tensor:
        """Where those of the samples are that are there."""
        found = [each for each in map(self.position, ids) if each is not None]
        return torch.from_numpy(np.array(found, dtype=np.int64))

    def add(self, labels: Mapping[int, Label], cycle: int) -> None:
        if (self.cycles[list(labels)] == _RESERVED).any():
            raise ValueError("Some of these labels are of samples that are held out for testing.")
        self.labels.update(labels)
        self.cycles[list(labels)] = cycle

    def remove(self, positions: Sequence[int]) -> None:
        """Forget these samples' labels, if they have any."""
        for position in positions:
            self.labels.pop(position, None)
            self.validation.pop(position, None)
        self.cycles[list(positions)] = self.cycles[list(positions)].clamp(max=_UNLABELED)

    def reserve(self, positions: Tensor) -> None:
        """Keep these samples out of training and selection."""
        self.cycles[positions] = _RESERVED

    def known_classes(self, positions: Tensor) -> Tensor | None:
        """The class numbers at these labeled positions, or None if labels are not classes."""
        labels = [self.labels[position] for position in positions.tolist()]
        if all(isinstance(label, int) for label in labels):
            return torch.tensor(labels, dtype=torch.int64)
        return None

    def encode(self, value: Any, class_count: int | None = None, counted: bool = False) -> Label:
        """Turn a class name, number or array into a label, or say why it is none.

        Args:
            value: what an oracle or a dataset gave.
            class_count: how many classes the network tells apart, if labels are classes.
            counted: whether a whole number is sure to count classes, as a dataset's target does.
                Otherwise it is refused if it is also the name of another class.
        """
        if isinstance(value := as_meant(value, self.classes or ()), str):
            return self._class_named(value, class_count)
        if isinstance(value, int):
            return self._class_numbered(int(value), class_count, counted)
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise ValueError(f"{value!r} is not a class, a finite number or an array of them")
        if array.ndim == 0 and (class_count is not None or array.dtype.kind != "f"):
            if array != int(array):
                raise ValueError(f"{value!r} is not a class number")
            return self._class_numbered(int(array), class_count, counted)
        return torch.from_numpy(array.copy())

    def _class_named(self, name: str, class_count: int | None) -> int:
        if self.classes is None:
            raise ValueError(f"{name!r} is a class name, but no classes= were given")
        number = self._class_names.number(name)
        room = class_count is None or len(self.classes) < class_count
        if number is None and self.new_classes and room and name.strip():
            number = len(self.classes)
            self.set_classes([*self.classes, name.strip()])
        if number is None:
            raise ValueError(f"unknown class {name!r}; the classes are {brief(self.classes)}")
        return number

    def _class_numbered(self, number: int, class_count: int | None, counted: bool) -> int:
        if self.classes and not counted:
            check_class_number(number, self.classes)
        count = len(self.classes) if self.classes else class_count
        if count is not None and not 0 <= number < count:
            raise ValueError(f"unknown class {number}; the classes are 0 to {count - 1}")
        return number
