"""From image files to features. A file is encoded once, whatever it is renamed to."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import brief
from al_lightning.inputs.depth import Levels
from al_lightning.inputs.embedding import Precision, Vectors, best_device, digest_of, images_at_once
from al_lightning.inputs.encoders.base import (
    Encoder,
    Step,
    confirm_unchanged,
    located,
    weights_of,
)
from al_lightning.inputs.encoders.pretrained import pretrained
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.images import Fit, image_size, open_image
from al_lightning.inputs.many_files import read_all
from al_lightning.ops.calling import as_vectors, main_output, run
from al_lightning.ops.encoders import USUAL_SIDE, PretrainedEncoder
from al_lightning.ops.views import IMAGENET, ImageViews

T = TypeVar("T")

DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"
_SIZES, _MOST_MEASURED = (280, 336), 64
_STEP, _DECODED_AT_ONCE = 256, 32


class ImageEncoder(Encoder):
    """Encodes the whole frame of each image.

    Args:
        name: that of a pretrained encoder, or the file of a saved module that takes images with
            ImageNet's normalisation.
        size: the side at which images are encoded. `fit` chooses one if there is none.
        exact: never compute in half precision.
        fit: how a frame is made square.
        levels: how deep images are scaled. `fit` takes the pool's.
        cache: a folder for the vectors.
    """

    kind = "images"

    def __init__(
        self,
        name: str | None = None,
        size: int | None = None,
        exact: bool = False,
        fit: Fit = "pad",
        levels: Levels | None = None,
        cache: Path | None = None,
    ) -> None:
        self.name, self._size, self.exact = located(name or DEFAULT_ENCODER), size, exact
        self.framing, self.levels, self.cache = fit, levels or {}, cache
        self.device, self._fitting_size = best_device(), USUAL_SIDE
        self._precision = Precision(self.device, exact or Path(self.name).is_file())

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "size": self.size,
            "exact": self.exact,
            "fit": self.framing,
            "levels": self.levels,
        }

    @cached_property
    def weights(self) -> str:
        return weights_of(self.name)

    @property
    def size(self) -> int:
        if self._size is None:
            self._size = getattr(self.network, "size", USUAL_SIDE) if self._is_named else USUAL_SIDE
        return self._size

    @cached_property
    def network(self) -> nn.Module:
        if self._is_named:
            return pretrained(self.name, self._size, self._fitting_size).to(self.device)
        if not (path := Path(self.name)).is_file():
            raise FileNotFoundError(f"There is no encoder file {path}.")
        try:
            if path.suffix == ".pt2":
                return torch.export.load(path).module().to(self.device)
            module = torch.load(path, self.device, weights_only=False)
        except Exception as error:  # a pickle can fail in any way
            raise ValueError(f"Cannot load the encoder {path}: {error}") from error
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"{path} holds no network. Save the whole module with torch.save(module)."
            )
        return module.eval()

    @property
    def _is_named(self) -> bool:
        path = Path(self.name)
        return path.is_dir() or not (path.is_absolute() or path.suffix in (".pt", ".pth", ".pt2"))

    def fit(self, pool: Folder) -> None:
        self.levels = pool.levels
        if self._size is None:
            self._fitting_size = size_for(pool)

    def open(self, samples: Any) -> Folder:
        """A folder, a file, or a list of files."""
        one_path = isinstance(samples, str | os.PathLike)
        if one_path and not Path(samples).is_file():
            return Folder(Path(samples), self.cache)
        paths = [os.fspath(each) for each in ([samples] if one_path else samples)]
        folder = Folder(Path(), self.cache, paths)
        if folder.readable() != paths:
            raise ValueError(f"Cannot read {brief([*folder.unreadable.items()], 3)}.")
        return folder

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Features of uint8 images, in full precision."""
        return self._encode(images).float().cpu()

    def load(self, path: Path) -> Tensor:
        image = open_image(path, (self.size, self.size), levels=self.levels, fit=self.framing)
        return torch.from_numpy(np.array(image)).permute(2, 0, 1)

    def steps(self, catalog: Folder, ids: Sequence[SampleId]) -> Iterator[Step]:
        shaped_by = (self.weights, self.size, self.framing, self.levels, self._precision.allowed)
        vectors = Vectors(self.cache, digest_of(*shaped_by))
        try:
            for start in range(0, len(ids), _STEP):
                marks, before = (
                    catalog.marks(some := ids[start : start + _STEP]),
                    len(vectors.encoded),
                )
                names = [str(name) for name in some if name in marks]
                places, features = vectors.get(
                    [marks[name].encode() for name in names],
                    partial(self._encode_files, catalog, names, vectors),
                )
                yield Step(
                    len(some), [names[n] for n in places], features, len(vectors.encoded) > before
                )
        finally:
            vectors.write()

    def _encode(self, images: Tensor) -> Tensor:
        images = images.to(self.device)
        if isinstance(self.network, PretrainedEncoder):
            return self.network(images / 255)
        weights = next(self.network.parameters(), torch.empty(0))
        view = ImageViews(**IMAGENET).plain(images).to(weights.dtype)
        return as_vectors(main_output(run(self.network, view)))

    def _encode_files(
        self, folder: Folder, names: list[str], vectors: Vectors, places: list[int]
    ) -> Iterator[tuple[list[int], Tensor]]:
        runs = [places[n : n + _DECODED_AT_ONCE] for n in range(0, len(places), _DECODED_AT_ONCE)]
        batch = images_at_once(self.size, self.device)
        for images in _one_ahead(partial(self._load_all, folder, names), runs):
            if images:
                if self._is_named and not vectors.encoded:
                    grey = torch.full((1, 3, self.size, self.size), 99, dtype=torch.uint8)
                    confirm_unchanged(vectors, self(grey), self.name)
                batches = torch.stack([*images.values()]).split(batch)
                features = torch.cat([self._precision(self._encode, each) for each in batches])
                if not features.isfinite().all():
                    raise ValueError(f"The encoder {self.name} gave NaN or infinite features.")
                yield [*images], features

    def _load_all(self, folder: Folder, names: list[str], places: list[int]) -> dict[int, Tensor]:
        images: dict[int, Tensor] = {}
        folder.unreadable |= read_all(
            folder.folder,
            [names[place] for place in places],
            lambda row, path: images.update({places[row]: self.load(path)}),
            chunk=2,
        )
        return dict(sorted(images.items()))


def size_for(pool: Folder) -> int:
    """One and a half times the images' usual longer side, within the sizes that pay."""
    some, sides = pool.ids[:: 1 + len(pool.ids) // _MOST_MEASURED], list[int]()
    read_all(pool.folder, some, lambda _, path: sides.append(max(image_size(path))))
    wanted = 1.5 * median(sides or [0])
    return next((size for size in _SIZES if size >= wanted), _SIZES[-1])


def _one_ahead(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """Like `map`, but works on the next item while the caller uses this one."""
    with ThreadPoolExecutor(1) as ahead:
        started = chain((ahead.submit(work, item) for item in items), [None])
        for current, _ in pairwise(started):
            assert current is not None
            yield current.result()
