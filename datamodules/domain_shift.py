"""A labeled source domain beside a target domain that is the pool."""

import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Subset

from al_lightning.core.keywords import Unpack
from al_lightning.core.pool import Label, Pool
from al_lightning.datamodules.folder import Folder, ImageFolderDataModule
from al_lightning.datamodules.layout import Layout
from al_lightning.datamodules.options import PoolOptions
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.depth import Levels
from al_lightning.inputs.images import Fit


class DomainShiftDataModule(PoolDataModule):
    """Trains on all of the source and on the bought target labels. Budgets count only the latter.

    `test_accuracy` is on target samples that cannot be queried or trained on.
    `test_whole_target_accuracy` is the TQS paper's protocol, which includes the queried samples.

    Args:
        source: a Dataset with targets, or a folder with a subfolder for each class. Office-31,
            Office-Home and VisDA domains load as they are published.
        target: of the same kind; it needs no targets if there is an oracle.
        held_out: the share of the target set aside for testing, unless `test=` is given.
        image_size: for folders.
        fit: for folders, "crop" as in the paper, or "pad" to show the whole frame.
        **options: those of `PoolDataModule`.
    """

    def __init__(
        self,
        source: Dataset[Any] | Folder,
        target: Dataset[Any] | Folder,
        *,
        held_out: float = 0.2,
        image_size: int = 224,
        fit: Fit = "crop",
        **options: Unpack[PoolOptions],
    ) -> None:
        if not 0 <= held_out < 1:
            raise ValueError(f"held_out must be at least 0 and below 1, not {held_out}.")
        if options.get("extra") is not None:
            raise ValueError("DomainShiftDataModule takes no extra= samples.")
        folders = [isinstance(each, str | os.PathLike) for each in (source, target)]
        if folders[0] != folders[1]:
            raise TypeError("source and target must both be folders, or both datasets.")
        self.domains: list[Any] = [source, target]
        if folders[0]:
            shared: dict[str, Any] = {
                k: v
                for k, v in options.items()
                if k.endswith("_transform") or k in ("views", "classes")
            }
            self.domains = [
                ImageFolderDataModule(
                    _class_folders(each), image_size=image_size, fit=fit, **shared
                )
                for each in self.domains
            ]
            options["views"] = self.domains[0].views
        super().__init__(None, **options)
        self.held_out, self._reserved = held_out, torch.empty(0, dtype=torch.int64)

    def load(self) -> Splits:
        (source, target), splits = self.domains, self.given
        if isinstance(source, ImageFolderDataModule):
            source.levels = self.levels
            loaded = source.load()
            target.given.classes = loaded.classes
            found = target.load()
            source, target = loaded.train, found.train
            splits = replace(splits, names=found.names, classes=loaded.classes)
            splits.val = found.val if splits.val is None else splits.val
            splits.test = found.test if splits.test is None else splits.test
        layout = Layout.of(source[0], self._target_key)
        if layout.split(source[0])[1] is None:
            raise ValueError("The source domain needs targets: a subfolder for each class.")
        splits = replace(splits, train=target, extra=source)
        if layout.split(target[0])[1] is None:
            return splits
        if splits.test is None and len(reserved := self._set_aside(len(target), splits.names)):
            self._reserved, splits.test = reserved, Subset(target, reserved.tolist())
        return replace(splits, more={"test_whole_target": target})

    @property
    def folder(self) -> Path | None:
        return getattr(self.domains[1], "folder", None)

    @property
    def levels(self) -> Levels:
        """How deep images in folders are scaled: as the target's are, if it has any."""
        source, target = self.domains
        return (target.levels or source.levels) if isinstance(target, ImageFolderDataModule) else {}

    def _set_aside(self, size: int, names: Any) -> Tensor:
        if names is None:
            # RandomState's stream is frozen, so this is the same in every NumPy release.
            draws = np.random.RandomState(0).permutation(size) / size
        else:  # by name, so that a new file moves no other one across
            draws = np.array([zlib.crc32(name.encode()) / 2**32 for name in names])
        return torch.from_numpy(np.flatnonzero(draws < self.held_out))

    def new_pool(self, splits: Splits) -> Pool:
        pool = super().new_pool(splits)
        pool.reserve(self._reserved)
        return pool

    def streams(self) -> tuple[dict[int, Label], Tensor, Tensor]:
        source = torch.arange(len(self.pool), self.sample_count)
        labels = super().streams()[0] | dict.fromkeys(source.tolist())
        return labels, torch.cat([self.pool.labeled, source]), self.pool.unlabeled


def _class_folders(domain: Folder) -> Path:
    """Office-31 keeps its classes one level down, in `images`."""
    inner = Path(domain, "images")
    alone = inner.is_dir() and sum(each.is_dir() for each in Path(domain).glob("[!.]*")) == 1
    return inner if alone else Path(domain)
