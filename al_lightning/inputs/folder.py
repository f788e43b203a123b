"""The images in a folder, known by their pixels. Nothing here imports torch."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from al_lightning.core.cache import Cache
from al_lightning.core.catalog import Catalog, SampleId, Sighting
from al_lightning.core.files import content_digest
from al_lightning.inputs.listing import find_images
from al_lightning.inputs.many_files import read_all, read_changed


class Folder(Catalog):
    """The folder as it is now. A sample's mark is the digest of its file.

    Args:
        root: the folder.
        cache: where to note what the files hold, so that each is decoded only once.
        names: the files that count; by default, every image.
    """

    folder: Path

    def __init__(
        self, root: Path, cache: Path | None = None, names: Sequence[str] | None = None
    ) -> None:
        self.folder, self.cache, self._names = root, cache, names
        self.unreadable: dict[str, str] = {}
        self._digests: dict[SampleId, str] = {}
        self._keys: dict[str, str] = {}

    @cached_property
    def ids(self) -> Sequence[str]:
        return find_images(self.folder) if self._names is None else self._names

    @cached_property
    def _listed(self) -> set[str]:
        return set(self.ids)

    def marks(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        names = [name for name in ids if isinstance(name, str) and name in self._listed]
        new = {name for name in names if name not in self._digests and name not in self.unreadable}
        if new:
            digests, failures = read_changed(
                self.folder, sorted(new), content_digest, self.cache and self.cache / "files.sqlite"
            )
            self._digests.update(digests.items())
            self.unreadable |= failures
        return {name: self._digests[name] for name in names if name in self._digests}

    def keys(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        digests = self.marks(ids)
        if new := {
            digest: str(name) for name, digest in digests.items() if digest not in self._keys
        }:
            failures = self._decode(new)
            for name, digest in digests.items():
                if digest not in self._keys:
                    self.unreadable[str(name)] = failures[new[self._digests.pop(name)]]
        return {
            name: self._keys[digest] for name, digest in digests.items() if digest in self._keys
        }

    def lookalikes(self, lost: Sequence[Sighting], among: int) -> dict[Sighting, SampleId]:
        places = {digest: name for name, digest in reversed(self.marks(self.ids).items())}
        return {each: places[each.mark] for each in lost if each.mark in places}

    def _decode(self, names: dict[str, str]) -> dict[str, str]:
        """Get the keys of these digests, and return why a file could not be decoded."""
        cache = Cache(self.cache and self.cache / "keys.sqlite")
        known = cache.get([digest.encode() for digest in names])
        self._keys |= {digest.decode(): key.decode() for digest, key in known.items()}
        if not (new := [digest for digest in names if digest not in self._keys]):
            return {}
        from al_lightning.inputs.images import image_file_key  # `status` starts without Pillow

        def decode(row: int, path: Path) -> None:
            self._keys[part[row]] = image_file_key(path)

        failures: dict[str, str] = {}
        for start in range(0, len(new), 512):
            part = new[start : start + 512]
            failures |= read_all(self.folder, [names[each] for each in part], decode, chunk=16)
            cache.add((d.encode(), self._keys[d].encode()) for d in part if d in self._keys)
        cache.write()
        return failures
