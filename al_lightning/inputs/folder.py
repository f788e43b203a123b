"""The images in a folder, known by their pixels. Nothing here imports torch."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from al_lightning.core.cache import Cache
from al_lightning.core.catalog import Catalog, Preview, SampleId, Sighting
from al_lightning.core.files import content_digest
from al_lightning.inputs.listing import Listing, list_images
from al_lightning.inputs.many_files import read_all, read_changed
from al_lightning.inputs.split_folders import SplitFolders

if TYPE_CHECKING:
    from al_lightning.inputs.depth import Levels

# A photo of this size takes longer to decode in full than to encode.
_LARGE_FILE = 1_000_000
_SEARCH_SECONDS, _SEARCHED_AT_ONCE = 10, 64


class Folder(Catalog):
    """The folder as it is now. A sample's mark is the digest of its file.

    Args:
        root: the folder.
        cache: where to note what the files hold, so that each is decoded only once.
        names: the files that count; by default, every image.
        splits: given every image, tells which are held out, if any should be.
    """

    folder: Path

    def __init__(
        self,
        root: Path,
        cache: Path | None = None,
        names: Sequence[str] | None = None,
        splits: Callable[[list[str]], SplitFolders | None] = lambda names: None,
    ) -> None:
        self.folder = self.path = root
        self.cache, self._names, self._split = cache, names, splits
        self.unreadable: dict[str, str] = {}
        self._digests: dict[SampleId, str] = {}
        self._keys: dict[str, str] = {}

    @cached_property
    def ids(self) -> Sequence[str]:
        return self.splits.pool if self.splits else self._listing.names

    @cached_property
    def splits(self) -> SplitFolders | None:
        return self._split(self._listing.names)

    @cached_property
    def levels(self) -> "Levels":
        from al_lightning.inputs.depth import pool_levels  # `status` starts without Pillow

        return pool_levels(self.folder, self.ids, self.cache)

    @cached_property
    def _listing(self) -> Listing:
        return list_images(self.folder) if self._names is None else Listing([*self._names])

    @cached_property
    def _listed(self) -> set[str]:
        return set(self.ids)

    def preview(self, sample: SampleId) -> Preview:
        from al_lightning.inputs.images import open_image

        return open_image(self.folder / str(sample), least=448, levels=self.levels)

    def notices(self) -> list[str]:
        """Of the files that have been read so far."""
        from al_lightning.inputs.depth import washed_out, washed_out_notice

        read = sorted(str(name) for name in self._digests if name not in self.unreadable)
        said = [
            self._listing.without(self.unreadable).notice(),
            self.splits and self.splits.notice(),
            washed_out_notice(washed_out(self.folder, read, self.levels, self.cache), self.levels),
        ]
        return [each for each in said if isinstance(each, str)]

    def groups(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        marks = self.marks(ids)
        large = {name for name in marks if self._is_large(name)}
        keys = self.keys(name for name in marks if name not in large)
        return {n: keys.get(n, mark) for n, mark in marks.items() if n in keys or n in large}

    def readable(self) -> list[SampleId]:
        from al_lightning.inputs.images import try_decoding

        large = [str(name) for name in self.groups(self.ids) if self._is_large(name)]
        cache = self.cache and self.cache / "decodable.sqlite"
        self.unreadable |= read_changed(self.folder, large, try_decoding, cache, chunk=4)[1]
        return [name for name in self.ids if name not in self.unreadable]

    def search(self, lost: Sequence[Sighting], among: int) -> dict[str, SampleId]:
        """The likeliest files first. If few samples are lost, a large pool is not read for hours.

        What has been read is cached, so the next search gets further.
        """
        bases = {Path(str(each.id)).name for each in lost}

        def unlikeliness(name: str) -> tuple[bool, float]:
            with suppress(OSError):  # to rename or to rewrite a file sets this time
                return name.rpartition("/")[2] not in bases, -(self.folder / name).stat().st_ctime
            return True, 0

        names, places = sorted(self.ids, key=unlikeliness), dict[str, SampleId]()
        wanted, deadline = {each.key for each in lost}, time.monotonic() + _SEARCH_SECONDS
        for start in range(0, len(names), _SEARCHED_AT_ONCE):
            keys = self.keys(names[start : start + _SEARCHED_AT_ONCE])
            for name, key in keys.items():
                places[key] = min(str(name), str(places.get(key, name)))
            wanted.difference_update(keys.values())
            unlikely = unlikeliness(names[start])[0] and 2 * len(wanted) <= among
            if not wanted or (unlikely and time.monotonic() > deadline):
                break
        return places

    def _is_large(self, name: SampleId) -> bool:
        with suppress(OSError):
            return (self.folder / str(name)).stat().st_size > _LARGE_FILE
        return False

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
        """Among the files that the search has read."""
        places = {digest: name for name, digest in sorted(self._digests.items(), reverse=True)}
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
