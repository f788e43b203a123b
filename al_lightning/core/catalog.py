"""Which sample is which. A sample is its content, and its id is only what people call it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

SampleId: TypeAlias = int | str
"""A position, a relative path in a folder, or a cell of a table's id column."""

Preview: TypeAlias = Any
"""What a person is shown of a sample: a PIL image, a dict of a row's fields, or None."""

_PROBES = 16


def content_key(*parts: Any) -> str:
    """The key of these bytes. It starts with a letter, so no spreadsheet takes it for a number."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return "k" + digest.hexdigest()[:24]


def place_key(sample: SampleId) -> str:
    """Stands in for the key of a sample whose content is not at hand."""
    return "p" + content_key(repr(sample).encode())[1:]


def is_place_key(key: str) -> bool:
    return key[0] == "p"


class Sighting(NamedTuple):
    """A sample as it was last seen."""

    id: SampleId
    key: str
    mark: str | None
    """Recognises it if its key comes out otherwise, as with another decoder or other rounding."""


class Catalog(ABC):
    """A pool's ids, and the content behind each. Samples are read when they are first asked for."""

    folder: Path | None = None
    """Where the files are, if ids are relative paths."""
    path: Path | None = None
    """The folder or the file from which the pool can be opened again."""
    has_exact_marks = True
    """Whether a mark at its old id settles it, or samples that differ a little may share one."""
    unreadable: Mapping[str, str] = {}
    """The files that have proved so, and why."""

    @property
    @abstractmethod
    def ids(self) -> Sequence[SampleId]:
        """A range, if they are positions."""

    @abstractmethod
    def keys(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        """The keys of those that are in the pool and can be read. Copies share a key."""

    @abstractmethod
    def marks(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        """Their marks, where they have any."""

    def groups(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        """For going over a whole pool: their keys, or their marks where a key is slow to make."""
        return self.keys(ids)

    def readable(self) -> list[SampleId]:
        """The ids, without those of files that cannot be read."""
        return [*self.ids]

    def preview(self, sample: SampleId) -> Preview:
        return None

    def notices(self) -> list[str]:
        """What a user should know of how the pool was read."""
        return []

    def lookalikes(self, lost: Sequence[Sighting], among: int) -> dict[Sighting, SampleId]:
        """Where these samples are by their marks alone, out of so many that were looked for."""
        return {}

    def fingerprints(self, ids: Sequence[SampleId]) -> list[float] | None:
        """The numbers by which ledgers of format 1 knew a dataset."""
        return None

    def order(self) -> str | None:
        """A digest of all keys in their order, if they have all been read."""
        return None

    def sightings(self, ids: Sequence[SampleId]) -> list[Sighting]:
        marks = self.marks(ids)
        return [Sighting(each, key, marks.get(each)) for each, key in self.keys(ids).items()]

    def probes(self) -> list[Sighting]:
        """A few samples from all over the pool."""
        last = len(self.ids) - 1
        rows = {step * last // (_PROBES - 1) for step in range(_PROBES)} if self.ids else set()
        return self.sightings([self.ids[row] for row in sorted(rows)])

    def places(self) -> dict[str, SampleId]:
        """For each key, the first sample that has it. This reads the whole pool."""
        return {key: sample for sample, key in reversed(self.keys(self.ids).items())}

    def search(self, lost: Sequence[Sighting], among: int) -> dict[str, SampleId]:
        """Places by key, with those of these samples, out of so many that were looked for."""
        return self.places()

    def find(self, wanted: Sequence[Sighting], search: bool = True) -> list[SampleId | None]:
        """The id that each sample has now, or None if it is gone.

        Args:
            wanted: the samples.
            search: whether to read the whole pool for those that are not where they were.
        """
        keys = self.keys(each.id for each in wanted)
        lost = [each for each in wanted if each.id not in keys or keys[each.id] != each.key]
        marks = self.marks(each.id for each in lost if each.mark is not None)
        moved: dict[Sighting, SampleId | None] = {}
        for each in lost:
            if is_place_key(each.key):
                moved[each] = each.id if each.id in keys else None
            elif self.has_exact_marks and each.mark is not None and marks.get(each.id) == each.mark:
                moved[each] = each.id
        lost = [each for each in lost if each not in moved]
        moved |= dict.fromkeys(lost)
        if lost and search:
            places = self.search(lost, len(wanted))
            moved |= {each: places.get(each.key) for each in lost}
            exact = {each.key for each in wanted}
            similar = self.lookalikes([each for each in lost if moved[each] is None], len(wanted))
            now = self.keys(similar.values())
            moved |= {each: sample for each, sample in similar.items() if now[sample] not in exact}
        return [moved.get(each, each.id) for each in wanted]
