"""A datamodule's datasets, checked and ready to read."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch.utils.data import ConcatDataset, IterableDataset, TensorDataset

from al_lightning.datamodules.content import (
    innermost,
    is_augmented,
    is_steady,
    with_attributes,
    without_augmentation,
)
from al_lightning.datamodules.held_out import HeldOut, Several
from al_lightning.datamodules.layout import Layout
from al_lightning.datamodules.samples import Samples

Transform = Callable[[Any], Any]

_SHARE_OF_GPU_MEMORY = 0.05


@dataclass
class Splits:
    """What `PoolDataModule.load` returns. `names` are the pool's ids, if not its positions."""

    train: Any
    val: Any = None
    test: Any = None
    scoring: Any = None
    extra: Any = None
    more: dict[str, Any] = field(default_factory=dict)
    """Further held-out sets, by the prefix of their metrics."""
    names: Sequence[str] | None = None
    classes: Sequence[str] | None = None
    scored_as_read: bool = False
    """Whether to score `train` even if it augments, for a caller who cannot ask for `scoring`."""


class Datasets:
    """Gives each split, and each kind of view of the pool, as `Samples`."""

    def __init__(
        self,
        splits: Splits,
        transforms: dict[str, Transform | None],
        target_key: int | str | None,
        collate: Callable[[list[Any]], Any] | None,
    ) -> None:
        for name in ("train", "scoring", "extra"):
            check_dataset(name, getattr(splits, name))
        self.splits, self._transforms, self._collate = splits, transforms, collate
        self.layout = Layout.of(splits.train[0], target_key)
        self.has_targets = self.layout.split(splits.train[0])[1] is not None
        self.groups = {"val": Several.of(splits.val), "test": Several.of(splits.test)}
        self.held_out: dict[str, Samples] = {}
        self.batch_sizes: dict[str, int | None] = {}
        """Of the held-out sets that came with their own."""
        for split, group in self.groups.items():
            for name, each in zip(group.names(split), group.sets, strict=True):
                self._hold_out(name, each)
        for name, each in splits.more.items():
            self._hold_out(name, each)
        held_out = [each.dataset for each in self.held_out.values()]

        self.augmented = is_augmented(splits.train, self.layout)
        self.scoring = splits.scoring
        if self.scoring is None:
            self.scoring = splits.train
            if self.augmented and not splits.scored_as_read:
                self.scoring = without_augmentation(splits.train, held_out, self.layout)
        elif len(self.scoring) != len(splits.train) or is_augmented(self.scoring, self.layout):
            raise ValueError("scoring= must hold the training samples, in order and unaugmented.")
        self._scoring_collate = self._steady_collate()

    def _hold_out(self, name: str, given: Any) -> None:
        if given is None:
            return
        own_loader = isinstance(given, HeldOut)
        dataset = given.dataset if own_loader else given
        check_dataset(name, dataset)
        if self.layout.split(item := dataset[0])[1] is None:
            maybe_misnamed = isinstance(item, Mapping) and not self.has_targets
            if maybe_misnamed or not own_loader:
                raise ValueError(f"The {name} set has no targets. If it does, pass target_key=.")
        self.held_out[name] = self._samples(dataset, "plain")
        if own_loader:
            self.held_out[name] = replace(self.held_out[name], collate=given.collate)
            self.batch_sizes[name] = given.batch_size

    def _steady_collate(self) -> Callable[[list[Any]], Any] | None:
        """Training's, unless it augments, as MixUp does, and a held-out set has another."""
        others = [e.collate for e in self.held_out.values() if e.collate is not self._collate]
        if self._collate is None or not others or is_steady(self._samples(self.scoring, "plain")):
            return self._collate
        return others[0]

    def loader_index(self, name: str) -> int:
        """The `dataloader_idx` of a held-out set."""
        groups = [group.names(split) for split, group in self.groups.items()]
        return next((names.index(name) for names in groups if name in names), 0)

    def pool(self, kind: str, extra: bool = False) -> Samples:
        dataset = self.scoring if kind == "plain" else self.splits.train
        if extra and self.splits.extra is not None:
            dataset = ConcatDataset([dataset, self.splits.extra])
        samples = self._samples(dataset, kind)
        return replace(samples, collate=self._scoring_collate) if kind == "plain" else samples

    def reads(self, kinds: Sequence[str], positions: torch.Tensor) -> list[Samples]:
        """One read for each view, or a single one where they would all be the same."""
        fixed = not self.augmented and len(set(map(id, self._transforms.values()))) == 1
        shared = fixed and "neighbour" not in kinds
        extra = bool((positions >= len(self.scoring)).any())
        return [self.pool(kind, extra) for kind in (kinds[:1] if shared else kinds)]

    def held_on(self, device: torch.device) -> Self:
        """With the training set on this GPU, if it is plain tensors that take little room there."""
        train, inner = self.splits.train, innermost(self.splits.train)
        by_sample = self._collate or any(self._transforms.values()) or self.splits.extra
        if device.type != "cuda" or type(inner) is not TensorDataset or by_sample:
            return self
        room = _SHARE_OF_GPU_MEMORY * torch.cuda.get_device_properties(device).total_memory
        if sum(tensor.nbytes for tensor in inner.tensors) > room:
            return self
        tensors, held = tuple(tensor.to(device) for tensor in inner.tensors), copy(self)
        held.splits = replace(self.splits, train=with_attributes(train, {"tensors": tensors}))
        return held

    def _samples(self, dataset: Any, kind: str) -> Samples:
        return Samples(
            dataset,
            self.layout,
            self._transforms.get(kind, self._transforms["strong"]),
            self._collate,
        )


def check_dataset(name: str, dataset: Any) -> None:
    if dataset is None:
        return
    indexable = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if not indexable or isinstance(dataset, IterableDataset | str):
        raise TypeError(
            f"{name} must be a map-style Dataset, with __len__ and __getitem__, "
            f"not a {type(dataset).__name__}."
        )
    if len(dataset) == 0:
        raise ValueError(f"The {name} set is empty.")
