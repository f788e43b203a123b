"""Pools of images with a class for each pixel. Whole images are picked and labeled."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset

from al_lightning.core.files import find_images
from al_lightning.core.keywords import Unpack
from al_lightning.core.task import Multiclass
from al_lightning.core.text import brief
from al_lightning.datamodules.folder import Folder, ImageFolderDataModule
from al_lightning.datamodules.images import to_tensor
from al_lightning.datamodules.options import FolderOptions, OptionsWithoutSplits, PoolOptions
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.images import open_image
from al_lightning.ops.views import IMAGENET, SegmentationViews

IGNORED = 255


class WithMasks(Dataset[Any]):
    """Adds to each image its mask, cropped like the image and renumbered by `table`."""

    def __init__(self, images: Any, masks: Sequence[Path], table: Tensor) -> None:
        self.images, self.masks, self.table = images, masks, table

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image = self.images[index][0]
        with Image.open(self.masks[index]) as file:
            if file.mode not in ("L", "P", "1"):
                raise ValueError(f"{self.masks[index]} is {file.mode}, not 8-bit class numbers.")
            mask = ImageOps.fit(file, (image.shape[2], image.shape[1]), Image.Resampling.NEAREST)
        return image, self.table[torch.from_numpy(np.asarray(mask, dtype=np.int64))]


class SegmentationFolderDataModule(ImageFolderDataModule):
    """Folders that hold `images/` and, under the same names, `masks/`.

    A pool with no `masks/` needs an oracle, which returns arrays of `image_size` with 255 for the
    pixels to ignore.

    Args:
        root: the pool.
        val: another such folder.
        test: and another.
        ignore_index: the value in mask files of pixels that have no class.
        crop: the (height, width) of training views; None keeps `image_size`.
        **options: those of `ImageFolderDataModule`, apart from per-sample transforms.
    """

    def __init__(
        self,
        root: Folder,
        *,
        val: Folder | None = None,
        test: Folder | None = None,
        ignore_index: int = IGNORED,
        crop: tuple[int, int] | None = None,
        **options: Unpack[FolderOptions],
    ) -> None:
        val, test = (None if each is None else Path(each, "images") for each in (val, test))
        _adapt_to_masks(options, crop)
        super().__init__(Path(root, "images"), val=val, test=test, **options)
        self.table = torch.arange(256, dtype=torch.uint8)
        self.table[ignore_index] = IGNORED

    def load(self) -> Splits:
        splits: dict[str, Any] = {}
        for split, folder in {"train": self.root, **self.folders}.items():
            splits[split], names = self.images_in(folder, find_images(folder), None)
            masks = folder.with_name("masks")
            if split in ("val", "test") or (split == "train" and masks.is_dir()):
                splits[split] = WithMasks(splits[split], _masks_of(names, masks), self.table)
            splits.setdefault("names", names)
        return replace(self.given, **splits)


class CityscapesDataModule(PoolDataModule):
    """The 19 evaluated classes of the fine annotations. The published `val` split is the test set.

    Args:
        root: holds `leftImg8bit` and `gtFine`, which must be downloaded by hand.
        crop: the (height, width) of training views.
    """

    def __init__(
        self, root: Folder, *, crop: tuple[int, int] = (688, 688), **options: Unpack[PoolOptions]
    ) -> None:
        _adapt_to_masks(options, crop)
        super().__init__(None, **options)
        self.root = Path(root)

    def load(self) -> Splits:
        from torchvision.datasets import Cityscapes

        evaluated = [each for each in Cityscapes.classes if not each.ignore_in_eval]
        table = torch.full((256,), IGNORED, dtype=torch.uint8)
        table[[each.id for each in evaluated]] = torch.arange(len(evaluated), dtype=torch.uint8)
        splits = []
        for split in ("train", "val"):
            listed = Cityscapes(self.root, split, target_type="semantic")
            # torchvision lists files in the disk's order, which differs between machines.
            pairs = sorted(zip(listed.images, listed.targets, strict=True))
            images = _WholeImages([Path(image) for image, _ in pairs])
            splits.append(WithMasks(images, [Path(mask) for _, (mask,) in pairs], table))
        names = [path.name for path in splits[0].images.paths]
        classes = [each.name for each in evaluated]
        return replace(self.given, train=splits[0], test=splits[1], names=names, classes=classes)


class _WholeImages:
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __getitem__(self, index: int) -> tuple[Tensor]:
        return (to_tensor(open_image(self.paths[index])),)


def _adapt_to_masks(options: OptionsWithoutSplits, crop: tuple[int, int] | None) -> None:
    if any(options.get(f"{name}_transform") for name in ("train", "strong", "eval")):
        raise ValueError("A transform would move an image but not its mask: pass views= instead.")
    views = options.get("views") or SegmentationViews(
        **IMAGENET, shift=0 if crop else None, crop=crop
    )
    options.setdefault("batch_size", 4)
    options.update({"task": Multiclass(IGNORED), "views": views})


def _masks_of(names: list[str], folder: Path) -> list[Path]:
    masks = {PurePosixPath(name).with_suffix(""): folder / name for name in find_images(folder)}
    stems = [PurePosixPath(name).with_suffix("") for name in names]
    if missing := [str(stem) for stem in stems if stem not in masks]:
        raise ValueError(f"{folder} has no mask for {brief(missing)}.")
    return [masks[stem] for stem in stems]
