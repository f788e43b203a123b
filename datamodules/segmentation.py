"""Pools of images with a class for each pixel. Whole images are picked and labeled."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.utils.data import Dataset

from al_lightning.core.keywords import Unpack
from al_lightning.core.pool import Label
from al_lightning.core.task import Multiclass
from al_lightning.core.text import brief
from al_lightning.datamodules.folder import Folder, ImageFolderDataModule, warn_of
from al_lightning.datamodules.images import to_tensor
from al_lightning.datamodules.options import FolderOptions, OptionsWithoutSplits, PoolOptions
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.formats import suffix_of
from al_lightning.inputs.images import Fit, image_size, inner_size, open_image, padded
from al_lightning.inputs.listing import Listing, find_images
from al_lightning.inputs.masks import DrawnOn, MaskFile, lined_up
from al_lightning.ops.views import IMAGENET, SegmentationViews

IGNORED = 255


class WithMasks(Dataset[Any]):
    """Adds to each image its mask, fitted like the image and renumbered by `table`."""

    def __init__(
        self, images: Any, masks: Sequence[MaskFile], table: Tensor, fit: Fit = "crop"
    ) -> None:
        self.images, self.masks, self.table, self.fit = images, masks, table, fit

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image, file = self.images[index][0], self.masks[index]
        mask, size = file.read(), (image.shape[1], image.shape[2])
        if self.fit == "crop":
            return image, self._numbers(ImageOps.fit(mask, size[::-1], Image.Resampling.NEAREST))
        mask = mask.resize(inner_size(file.frame or mask.size, size), Image.Resampling.NEAREST)
        inner = Image.fromarray(self._numbers(mask).numpy())
        return image, torch.from_numpy(np.array(padded(inner, size, IGNORED)))

    def _numbers(self, mask: Image.Image) -> Tensor:
        return self.table[torch.from_numpy(np.asarray(mask, dtype=np.int64))]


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
        fit: "crop" fills `image_size` with the middle of the frame. "pad" shows all of it, and
            the padding has no class. An oracle's masks hold for only one of the two.
        masks_drawn_on: for an image with an EXIF turn whose mask fits either way, whether that
            was drawn on the "upright" image or on the "stored" pixels.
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
        fit: Fit = "crop",
        masks_drawn_on: DrawnOn | None = None,
        **options: Unpack[FolderOptions],
    ) -> None:
        if masks_drawn_on not in (None, *get_args(DrawnOn)):
            raise ValueError(
                f'masks_drawn_on must be "upright" or "stored", not {masks_drawn_on!r}.'
            )
        self.masks_drawn_on = masks_drawn_on
        val, test = (None if each is None else Path(each, "images") for each in (val, test))
        _adapt_to_masks(options, crop)
        super().__init__(Path(root, "images"), val=val, test=test, fit=fit, **options)
        self.table = torch.arange(256, dtype=torch.uint8)
        self.table[ignore_index] = IGNORED

    def load(self) -> Splits:
        found, splits = self._subfolders, dict[str, Any]()
        warn_of(self.root, found.doubts())
        sets = {split: (self.root, names) for split, names in found.held_out.items() if names}
        sets |= {split: (folder, self.listed(folder)) for split, folder in self.folders.items()}
        for split, (folder, names) in {"train": (self.root, found.pool), **sets}.items():
            masks = folder.with_name("masks")
            if (
                split not in ("train", *self.folders)
                and not (masks / names[0].split("/")[0]).is_dir()
            ):
                self._leave_out(
                    folder, Listing([], dict.fromkeys(names, "held out, with no masks"))
                )
                continue
            splits[split], names = self.images_in(folder, names, None)
            if split in ("val", "test") or (split == "train" and masks.is_dir()):
                images = [folder / name for name in names]
                files = lined_up(images, _masks_of(names, masks), self.masks_drawn_on)
                splits[split] = WithMasks(splits[split], files, self.table, self.fit)
            splits.setdefault("names", names)
        return replace(self.given, **splits)

    def training_labels(self) -> dict[int, Label]:
        labels = super().training_labels()
        if self.fit == "crop":
            return labels
        return {position: self._without_padding(position, m) for position, m in labels.items()}

    def _without_padding(self, position: int, mask: Label) -> Label:
        """An oracle may have given the padding a class."""
        if mask is None or self.size is None or np.shape(mask) != tuple(self.size):
            return mask
        frame = image_size(self.root / str(self.pool.ids(torch.tensor([position]))[0]))
        padding = padded(Image.new("1", inner_size(frame, self.size)), self.size, 1)
        return torch.as_tensor(mask).masked_fill(torch.from_numpy(np.array(padding)), IGNORED)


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
            splits.append(WithMasks(images, [MaskFile(Path(mask)) for _, (mask,) in pairs], table))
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
    # Of two files with one stem, such as a drawing and its export, the PNG is the mask.
    files = sorted(find_images(folder), key=lambda name: name.lower().endswith(".png"))
    masks = {_stem(name): folder / name for name in files}
    stems = [*map(_stem, names)]
    if missing := [stem for stem in stems if stem not in masks]:
        raise ValueError(f"{folder} has no mask for {brief(missing)}.")
    return [masks[stem] for stem in stems]


def _stem(name: str) -> str:
    return name[: len(name) - len(suffix_of(name))]
