"""Ready datamodules for the datasets of the papers, through torchvision."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import Subset, TensorDataset

from al_lightning.core.keywords import Unpack
from al_lightning.datamodules.folder import Folder, has_own_transforms
from al_lightning.datamodules.images import ImageFiles
from al_lightning.datamodules.options import PoolOptions
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.listing import find_images
from al_lightning.ops.views import IMAGENET, ImageViews
from al_lightning.ops.whitening import WhitenedViews


class VisionDataModule(PoolDataModule):
    """Holds a torchvision dataset as uint8, and augments it in batches on the device.

    Args:
        root: where torchvision keeps the files.
        download: whether to fetch them if they are missing.
        val_size: how many training images are set aside, with their labels, for validation.
        whiten: ZCA whitening, fitted to the training images, in place of normalisation.
        **options: those of `PoolDataModule`. Your own transforms get PIL images.
    """

    dataset: ClassVar[str]
    default_views: ClassVar[ImageViews]

    def __init__(
        self,
        root: Folder = "data",
        *,
        download: bool = True,
        val_size: int = 0,
        whiten: bool = False,
        **options: Unpack[PoolOptions],
    ) -> None:
        self.as_pil = has_own_transforms(options)
        if not self.as_pil:
            options["views"] = options.get("views") or self.default_views
        super().__init__(None, **options)
        self.root, self.download, self.val_size = Path(root), download, val_size
        self.whiten = whiten

    def prepare_data(self) -> None:
        if self.download:
            for train in (True, False):
                self._torchvision(train, download=True)

    def load(self) -> Splits:
        if self.trainer is None:
            self.prepare_data()
        train, test, classes = self._read()
        if self.whiten:
            if not (isinstance(train, TensorDataset) and isinstance(self.views, ImageViews)):
                raise ValueError("whiten= works on small images with no transforms of your own.")
            self.views = WhitenedViews.fitted(self.views, train.tensors[0])
        val = self.given.val
        if self.val_size:
            train, val = _split(train, self.val_size)
        classes = self.given.classes or classes
        return replace(self.given, train=train, val=val, test=test, classes=classes)

    def _torchvision(self, train: bool, download: bool = False) -> Any:
        from torchvision import datasets

        return getattr(datasets, self.dataset)(self.root, download=download, **self._which(train))

    def _which(self, train: bool) -> dict[str, Any]:
        return {"train": train}

    def _tensors(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.data.transpose(0, 3, 1, 2), dataset.targets

    def _read(self) -> tuple[Any, Any, Sequence[str] | None]:
        both = [self._torchvision(train) for train in (True, False)]
        classes = getattr(both[0], "classes", None)
        if not self.as_pil:
            both = [
                TensorDataset(torch.as_tensor(images).contiguous(), torch.as_tensor(targets).long())
                for images, targets in map(self._tensors, both)
            ]
        return both[0], both[1], classes


class CIFAR10DataModule(VisionDataModule):
    """50,000 images of 32 pixels, in 10 classes."""

    dataset = "CIFAR10"
    default_views = ImageViews((0.491, 0.482, 0.447), (0.247, 0.243, 0.262))


class CIFAR100DataModule(VisionDataModule):
    """50,000 images of 32 pixels, in 100 classes."""

    dataset = "CIFAR100"
    default_views = ImageViews((0.507, 0.487, 0.441), (0.267, 0.256, 0.276))


class FashionMNISTDataModule(VisionDataModule):
    """60,000 grey images of 28 pixels, in 10 classes."""

    dataset = "FashionMNIST"
    default_views = ImageViews(0.286, 0.353, shift=2)

    def _tensors(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.data[:, None], dataset.targets


class SVHNDataModule(VisionDataModule):
    """73,257 digits of 32 pixels, which are never mirrored."""

    dataset = "SVHN"
    default_views = ImageViews((0.438, 0.444, 0.473), (0.198, 0.201, 0.197), flip=False)

    def _which(self, train: bool) -> dict[str, Any]:
        return {"split": "train" if train else "test"}

    def _tensors(self, dataset: Any) -> tuple[Any, Any]:
        return dataset.data, dataset.labels


class Caltech101DataModule(VisionDataModule):
    """At 224 pixels, decoded at each read. It has no official split: a fixed tenth is the test."""

    dataset = "Caltech101"
    default_views = ImageViews(**IMAGENET, shift=0)

    def _which(self, train: bool) -> dict[str, Any]:
        return {}

    def _read(self) -> tuple[Any, Any, Sequence[str] | None]:
        dataset = self._torchvision(train=True)
        folder = Path(dataset.root) / "101_ObjectCategories"
        paths, targets = [], []
        for number, category in enumerate(dataset.categories):
            names = find_images(folder / category)
            paths += [folder / category / name for name in names]
            targets += [number] * len(names)
        images = ImageFiles(paths, targets, None if self.as_pil else (224, 224), fit="crop")
        return *_split(images, len(images) // 10), dataset.categories


def _split(dataset: Any, held_out: int) -> tuple[Any, Any]:
    if not 0 < held_out < len(dataset):
        raise ValueError(f"Cannot set aside {held_out} of {len(dataset)} images.")
    # RandomState's stream is frozen, so pool positions mean the same in every NumPy release.
    order = np.random.RandomState(0).permutation(len(dataset))
    kept, set_aside = np.sort(order[held_out:]).tolist(), np.sort(order[:held_out]).tolist()
    return Subset(dataset, kept), Subset(dataset, set_aside)
