"""From the id that a file gives to the sample that it means. Nothing ambiguous is resolved."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import brief, loosen
from al_lightning.inputs.sheets.faults import shortened
from al_lightning.labels.files.addresses import as_uploaded, paths_in, upload_in
from al_lightning.labels.files.path_index import (
    WHOLE,
    PathIndex,
    ending,
    family,
    with_same_name,
    with_same_number,
)
from al_lightning.labels.files.writing import spellings

_ABSOLUTE = re.compile(r"/|~/|[A-Za-z]:/")
_POSITION = re.compile(r"(\d{1,18})(?:\.0+)?")
_SPLITS = {
    "train": 0,
    "training": 0,
    "val": 1,
    "valid": 1,
    "validation": 1,
    "test": 2,
    "testing": 2,
}


class SeveralFit(ValueError):
    def __init__(self, given: str, ids: Sequence[SampleId]) -> None:
        super().__init__(f"{shortened(given)!r} could be any of {brief(sorted(ids, key=str))}")
        self.ids = ids


class SampleNames:
    """Finds the one sample that an id, a path or an address fits.

    What comes before a sample's path has to end in `folder_name`, except in an absolute path or
    a URL: on another machine the folder may have had any name.
    """

    def __init__(self, paths: Iterable[str], folder_name: str) -> None:
        self._paths = set(paths)
        self._folder = loosen(folder_name)
        self._by_depth: dict[int, PathIndex] = {}

    def __call__(self, given: str) -> str:
        for text in spellings(given):
            if text in self._paths:
                return text
        if not given.strip():
            raise ValueError("there is no sample id")
        for text in spellings(given):
            found = next(filter(None, self._fits(text.strip())), [])
            if len(found) == 1:
                return found[0]
            if found:
                raise SeveralFit(given, found)
        raise ValueError(f"unknown sample {shortened(given)!r}")

    def _fits(self, text: str) -> Iterator[list[str]]:
        """The samples that fit under each reading of the text, from the strictest on."""
        readings = [reading for path in paths_in(text) for reading in self._readings(path)]
        for path, depth in readings:
            if depth == WHOLE and path in self._paths:
                yield [path]
            yield with_same_name(path, self._index(depth)[path], depth)
        if (upload := upload_in(text)) is not None:
            alike = self._uploads[upload]
            yield [path for path in alike if as_uploaded(path) == as_uploaded(upload)] or alike
        for path, depth in readings:
            yield with_same_number(path, self._index(depth)[path])

    def _readings(self, path: str) -> Iterator[tuple[str, int]]:
        """Parts of the path, each with how many parts of a sample's path it is to equal."""
        parts = [part for part in posixpath.normpath(path).split("/") if part not in ("", "..")]
        if not parts:
            return
        for start in self._starts(parts, absolute=bool(_ABSOLUTE.match(path))):
            if len(parts) - start <= self._deepest:
                yield "/".join(parts[start:]), WHOLE
        if len(parts) < self._deepest:
            yield "/".join(parts), len(parts)

    def _starts(self, parts: list[str], absolute: bool) -> list[int]:
        """Where a sample's own path may begin."""
        folders = [loosen(part) for part in parts[:-1]]
        below_ours = [n for n, folder in enumerate(folders, 1) if folder == self._folder]
        if not absolute:
            return [0, *below_ours]
        starts = [n for n, folder in enumerate(folders) if folder in self._top_folders]
        if not below_ours:  # or else the folders between ours and the file contradict
            starts.append(len(folders))
        return below_ours + [n for n in starts if n == 0 or self._may_be_ours(folders[n - 1])]

    def _may_be_ours(self, folder: str) -> bool:
        """Whether our folder may have had this name, which is not one of another part's."""
        splits = {_SPLITS.get(folder), _SPLITS.get(self._folder)} - {None}
        return len(splits) < 2 and folder not in self._top_folders

    def _index(self, depth: int) -> PathIndex:
        if depth not in self._by_depth:
            self._by_depth[depth] = PathIndex(self._paths, lambda path: family(ending(path, depth)))
        return self._by_depth[depth]

    @cached_property
    def _uploads(self) -> PathIndex:
        return PathIndex(self._paths, lambda path: as_uploaded(loosen(path)))

    @cached_property
    def _top_folders(self) -> set[str]:
        return set(map(loosen, {path.partition("/")[0] for path in self._paths if "/" in path}))

    @cached_property
    def _deepest(self) -> int:
        return 1 + max((path.count("/") for path in self._paths), default=0)


def position_in(given: str, size: int) -> int:
    """The sample's number, which a spreadsheet may have written as 7.0."""
    if not given.strip():
        raise ValueError("there is no sample id")
    number = _POSITION.fullmatch(given.strip())
    if number is None or int(number[1]) >= size:
        raise ValueError(f"unknown sample {shortened(given)!r}; ids run from 0 to {size - 1}")
    return int(number[1])
