"""A pool of the images in a folder."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from al_lightning.core.files import find_images
from al_lightning.core.keywords import Unpack
from al_lightning.core.pool import Pool
from al_lightning.core.text import brief
from al_lightning.datamodules.images import ImageFiles
from al_lightning.datamodules.options import OptionsWithoutSplits
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.images import open_image
from al_lightning.inputs.many_files import read_all, read_changed
from al_lightning.ops.views import IMAGENET, ImageViews

Folder = str | os.PathLike[str]


def has_own_transforms(options: OptionsWithoutSplits) -> bool:
    """Whether the user prepares images from PIL, in which case our views stay out of it."""
    given = [name for name in ("train", "strong", "eval") if options.get(f"{name}_transform")]
    if given and "eval" not in given:
        raise ValueError("Pass eval_transform= too: scoring needs images prepared like training.")
    return bool(given)


class ImageFolderDataModule(PoolDataModule):
    """Ids are paths relative to `root`. Files that cannot be read are skipped, in `unreadable`.

    If every image is below a subfolder, the subfolders are its classes. With `classes=` that do
    not match them, or with images at the top, the pool has no targets and needs an oracle.

    Args:
        root: the pool.
        val: a folder with a subfolder for each class.
        test: another one.
        extra: a folder of images to learn from, which are never offered for labeling.
        image_size: one side, or (height, width); images are scaled and cropped to it. With your
            own transforms it is unused, and they get PIL images.
        memory_limit: a folder that takes no more bytes than this is kept decoded in memory.
        cache: a folder in which to note which files can be decoded and what they show, so that
            they are read only once for that; None keeps nothing, nor does a run under DDP.
        **options: those of `PoolDataModule`. Views default to shifts, flips and ImageNet's
            normalisation.
    """

    def __init__(
        self,
        root: Folder,
        *,
        val: Folder | None = None,
        test: Folder | None = None,
        extra: Folder | None = None,
        image_size: int | tuple[int, int] = 224,
        memory_limit: int = 2_000_000_000,
        cache: Folder | None = "al_cache",
        **options: Unpack[OptionsWithoutSplits],
    ) -> None:
        self.size: tuple[int, int] | None = None
        if not has_own_transforms(options):
            self.size = (image_size, image_size) if isinstance(image_size, int) else image_size
            options["views"] = options.get("views") or ImageViews(**IMAGENET)
        super().__init__(None, **options)
        self.root, self.memory_limit = Path(root), memory_limit
        self.cache = None if cache is None else Path(cache)
        given = {"val": val, "test": test, "extra": extra}
        self.folders = {split: Path(path) for split, path in given.items() if path is not None}
        for folder in (self.root, *self.folders.values()):
            if not folder.is_dir():
                raise FileNotFoundError(f"There is no folder {folder}.")
        for split, folder in self.folders.items():
            if folder.resolve().is_relative_to(self.root.resolve()):
                raise ValueError(
                    f"The {split} folder is inside {root}, so it would be in the pool."
                )
        self.unreadable: dict[Path, str] = {}

    def load(self) -> Splits:
        names = find_images(self.root)
        classes = self.given.classes
        if classes is None and all("/" in name for name in names):
            classes = sorted({name.partition("/")[0] for name in names})
        train, names = self.images_in(self.root, names, _class_numbers(names, classes))
        others = {}
        for split, folder in self.folders.items():
            found = find_images(folder)
            targets = None if split == "extra" else _class_numbers(found, classes)
            if split != "extra" and targets is None:
                raise ValueError(
                    f"Each image in {folder} must be below a folder named for one of the "
                    f"classes, which are {brief(classes) if classes else 'to be set by classes='}."
                )
            others[split], _ = self.images_in(folder, found, targets)
        return replace(self.given, train=train, names=names, classes=classes, **others)

    @property
    def folder(self) -> Path:
        return self.root.absolute()

    @property
    def file_cache(self) -> Path | None:
        # Nodes often share their working folder, and SQLite is not safe on a network disk.
        shared = torch.distributed.is_available() and torch.distributed.is_initialized()
        return None if shared else self.cache

    def picture(self, position: int) -> Any:
        return open_image(self.root / str(self.pool.ids(torch.tensor([position]))[0]), least=448)

    def images_in(
        self, root: Path, names: list[str], targets: list[int] | None
    ) -> tuple[Any, list[str]]:
        size, pixels = self.size, None
        if size and len(names) * 3 * size[0] * size[1] <= self.memory_limit:
            pixels, failures = _decoded(root, names, size)
        else:
            cache = self.file_cache and self.file_cache / "decodable.sqlite"
            _, failures = read_changed(root, names, _try_decoding, cache)
        self.unreadable.update({root / name: reason for name, reason in failures.items()})
        if failures:
            warnings.warn(
                f"Skipped {len(failures)} unreadable files in {root}: {brief(list(failures))}. "
                "The datamodule's `unreadable` has all of them, with the reasons.",
                stacklevel=2,
            )
        rows = [row for row, name in enumerate(names) if name not in failures]
        if not rows:
            raise ValueError(f"There are no readable images in {root}.")
        names = [names[row] for row in rows]
        targets = targets and [targets[row] for row in rows]
        if pixels is None:
            return ImageFiles([root / name for name in names], targets, size), names
        images = torch.from_numpy(pixels[rows] if failures else pixels)
        return TensorDataset(images, *([torch.tensor(targets)] if targets else [])), names


def _decoded(root: Path, names: list[str], size: tuple[int, int]) -> tuple[Any, dict[str, str]]:
    pixels = np.empty((len(names), 3, *size), dtype=np.uint8)

    def decode(row: int, path: Path) -> None:
        pixels[row] = np.asarray(open_image(path, size)).transpose(2, 0, 1)

    return pixels, read_all(root, names, decode)


def _try_decoding(path: Path) -> str:
    return open_image(path, (8, 8)).mode


def _class_numbers(names: list[str], classes: Sequence[str] | None) -> list[int] | None:
    """Each image's class, by its top folder, or None unless all have one."""
    if classes is None or not all("/" in name for name in names):
        return None
    reader = Pool(0, classes=classes)
    try:
        numbers: Any = {top: reader.encode(top) for top in {n.partition("/")[0] for n in names}}
    except ValueError:
        return None
    return [numbers[name.partition("/")[0]] for name in names]
