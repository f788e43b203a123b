"""A pool as the default model takes it: a row of features for each distinct sample."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset, TensorDataset

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.core.scan import checked_features
from al_lightning.core.text import brief
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.images import open_image
from al_lightning.inputs.items import Items
from al_lightning.labels import Ledger
from al_lightning.labels.database import CACHE
from al_lightning.project.encoding import Encoder
from al_lightning.recipes.head import DEFAULT_ENCODER

Say = Callable[[str], None]


class Rows(NamedTuple):
    features: Tensor
    keys: list[str]
    """Of each row."""
    ids: list[SampleId]
    """The first of the copies that each row stands for."""
    of: dict[SampleId, int]
    """Each sample's row."""

    def numbers(self, ids: Any) -> Tensor:
        return torch.tensor([self.of[each] for each in ids if each in self.of], dtype=torch.int64)


def _rows(keys: dict[SampleId, str], features_of: Callable[[list[Any]], Tensor]) -> Rows:
    firsts: dict[str, SampleId] = {}
    for sample, key in keys.items():
        firsts.setdefault(key, sample)
    numbers, ids = {key: row for row, key in enumerate(firsts)}, [*firsts.values()]
    return Rows(features_of(ids), [*firsts], ids, {s: numbers[key] for s, key in keys.items()})


class ArrayFeatures:
    """Features that the user has made."""

    encoder = None

    def __init__(self, values: Any) -> None:
        if isinstance(values, Dataset):
            raise ValueError(
                "A Dataset needs model=. The default model takes a folder or features."
            )
        # A copy, as keys that were read once must stay true.
        self.values = checked_features(values, "samples").clone()
        self._catalog = Items(self.values.numpy().__getitem__, range(len(self.values)), False)
        keys = self._catalog.keys(self._catalog.ids)
        self._rows = _rows(
            keys, lambda ids: self.values if len(ids) == len(keys) else self.values[ids]
        )

    def catalog(self) -> Catalog:
        return self._catalog

    def rows(self, catalog: Catalog) -> Rows:
        return self._rows

    def new(self, samples: Any) -> tuple[list[SampleId], Tensor]:
        features = checked_features(samples, "samples", self.values.shape[1])
        return [*range(len(features))], features

    def picture(self, sample: SampleId) -> None:
        return None

    def datamodule(self, **options: Any) -> Any:
        from al_lightning.datamodules import PoolDataModule

        return PoolDataModule(TensorDataset(self.values), **options)


class ImageFeatures:
    """A folder under an encoder. The project's own encoder and size serve where none is given."""

    def __init__(
        self, root: Path, ledger: Ledger, encoder: str | None, size: int | None, say: Say
    ) -> None:
        self.root, self.ledger, self.say = root.resolve(), ledger, say
        self.cache, settings = ledger.path.with_name(CACHE), ledger.settings()
        if encoder and Path(encoder).is_file():
            encoder = str(Path(encoder).resolve())
        name = encoder or settings.get("encoder") or DEFAULT_ENCODER
        if size is None and name == settings.get("encoder"):
            size = settings["size"]
        # On a CPU, half the side takes a quarter of the time.
        size = size or (224 if torch.cuda.is_available() or Path(name).is_file() else 112)
        self.encoder = Encoder(name, size, self.cache)
        self._last: tuple[dict[SampleId, str], Rows] | None = None

    def catalog(self) -> Catalog:
        return Folder(self.root, self.cache)

    def rows(self, catalog: Catalog) -> Rows:
        assert isinstance(catalog, Folder)
        keys = self._readable(catalog)
        marks = catalog.marks(keys)
        if self._last is None or self._last[0] != marks:
            rows = _rows(keys, lambda names: self.encoder.encode_files(catalog, names))
            self._last = marks, rows
            self.ledger.update_settings(encoder=self.encoder.name, size=self.encoder.size)
            if copies := len(keys) - len(rows.ids):
                self.say(f"{copies} files are exact copies of others, and share their labels.")
        return self._last[1]

    def new(self, samples: Any) -> tuple[list[SampleId], Tensor]:
        """From a folder, or from a list of files."""
        one_path = isinstance(samples, str | os.PathLike)
        if one_path and not Path(samples).is_file():
            folder = Folder(Path(samples), self.cache)
            names = [*self._readable(folder)]
        else:
            paths = [os.fspath(each) for each in ([samples] if one_path else samples)]
            folder, names = Folder(Path(), self.cache, paths), [*paths]
            if folder.keys(names).keys() != set(names):
                raise ValueError(f"Cannot read {brief([*folder.unreadable.items()], 3)}.")
        return names, self.encoder.encode_files(folder, names)

    def picture(self, sample: SampleId) -> Any:
        return open_image(self.root / str(sample), least=448)

    def datamodule(self, **options: Any) -> Any:
        from al_lightning.datamodules import ImageFolderDataModule

        options.setdefault("cache", self.cache)
        return ImageFolderDataModule(self.root, **options)

    def _readable(self, folder: Folder) -> dict[SampleId, str]:
        if not (keys := folder.keys(folder.ids)):
            raise ValueError(f"There are no readable images in {folder.folder}.")
        if unreadable := folder.unreadable:
            self.say(f"Skipped {len(unreadable)} unreadable files: {brief(sorted(unreadable))}.")
        return keys
