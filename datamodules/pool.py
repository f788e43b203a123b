"""The datamodule that turns any dataset into a pool."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from al_lightning.core.pool import Label, Pool
from al_lightning.core.task import Multiclass, Task, as_task
from al_lightning.datamodules.content import fingerprint, innermost
from al_lightning.datamodules.images import as_picture
from al_lightning.datamodules.loaders import Loaders
from al_lightning.datamodules.splits import Datasets, Splits, Transform
from al_lightning.ops.views import GenericViews, Views


class PoolDataModule(Loaders):
    """Trains on the labeled part of a dataset, and hides the targets of the rest.

    Args:
        train: any map-style Dataset of inputs, tuples or dicts; targets are optional. None is
            for subclasses, which override `load`.
        val: held-out samples with targets.
        test: more of them, which only ever feed reported metrics.
        scoring: the training samples without augmentation, if `train` has some built in.
        extra: unlabeled samples to learn from, which are never offered for labeling.
        labeled: the ids that start with their dataset's target, or a mapping from id to label.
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
        val: Dataset[Any] | None = None,
        test: Dataset[Any] | None = None,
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
    def from_datamodule(datamodule: Any, **options: Any) -> "PoolDataModule":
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
        return Datasets(self.load(), self._transforms, self._target_key, self._collate)

    @cached_property
    def pool(self) -> Pool:
        """Which samples have a label, and what it is."""
        pool = self.new_pool(self.datasets.splits)
        if self._labeled is not None:
            pool.add(self._starting_labels(pool, self._labeled), cycle=0)
        return pool

    def new_pool(self, splits: Splits) -> Pool:
        classes = splits.classes
        if classes is None and isinstance(self.task, Multiclass):
            classes = _own_classes(splits.train)
        return Pool(len(splits.train), splits.names, classes, self.new_classes)

    def _starting_labels(self, pool: Pool, given: Any) -> dict[int, Label]:
        if not isinstance(given, Mapping):
            given = dict.fromkeys(given.tolist() if hasattr(given, "tolist") else given)
        labels: dict[int, Label] = {}
        for sample, label in given.items():
            if isinstance(sample, bool | float):
                raise ValueError(f"labeled= takes positions or ids, not {sample!r}.")
            position = pool.position(sample if isinstance(sample, str) else int(sample))
            if position is None:
                raise ValueError(
                    f"labeled= names {sample!r}, which is not among {len(pool)} samples."
                )
            labels[position] = None if label is None else pool.encode(label)
        own = [position for position, label in labels.items() if label is None]
        return labels | dict(zip(own, self._own_labels(pool, own), strict=True))

    def _own_labels(self, pool: Pool, positions: list[int]) -> list[Label]:
        if not positions:
            return []
        if not self.has_targets:
            raise ValueError("The dataset has no targets: give labeled= as a mapping, id to label.")
        targets = self.datasets.pool("plain").targets(torch.tensor(positions))
        # Masks and boxes stay in the dataset, where they are augmented along with their images.
        return [
            None if isinstance(target, Mapping) or np.ndim(target) > 1 else pool.encode(target)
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

    def fingerprints(self, positions: list[int]) -> list[float]:
        split, dataset = self.datasets.layout.split, self.datasets.scoring
        return [fingerprint(split(dataset[position])[0]) for position in positions]

    @property
    def folder(self) -> Path | None:
        return None

    def picture(self, position: int) -> Any:
        return as_picture(self.datasets.layout.split(self.datasets.scoring[position])[0])

    def streams(self) -> tuple[dict[int, Label], Tensor, Tensor]:
        extra = torch.arange(len(self.pool), self.sample_count)
        return self._training_labels(), self.pool.labeled, torch.cat([self.pool.unlabeled, extra])

    def _training_labels(self) -> dict[int, Label]:
        if isinstance(self.task, Multiclass):
            return dict(self.pool.labels)
        # An oracle may answer 2 for one sample and 2.5 for the next.
        labels = self.pool.labels.items()
        return {
            position: label if self.has_targets or label is None else torch.as_tensor(label).float()
            for position, label in labels
        }


def _own_classes(dataset: Any) -> Sequence[str] | None:
    dataset = innermost(dataset)
    classes = getattr(dataset, "classes", None)
    # A target transform may renumber or merge the classes that the dataset lists.
    usable = isinstance(classes, list | tuple) and not getattr(dataset, "target_transform", None)
    return classes if usable else None
