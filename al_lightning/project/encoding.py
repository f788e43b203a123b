"""From image files to features. A file is decoded and encoded once, whatever it is renamed to."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from al_lightning.callbacks.embedding import Embedding
from al_lightning.callbacks.progress import with_progress
from al_lightning.core.cache import Cache
from al_lightning.core.files import content_digest, find_images
from al_lightning.datamodules.folder import IMAGENET
from al_lightning.datamodules.images import open_image, to_tensor
from al_lightning.datamodules.many_files import read_all, read_changed
from al_lightning.ops.encoders import TimmEncoder
from al_lightning.ops.views import ImageViews

T = TypeVar("T")

_BATCH = 32


class Encoded(NamedTuple):
    """A folder's readable images. Copies of one file share a row of `features`."""

    digests: dict[str, str]
    """Each file's content, by relative path."""
    rows: dict[str, int]
    """Each content's row."""
    features: Tensor
    unreadable: dict[str, str]


class Encoder:
    """A timm name, or the path of a saved module that takes ImageNet-normalised images."""

    def __init__(self, name: str, size: int, cache: Path | None = None) -> None:
        self.name, self.size, self.cache = name, size, cache
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @cached_property
    def key(self) -> str:
        source = (
            content_digest(Path(self.name), most=None) if Path(self.name).is_file() else self.name
        )
        return hashlib.sha256(json.dumps([source, self.size]).encode()).hexdigest()[:24]

    @cached_property
    def embedding(self) -> Embedding:
        path = Path(self.name)
        if not path.is_file():
            if path.suffix in (".pt", ".pth", ".pt2") or path.is_absolute():
                raise FileNotFoundError(f"There is no encoder file {path}.")
            return Embedding(TimmEncoder(self.name, self.size).eval().to(self.device), cache=None)
        try:
            if path.suffix == ".pt2":
                return Embedding(torch.export.load(path).module().to(self.device), cache=None)
            module = torch.load(path, self.device, weights_only=False)
        except Exception as error:  # a pickle can fail in any way
            raise ValueError(f"Cannot load the encoder {path}: {error}") from error
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"{path} holds no network. Save the whole module with torch.save(module)."
            )
        return Embedding(module.eval(), cache=None)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Features of uint8 images of the encoder's size."""
        embedding, views = self.embedding, ImageViews(**IMAGENET)
        return embedding.encode(
            embedding.prepared(views.plain(images.to(self.device)), views)
        ).cpu()

    def load(self, path: Path) -> Tensor:
        return to_tensor(open_image(path, (self.size, self.size)))

    def encode_folder(self, root: Path) -> Encoded:
        digests, unreadable = read_changed(
            root, find_images(root), content_digest, self.cache and self.cache / "files.sqlite"
        )
        first_names = {digest: name for name, digest in reversed(digests.items())}
        vectors, failures = self._vectors(root, first_names)
        for name, digest in list(digests.items()):
            if digest.encode() not in vectors:
                unreadable[name] = failures[first_names[digests.pop(name)]]
        if not digests:
            raise ValueError(f"There are no readable images in {root}.")
        rows = {digest: row for row, digest in enumerate(dict.fromkeys(digests.values()))}
        flat = np.frombuffer(bytearray().join(vectors[each.encode()] for each in rows), np.float32)
        if not np.isfinite(flat).all():
            raise ValueError(f"The encoder {self.name} gave NaN or infinite features.")
        return Encoded(digests, rows, torch.from_numpy(flat).view(len(rows), -1), unreadable)

    def _vectors(
        self, root: Path, names: dict[str, str]
    ) -> tuple[dict[bytes, bytes], dict[str, str]]:
        """The vector of each digest, and by name, why a file could not be decoded."""
        keys = {name: digest.encode() for digest, name in names.items()}
        cache = Cache(self.cache and self.cache / f"{self.key}.sqlite")
        vectors, unreadable = cache.get(list(keys.values())), dict[str, str]()
        new = sorted(name for name, key in keys.items() if key not in vectors)
        batches = [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)]
        loaded = _one_ahead(partial(self._load_all, root), batches)
        try:
            for images, failures in with_progress(loaded, len(batches), "Embedding", None):
                unreadable |= failures
                if images:
                    rows = self(torch.stack([*images.values()])).contiguous().numpy()
                    computed = {keys[n]: bytes(row) for n, row in zip(images, rows, strict=True)}
                    cache.add(computed.items())
                    vectors |= computed
        finally:
            cache.write()
        return vectors, unreadable

    def _load_all(
        self, root: Path, names: Sequence[str]
    ) -> tuple[dict[str, Tensor], dict[str, str]]:
        images: dict[str, Tensor] = {}
        failures = read_all(
            root, names, lambda row, path: images.update({names[row]: self.load(path)}), chunk=4
        )
        return {name: images[name] for name in names if name in images}, failures


def _one_ahead(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """Like `map`, but works on the next item while the caller uses this one."""
    with ThreadPoolExecutor(1) as ahead:
        started = chain((ahead.submit(work, item) for item in items), [None])
        for current, _ in pairwise(started):
            assert current is not None
            yield current.result()
