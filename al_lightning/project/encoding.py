"""From image files to features. A file is decoded and encoded once, whatever it is renamed to."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from al_lightning.callbacks.embedding import Embedding
from al_lightning.callbacks.progress import with_progress
from al_lightning.callbacks.vector_cache import VectorCache
from al_lightning.core.files import content_digest, find_images
from al_lightning.datamodules.folder import IMAGENET
from al_lightning.datamodules.images import open_image, read_all, to_tensor
from al_lightning.ops.encoders import TimmEncoder
from al_lightning.ops.views import ImageViews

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
        names = find_images(root)
        digests, unreadable = self._digests(root, names)
        cache = VectorCache(self.cache and self.cache / f"{self.key}.sqlite")
        first_name = {digest: name for name, digest in reversed(digests.items())}
        vectors = cache.get([digest.encode() for digest in first_name])
        new = sorted(name for digest, name in first_name.items() if digest.encode() not in vectors)
        batches = [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)]
        try:
            with ThreadPoolExecutor(1) as ahead:  # decodes the next batch while this one is encoded
                loading = batches and ahead.submit(self._load_all, root, batches[0])
                for number in with_progress(range(len(batches)), len(batches), "Embedding", None):
                    images, failures = loading.result()  # type: ignore[union-attr]
                    if number + 1 < len(batches):
                        loading = ahead.submit(self._load_all, root, batches[number + 1])
                    unreadable |= failures
                    if images:
                        rows = map(
                            bytes, self(torch.stack([*images.values()])).contiguous().numpy()
                        )
                        computed = dict(
                            zip((digests[name].encode() for name in images), rows, strict=True)
                        )
                        cache.add(computed.items())
                        vectors |= computed
        finally:
            cache.write()
        for name, digest in list(digests.items()):
            if digest.encode() not in vectors:
                unreadable[name] = unreadable[first_name[digests.pop(name)]]
        if not digests:
            raise ValueError(f"There are no readable images in {root}.")
        order = dict.fromkeys(digests.values())
        flat = np.frombuffer(bytearray().join(vectors[each.encode()] for each in order), np.float32)
        if not np.isfinite(flat).all():
            raise ValueError(f"The encoder {self.name} gave NaN or infinite features.")
        rows_by_digest = {digest: row for row, digest in enumerate(order)}
        return Encoded(
            digests, rows_by_digest, torch.from_numpy(flat).view(len(order), -1), unreadable
        )

    def _load_all(
        self, root: Path, names: Sequence[str]
    ) -> tuple[dict[str, Tensor], dict[str, str]]:
        images: dict[str, Tensor] = {}
        failures = read_all(
            root, names, lambda row, path: images.update({names[row]: self.load(path)}), chunk=4
        )
        return {name: images[name] for name in names if name in images}, failures

    def _digests(self, root: Path, names: list[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Reads only the files that the file system shows to be new or touched."""
        memo, marks, unreadable = VectorCache(self.cache and self.cache / "files.sqlite"), {}, {}
        for name in names:
            try:
                name.encode()
                stat = (root / name).stat()
                marks[name] = repr(
                    (name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
                ).encode()
            except (OSError, UnicodeError) as error:
                unreadable[name] = str(error)
        known = memo.get(list(marks.values()))
        new, found = (
            [name for name, mark in marks.items() if mark not in known],
            dict[bytes, bytes](),
        )
        unreadable |= read_all(
            root,
            new,
            lambda row, path: found.update({marks[new[row]]: content_digest(path).encode()}),
        )
        memo.add(found.items())
        memo.write()
        known |= found
        return {
            name: known[mark].decode() for name, mark in marks.items() if mark in known
        }, unreadable
