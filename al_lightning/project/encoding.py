"""From image files to features. A file is decoded and encoded once, whatever it is renamed to."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from al_lightning.core.cache import Cache
from al_lightning.core.files import content_digest
from al_lightning.core.text import brief
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.images import open_image
from al_lightning.inputs.many_files import read_all
from al_lightning.ops.encoders import TimmEncoder
from al_lightning.ops.views import IMAGENET, ImageViews

if TYPE_CHECKING:
    from al_lightning.callbacks.embedding import Embedding

T = TypeVar("T")

_BATCH = 32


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
    def embedding(self) -> "Embedding":
        from al_lightning.callbacks.embedding import Embedding  # slow, and not needed once cached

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
        return torch.from_numpy(np.array(open_image(path, (self.size, self.size)))).permute(2, 0, 1)

    def encode_files(self, folder: Folder, names: Sequence[Any]) -> Tensor:
        """A row for each of these readable files. The cache goes by the digest of each."""
        keys = {str(name): digest.encode() for name, digest in folder.marks(names).items()}
        cache = Cache(self.cache and self.cache / f"{self.key}.sqlite")
        vectors = cache.get(list(keys.values()))
        new = sorted({key: name for name, key in keys.items() if key not in vectors}.values())
        batches = [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)]
        loaded = _one_ahead(partial(self._load_all, folder.folder), batches)
        try:
            shown = tqdm(batches, "Embedding", leave=False, disable=None if batches else True)
            for batch, images in zip(shown, loaded, strict=True):
                rows = self(images).contiguous().numpy()
                computed = {keys[name]: bytes(row) for name, row in zip(batch, rows, strict=True)}
                cache.add(computed.items())
                vectors |= computed
        finally:
            cache.write()
        flat = np.frombuffer(bytearray().join(vectors[keys[name]] for name in names), np.float32)
        if not np.isfinite(flat).all():
            raise ValueError(f"The encoder {self.name} gave NaN or infinite features.")
        return torch.from_numpy(flat).view(len(names), -1)

    def _load_all(self, root: Path, names: Sequence[str]) -> Tensor:
        images: dict[int, Tensor] = {}
        if failures := read_all(
            root, names, lambda row, path: images.update({row: self.load(path)}), chunk=4
        ):
            raise ValueError(f"Cannot read {brief([*failures.items()], 3)} in {root}.")
        return torch.stack([images[row] for row in range(len(names))])


def _one_ahead(work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """Like `map`, but works on the next item while the caller uses this one."""
    with ThreadPoolExecutor(1) as ahead:
        started = chain((ahead.submit(work, item) for item in items), [None])
        for current, _ in pairwise(started):
            assert current is not None
            yield current.result()
