"""The keywords that a datamodule passes on to its base class, for type checkers."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from torch.utils.data import Dataset

from al_lightning.core.task import Task
from al_lightning.datamodules.splits import Transform
from al_lightning.inputs.images import Fit
from al_lightning.ops.views import Views

Folder = str | os.PathLike[str]
HeldOutSets = Dataset[Any] | Sequence[Dataset[Any]] | Mapping[str, Dataset[Any]]


class LoadingOptions(TypedDict, total=False):
    """Those of `PoolDataModule`, apart from the labels and the other splits."""

    scoring: Dataset[Any] | None
    classes: Sequence[str] | None
    new_classes: bool
    task: Task | str
    target_key: int | str | None
    batch_size: int
    unlabeled_batch_size: int | None
    eval_batch_size: int | None
    steps_per_epoch: int | Literal["labeled"] | None
    train_transform: Transform | None
    strong_transform: Transform | None
    eval_transform: Transform | None
    views: Views | None
    seed: int
    num_workers: int
    persistent_workers: bool
    pin_memory: bool
    collate_fn: Callable[[list[Any]], Any] | None


class OptionsWithoutSplits(LoadingOptions, total=False):
    """Those of `PoolDataModule`, for a subclass that takes the other splits in its own form."""

    labeled: Iterable[Any] | Mapping[Any, Any] | None


class PoolOptions(OptionsWithoutSplits, total=False):
    val: HeldOutSets | None
    test: HeldOutSets | None
    extra: Dataset[Any] | None


class _DecodingOptions(TypedDict, total=False):
    image_size: int | tuple[int, int]
    memory_limit: int
    cache: Folder | None


class FolderOptions(OptionsWithoutSplits, _DecodingOptions, total=False):
    """Those of `ImageFolderDataModule`, apart from the held-out folders and `fit`."""

    extra: Folder | None


class PoolOrFolderOptions(LoadingOptions, _DecodingOptions, total=False):
    """Those of either datamodule, where the labels come from elsewhere."""

    fit: Fit
    val: HeldOutSets | Folder | None
    test: HeldOutSets | Folder | None
    extra: Dataset[Any] | Folder | None
