"""A pool of the images in a folder."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from al_lightning.core.keywords import Unpack
from al_lightning.core.pool import Pool
from al_lightning.core.text import Names, brief
from al_lightning.datamodules.images import ImageFiles
from al_lightning.datamodules.options import OptionsWithoutSplits
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.depth import Levels, pool_levels, washed_out, washed_out_notice
from al_lightning.inputs.images import Fit, check_fit, open_image, try_decoding
from al_lightning.inputs.listing import Listing, list_images
from al_lightning.inputs.many_files import read_all, read_changed
from al_lightning.inputs.split_folders import HELD_OUT, SplitFolders, split_named
from al_lightning.ops.views import IMAGENET, ImageViews

Folder = str | os.PathLike[str]


def has_own_transforms(options: OptionsWithoutSplits) -> bool:
    """Whether the user prepares images from PIL, in which case our views stay out of it."""
    given = [name for name in ("train", "strong", "eval") if options.get(f"{name}_transform")]
    if given and "eval" not in given:
        raise ValueError("Pass eval_transform= too: scoring needs images prepared like training.")
    return bool(given)


class ImageFolderDataModule(PoolDataModule):
    """Ids are paths relative to `root`. Whatever is not read is in `left_out`, with the reason.

    If every image is below a subfolder, the subfolders are its classes. With `classes=` that do
    not match them, or with images at the top, the pool has no targets and needs an oracle.
    Subfolders such as `train`, `val` and `test` are splits, and the last two stay out of the pool.

    Args:
        root: the pool.
        val: a folder with a subfolder for each class.
        test: another one.
        extra: a folder of images to learn from, which are never offered for labeling.
        image_size: one side, or (height, width); images are scaled to it. With your own
            transforms it is unused, and they get PIL images.
        fit: "pad" shows the whole frame, on grey; "crop" fills the size with its middle.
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
        fit: Fit = "pad",
        memory_limit: int = 2_000_000_000,
        cache: Folder | None = "al_cache",
        **options: Unpack[OptionsWithoutSplits],
    ) -> None:
        check_fit(fit)
        self.fit = fit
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
            inside = folder.resolve().is_relative_to(self.root.resolve())
            if inside and not self._is_held_out_subfolder(folder):
                raise ValueError(
                    f"The {split} folder is inside {root}, so it would be in the pool."
                )
        self.unreadable: dict[Path, str] = {}
        self.left_out: dict[Path, str] = {}
        self._paths: dict[str, list[Path]] = {}

    def load(self) -> Splits:
        found, classes = self._subfolders, self.given.classes
        if not found.pool and found.held_out:
            raise ValueError(
                f"{self.root} has images only in {brief(found.held_out_folders)}, which are held "
                "out. To make a pool of such a folder, give that folder itself."
            )
        folders = [*map(found.class_of, found.pool)]
        named = sorted({folder for folder in folders if folder})
        if classes is None and (len(named) > 1 if found.folders else all(folders)):
            classes = named
        targets = _class_numbers(folders, classes)
        if found.folders and named and classes and not all(folders):
            loose = [name for name, folder in zip(found.pool, folders, strict=True) if not folder]
            warn_of(
                self.root, f"The pool needs an oracle: {brief(loose, 3)} are in no class folder."
            )
        warn_of(self.root, found.doubts())
        train, names = self.images_in(self.root, found.pool, targets)
        self._paths["pool"] = [self.root / name for name in names]
        others = self._held_out_subfolders(classes)
        for split, folder in self.folders.items():
            images = self.listed(folder)
            tops = [name.partition("/")[0] if "/" in name else None for name in images]
            targets = None if split == "extra" else _class_numbers(tops, classes)
            if split != "extra" and targets is None:
                raise ValueError(
                    f"Each image in {folder} must be below a folder named for one of the "
                    f"classes, which are {brief(classes) if classes else 'to be set by classes='}."
                )
            others[split], images = self.images_in(folder, images, targets)
            self._paths[split] = [folder / name for name in images]
        return replace(self.given, train=train, names=names, classes=classes, **others)

    @cached_property
    def levels(self) -> Levels:
        """How the pool's deep images are scaled to 8 bits, and with them those of other splits."""
        return pool_levels(self.root, self._subfolders.pool, self.file_cache)

    @cached_property
    def _subfolders(self) -> SplitFolders:
        classes = Names(self.given.classes or ())
        found = SplitFolders(self.listed(self.root), lambda name: bool(classes.candidates(name)))
        given = filter(self._is_held_out_subfolder, self.folders.values())
        taken = tuple(f"{folder.resolve().name}/" for folder in given)
        for names in (found.pool, *found.held_out.values()):
            names[:] = [name for name in names if not name.startswith(taken)]
        return found

    def _is_held_out_subfolder(self, folder: Path) -> bool:
        folder = folder.resolve()
        return folder.parent == self.root.resolve() and split_named(folder.name) in HELD_OUT

    def _held_out_subfolders(self, classes: Sequence[str] | None) -> dict[str, Any]:
        found, sets = self._subfolders, {}
        for split, names in found.held_out.items():
            targets = _class_numbers([*map(found.class_of, names)], classes)
            if targets and split not in self.folders:
                sets[split], names = self.images_in(self.root, names, targets)
                self._paths[split] = [self.root / name for name in names]
                continue
            reason = (
                f"held out, and replaced by {split}="
                if split in self.folders
                else "held out, and not all in the folders of the pool's classes"
            )
            self._leave_out(self.root, Listing([], dict.fromkeys(names, reason)))
        return sets

    @property
    def folder(self) -> Path:
        return self.root.absolute()

    @property
    def file_cache(self) -> Path | None:
        # Nodes often share their working folder, and SQLite is not safe on a network disk.
        shared = torch.distributed.is_available() and torch.distributed.is_initialized()
        return None if shared else self.cache

    def preview(self, position: int) -> Any:
        path = self.root / str(self.pool.ids(torch.tensor([position]))[0])
        return open_image(path, least=448, levels=self.levels)

    def listed(self, root: Path) -> list[str]:
        """The images in a folder, with a warning of what is left out."""
        listing = list_images(root)
        self._leave_out(root, listing)
        return listing.names

    def files(self, paths: Sequence[Path], targets: Sequence[int] | None = None) -> ImageFiles:
        """Any files, prepared as the pool's are."""
        return ImageFiles(paths, targets, self.size, self.levels, self.fit)

    def read_again(self, side: int, split: str, positions: Tensor) -> Iterator[Tensor] | None:
        """Batches of these images at another size. None if its own serve, or are the user's."""
        if self.size in (None, (side, side)) or split not in self._paths:
            return None
        paths = self._paths[split]

        def decoded(some: Tensor) -> Tensor:
            names = [str(paths[position]) for position in some.tolist()]
            pixels, failures = self._decoded(Path(), names, (side, side))
            if failures:
                raise OSError(f"Cannot read {brief([*failures.items()], 3)}.")
            return torch.from_numpy(pixels)

        return map(decoded, positions.split(self.eval_batch_size) if len(positions) else ())

    def images_in(
        self, root: Path, names: list[str], targets: list[int] | None
    ) -> tuple[Any, list[str]]:
        size, pixels = self.size, None
        if size and len(names) * 3 * size[0] * size[1] <= self.memory_limit:
            pixels, failures = self._decoded(root, names, size)
        else:
            cache = self.file_cache and self.file_cache / "decodable.sqlite"
            _, failures = read_changed(root, names, try_decoding, cache)
        self.unreadable.update({root / name: reason for name, reason in failures.items()})
        readable = Listing(names).without(failures)
        if not readable.names:
            why = f" {readable.notice()}" if failures else ""
            raise ValueError(f"There are no readable images in {root}.{why}")
        self._leave_out(root, readable)
        rows = [row for row, name in enumerate(names) if name not in failures]
        names, targets = readable.names, targets and [targets[row] for row in rows]
        faint = washed_out(root, names, self.levels, self.file_cache)
        warn_of(root, washed_out_notice(faint, self.levels))
        if pixels is None:
            return self.files([root / name for name in names], targets), names
        images = torch.from_numpy(pixels[rows] if failures else pixels)
        return TensorDataset(images, *([torch.tensor(targets)] if targets else [])), names

    def _decoded(
        self, root: Path, names: list[str], size: tuple[int, int]
    ) -> tuple[Any, dict[str, str]]:
        pixels, levels = np.empty((len(names), 3, *size), dtype=np.uint8), self.levels

        def decode(row: int, path: Path) -> None:
            image = open_image(path, size, levels=levels, fit=self.fit)
            pixels[row] = np.asarray(image).transpose(2, 0, 1)

        return pixels, read_all(root, names, decode)

    def _leave_out(self, root: Path, listing: Listing) -> None:
        self.left_out.update({root / name: why for name, why in listing.left_out.items()})
        if notice := listing.notice():
            warn_of(root, f"{notice}\nThe datamodule's `left_out` has all of them.")


def warn_of(root: Path, notice: str | None) -> None:
    if notice:
        warnings.warn(f"{root}: {notice}", stacklevel=3)


def _class_numbers(
    folders: Sequence[str | None], classes: Sequence[str] | None
) -> list[int] | None:
    """The class of each image's folder, or None unless all have one."""
    if classes is None or not all(folders):
        return None
    reader = Pool(0, classes=classes)
    try:
        numbers: Any = {folder: reader.encode(folder) for folder in set(folders)}
    except ValueError:
        return None
    return [numbers[folder] for folder in folders]
