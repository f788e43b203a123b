"""The datamodule that turns any dataset into a pool."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from al_lightning.core.catalog import Catalog, content_key
from al_lightning.core.keywords import Unpack
from al_lightning.core.labels import Labels
from al_lightning.core.pool import Label, Pool
from al_lightning.core.source import Outline
from al_lightning.core.task import Multiclass, Task, as_task
from al_lightning.datamodules.content import innermost
from al_lightning.datamodules.given import place
from al_lightning.datamodules.identity import items_of, outline_of
from al_lightning.datamodules.images import as_preview
from al_lightning.datamodules.layout import mask_key
from al_lightning.datamodules.loaders import Loaders
from al_lightning.datamodules.options import HeldOutSets, PoolOptions
from al_lightning.datamodules.splits import Datasets, Splits, Transform, check_dataset
from al_lightning.inputs.folder import Folder
from al_lightning.ops.views import GenericViews, Views


class PoolDataModule(Loaders):
    """Trains on the labeled part of a dataset, and hides the targets of the rest.

    Args:
        train: any map-style Dataset of inputs, tuples or dicts; targets are optional. None is
            for subclasses, which override `load`.
        val: held-out samples with targets, or a list or dict of such sets.
        test: more of them, which only ever feed reported metrics.
        scoring: the training samples without augmentation, if `train` has some built in.
        extra: unlabeled samples to learn from, which are never offered for labeling.
        labeled: the ids that start with their dataset's target, or a mapping from id to label.
            Those of `Ledger.labels()` find their samples by content.
        classes: class names in the order of the logits; by default, the dataset's `classes`.
        new_classes: whether an oracle may answer with a name that is not among them.
        task: "multiclass", "segmentation", "binary", "multilabel", "regression" or a Task.
        target_key: where an item holds its target; by default second, or under a usual key.
        batch_size: labeled samples in a batch, on each rank.
        unlabeled_batch_size: by default as many, or what the method prefers.
        eval_batch_size: for scoring and evaluation; by default, `batch_size`.
        steps_per_epoch: that many full batches. By default an epoch is one pass over the labeled
            samples; a semi-supervised method extends it towards a pass over the pool, up to 200.
            "labeled" is one pass over the labeled samples for every method, in full batches.
        train_transform: applied to each training input; by default, `eval_transform`.
        strong_transform: applied instead for strong views; by default, `train_transform`.
        eval_transform: applied for scoring and evaluation.
        views: augmentation of whole batches on the device, after those transforms.
        seed: of the order of the batches.
    """

    def __init__(
        self,
        train: Dataset[Any] | None,
        *,
        val: HeldOutSets | None = None,
        test: HeldOutSets | None = None,
        scoring: Dataset[Any] | None = None,
        extra: Dataset[Any] | None = None,
        labeled: Iterable[Any] | Mapping[Any, Any] | None = None,
        classes: Sequence[str] | None = None,
        new_classes: bool = False,
        task: Task | str = "multiclass",
        target_key: int | str | None = None,
        batch_size: int = 64,
        unlabeled_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        steps_per_epoch: int | Literal["labeled"] | None = None,
        train_transform: Transform | None = None,
        strong_transform: Transform | None = None,
        eval_transform: Transform | None = None,
        views: Views | None = None,
        seed: int = 0,
        num_workers: int = 0,
        persistent_workers: bool = False,
        pin_memory: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        super().__init__(views or (Views() if strong_transform else GenericViews()))
        for size in (batch_size, unlabeled_batch_size, eval_batch_size, steps_per_epoch):
            if size not in (None, "labeled") and operator.index(size) < 1:
                raise ValueError(f"Batch sizes and steps_per_epoch must be positive, not {size}.")
        if classes is not None and (isinstance(classes, str) or len(set(classes)) < len(classes)):
            raise ValueError(f"classes must be a list of distinct names, not {classes!r}.")
        self.task = as_task(task)
        self.batch_size, self.steps_per_epoch, self.seed = batch_size, steps_per_epoch, seed
        self.unlabeled_batch_size, self.new_classes = unlabeled_batch_size, new_classes
        self.eval_batch_size = eval_batch_size or batch_size
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.persistent_workers = persistent_workers and num_workers > 0
        self.given = Splits(train, val, test, scoring, extra, classes=classes)
        weak = train_transform or eval_transform
        self._transforms = {
            "plain": eval_transform,
            "weak": weak,
            "strong": strong_transform or weak,
        }
        self._labeled, self._target_key, self._collate = labeled, target_key, collate_fn
        if train is not None:
            self.setup("fit")

    @staticmethod
    def from_datamodule(datamodule: Any, **options: Unpack[PoolOptions]) -> "PoolDataModule":
        """Make a pool of another datamodule's training set, whichever Lightning it is built on.

        Its held-out sets, loader settings and batch transfer hooks carry over. `options` are
        those of `PoolDataModule`.
        """
        from al_lightning.datamodules.wrapped import WrappedDataModule

        return WrappedDataModule(datamodule, **options)

    def load(self) -> Splits:
        """The datasets. Called once in each process, after `prepare_data`."""
        if self.given.train is None:
            raise TypeError("PoolDataModule needs a training set.")
        return self.given

    def setup(self, stage: str) -> None:
        _ = self.pool

    @cached_property
    def datasets(self) -> Datasets:
        return self._datasets_of(self.load())

    def _datasets_of(self, splits: Splits) -> Datasets:
        key = self._target_key
        if key is None and self._may_have_masks:
            check_dataset("train", splits.train)
            key = mask_key(splits.train[0])
        return Datasets(splits, self._transforms, key, self._collate)

    @property
    def _may_have_masks(self) -> bool:
        """Otherwise a `mask` entry is an input, as beside a sequence or an oracle's classes."""
        return self.task == as_task("segmentation")

    @cached_property
    def pool(self) -> Pool:
        """Which samples have a label, and what it is."""
        pool = self.new_pool(self.datasets.splits)
        if self._labeled is not None:
            self._add_given(pool, self._labeled)
        return pool

    def new_pool(self, splits: Splits) -> Pool:
        classes = splits.classes
        if classes is None and isinstance(self.task, Multiclass):
            classes = _own_classes(splits.train)
        return Pool(len(splits.train), splits.names, classes, self.new_classes)

    def with_labels(self, labels: Mapping[Any, Any], classes: Sequence[str] | None) -> Self:
        """A twin that shares its samples, and has these labels and classes in place of its own."""
        pool, twin = deepcopy(self.pool), copy(self)
        pool.remove([*pool.labels, *pool.validation])
        pool.set_classes(classes)
        vars(twin).update(pool=pool, catalog=self.catalog)
        self._add_given(pool, labels)
        return twin

    def with_samples(self, dataset: Any, names: Any = None) -> Self:
        """A twin for scoring other samples, which it prepares just as it does its own."""
        twin, splits = copy(self), Splits(dataset, names=names, scored_as_read=True)
        datasets = self._datasets_of(splits)
        vars(twin).update(datasets=datasets, pool=Pool(len(dataset), names, self.pool.classes))
        return twin

    def _add_given(self, pool: Pool, given: Any) -> None:
        labels, validation = place(given, pool, self.catalog)
        own = [position for position, label in labels.items() if label is None]
        labels |= dict(zip(own, self._own_labels(pool, own), strict=True))
        pool.validation = {position: labels.pop(position) for position in validation}
        pool.add(labels, cycle=0)
        if validation:
            keys = self.catalog.keys(self.catalog.ids)
            held = {keys[sample] for sample in pool.ids(torch.tensor([*validation]))}
            pool.reserve(pool.positions(sample for sample, key in keys.items() if key in held))
        if isinstance(given, Labels) and not given.edited:
            pool.ledger = given.ledger

    def _own_labels(self, pool: Pool, positions: list[int]) -> list[Label]:
        if not positions:
            return []
        if not self.has_targets:
            raise ValueError("The dataset has no targets: give labeled= as a mapping, id to label.")
        targets = self.datasets.pool("plain").targets(torch.tensor(positions))
        return [
            pool.encode(target, counted=True) if _is_copied(target, pool) else None
            for target in targets
        ]

    # What the loop asks for; see `Source`.

    @property
    def has_targets(self) -> bool:
        return self.datasets.has_targets

    @property
    def held_out_sizes(self) -> dict[str, int]:
        return {name: len(samples) for name, samples in self.datasets.held_out.items()}

    @property
    def augments(self) -> bool:
        """Whether two weak views of a sample can differ."""
        own_weak_view = type(self.views).weak is not Views.weak
        return (
            own_weak_view
            or self.datasets.augmented
            or self._transforms["weak"] is not self._transforms["plain"]
        )

    def reveal(self, positions: list[int]) -> list[Label]:
        return self._own_labels(self.pool, positions)

    @cached_property
    def catalog(self) -> Catalog:
        datasets = self.datasets
        if self.folder is not None:
            return Folder(self.folder, self.file_cache, datasets.splits.names)
        return items_of(datasets.scoring, datasets.layout, datasets.splits.names)

    def outlines(self) -> dict[str, Outline]:
        names = content_key(repr(self.catalog.ids).encode())
        held_out = {name: outline_of(each) for name, each in self.datasets.held_out.items()}
        return {"pool": [(names, None), *(each[1:] for each in self.catalog.probes())], **held_out}

    @property
    def folder(self) -> Path | None:
        """Where the files are, if ids are relative paths."""
        return None

    @property
    def file_cache(self) -> Path | None:
        """Where to note what those files hold."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "catalog"}

    def preview(self, position: int) -> Any:
        return as_preview(self.datasets.layout.split(self.datasets.scoring[position])[0])

    def streams(self) -> tuple[dict[int, Label], Tensor, Tensor]:
        extra = torch.arange(len(self.pool), self.sample_count)
        return self.training_labels(), self.pool.labeled, torch.cat([self.pool.unlabeled, extra])

    def training_labels(self) -> dict[int, Label]:
        if isinstance(self.task, Multiclass):
            return dict(self.pool.labels)
        # An oracle may answer 2 for one sample and 2.5 for the next.
        labels = self.pool.labels.items()
        return {
            position: label if self.has_targets or label is None else torch.as_tensor(label).float()
            for position, label in labels
        }


def _is_copied(target: Any, pool: Pool) -> bool:
    """Masks, boxes and texts stay in the dataset, which may augment them with their inputs."""
    if isinstance(target, str):
        return pool.classes is not None
    if isinstance(target, list):
        return all(np.isscalar(each) and not isinstance(each, str) for each in target)
    return (
        isinstance(target, int | float | Tensor | np.ndarray | np.generic) and np.ndim(target) < 2
    )


def _own_classes(dataset: Any) -> Sequence[str] | None:
    dataset = innermost(dataset)
    classes = getattr(dataset, "classes", None)
    # A target transform may renumber or merge the classes that the dataset lists.
    usable = isinstance(classes, list | tuple) and not getattr(dataset, "target_transform", None)
    return classes if usable else None
