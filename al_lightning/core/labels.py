"""A ledger's labels, on their way to another pool."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple, Self

from al_lightning.core.catalog import Catalog, SampleId, Sighting, is_place_key


class Placed(NamedTuple):
    """A label, under the id that its sample has in some pool."""

    label: Any
    validation: bool
    by_content: bool


class Labels(dict[SampleId, Any]):
    """A mapping from id to label that also knows each sample's content.

    Given to a datamodule as `labeled=` or to `Learner.teach`, each label finds its sample under
    whatever id that has there, and validation labels stay out of training.

    Attributes:
        validation: the ids of the samples that were drawn at random, to measure with.
    """

    def __init__(self, ledger: Path | None = None) -> None:
        super().__init__()
        self.ledger = ledger
        self.validation: set[SampleId] = set()
        self.other_names: Mapping[str, list[str]] = {}
        """What else each class has been called."""
        self._as_in_ledger: dict[SampleId, tuple[Sighting, Any]] = {}
        self._elsewhere: dict[Sighting, Placed] = {}

    def add(self, sample: Sighting, label: Any, validation: bool, missing: bool) -> None:
        """A sample that is missing from the ledger's pool is not listed, but may be in another."""
        if not missing:
            self[sample.id], self._as_in_ledger[sample.id] = label, (sample, label)
            self.validation.update([sample.id] * validation)
        elif not is_place_key(sample.key):
            self._elsewhere[sample] = Placed(label, validation, True)

    def sighting(self, sample: SampleId) -> Sighting:
        return self._as_in_ledger[sample][0]

    @property
    def edited(self) -> bool:
        """Whether a label has been added or replaced since it came from the ledger."""
        before = self._as_in_ledger
        return any(each not in before or before[each][1] is not self[each] for each in self)

    def place(self, catalog: Catalog) -> tuple[dict[SampleId, Placed], list[SampleId]]:
        """The labels by their ids in this pool, and the ids of those that are not in it."""
        wanted = {
            self.sighting(each): Placed(label, each in self.validation, True)
            for each, label in self.items()
            if each in self._as_in_ledger
        }
        listed = len(wanted)
        wanted |= self._elsewhere if listed == len(self._as_in_ledger) else {}
        places = catalog.find([*wanted])
        gone = [each.id for each, now in zip(wanted, places[:listed], strict=False) if now is None]
        if gone and all(each is None for each in places):
            raise ValueError(
                f"None of the samples of {self.ledger} is in this pool. If the same ids hold the "
                "same samples, only prepared in another way, pass dict(labels) to go by id."
            )
        placed = dict(zip(places, wanted.values(), strict=True))
        added = {s: Placed(self[s], False, False) for s in self if s not in self._as_in_ledger}
        return {now: each for now, each in placed.items() if now is not None} | added, gone

    def copy(self) -> Self:
        return copy(self)

    def __or__(self, other: Any) -> Self:  # type: ignore[override]
        (both := self.copy()).update(other)
        return both
