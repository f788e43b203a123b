"""The items of a dataset or the rows of an array, known by their values."""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from al_lightning.core.catalog import Catalog, SampleId, Sighting, content_key, place_key
from al_lightning.inputs.content import Opaque, fingerprint, key_of, mark_of, same_but_for_rounding
from al_lightning.ops.seeds import preserved_randomness

T = TypeVar("T")

Read = Callable[[int], Any]


class Items(Catalog):
    """Where two reads of an item differ even under one seed, a sample is known by its id alone.

    Args:
        read: gives the input at a position, without its target.
        ids: the positions as a range, or a name for each.
        random: whether reading may draw random numbers.
        prepared: gives the input as the network gets it, if `read` goes further back.
    """

    def __init__(
        self, read: Read, ids: Sequence[SampleId], random: bool, prepared: Read | None = None
    ) -> None:
        self._read, self._ids, self._random, self._prepared = read, ids, random, prepared or read
        self._named = {} if isinstance(ids, range) else {name: n for n, name in enumerate(ids)}
        self._keys: dict[SampleId, str] = {}

    @property
    def ids(self) -> Sequence[SampleId]:
        return self._ids

    @cached_property
    def repeatable(self) -> bool:
        some = [self._ids[row] for row in np.linspace(0, len(self._ids) - 1, 8).astype(int)]
        try:
            return self._each(key_of, some) == self._each(key_of, some)
        except Opaque:
            return False

    def keys(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        present = self._present(ids)
        if not self.repeatable:
            return {each: place_key(each) for each in present}
        self._keys |= self._each(key_of, [each for each in present if each not in self._keys])
        return {each: self._keys[each] for each in present}

    def marks(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        marks = self._each(mark_of, self._present(ids) if self.repeatable else [])
        return {each: mark for each, mark in marks.items() if mark is not None}

    def lookalikes(self, lost: Sequence[Sighting], among: int) -> dict[Sighting, SampleId]:
        """At their old ids. More than the last bits may differ only if they do for most samples."""
        lost = [each for each in lost if each.mark is not None]
        marks, loosely = self.marks(each.id for each in lost), 2 * len(lost) > among
        pairs = [(each.mark, marks.get(each.id)) for each in lost]
        others = [each.mark for each in self.probes()] if lost else []
        same = same_but_for_rounding(pairs, others, loosely)
        if loosely and 2 * sum(same) < len(same):
            return {}
        return {each: each.id for each, alike in zip(lost, same, strict=True) if alike}

    def fingerprints(self, ids: Sequence[SampleId]) -> list[float]:
        return [fingerprint(self._prepared(self._position(each))) for each in ids]

    def order(self) -> str | None:
        if len(self._keys) < len(self._ids):
            return None
        return content_key("".join(self._keys[each] for each in self._ids).encode())

    def _present(self, ids: Iterable[SampleId]) -> list[SampleId]:
        if self._named:
            return [each for each in ids if each in self._named]
        size = len(self._ids)
        return [each for each in ids if isinstance(each, int) and 0 <= each < size]

    def _position(self, sample: Any) -> int:
        return self._named.get(sample, sample)

    def _each(self, look: Callable[[Any], T], ids: list[SampleId]) -> dict[SampleId, T]:
        if not (self._random and ids):
            return {each: look(self._read(self._position(each))) for each in ids}
        with preserved_randomness():
            return {each: look(self._seeded(self._position(each))) for each in ids}

    def _seeded(self, position: int) -> Any:
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        return self._read(position)
