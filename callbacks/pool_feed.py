"""Between a ledger and a pool: class numbers, and the labels that are new since the last look."""

import math
from bisect import bisect_right
from typing import Any, NamedTuple

from al_lightning.callbacks.run_files import class_ids
from al_lightning.core.catalog import SampleId
from al_lightning.core.pool import Label, Pool
from al_lightning.core.source import Source
from al_lightning.labels import samples
from al_lightning.labels.classes import Classes
from al_lightning.labels.round import Round
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import pack, unpack


class PoolUpdate(NamedTuple):
    """What each rank must do to its pool, by position, and where the labels then stand."""

    classes: list[str] | None
    removed: list[int]
    hidden: list[SampleId]
    training: dict[int, dict[int, Label]]
    """By the cycle that they came for."""
    validation: dict[int, Label]
    awaited: int
    """How many are pending or in dispute."""
    training_checksum: int
    checksum: int

    def apply_to(self, pool: Pool) -> None:
        pool.set_classes(self.classes)
        pool.remove(self.removed)
        pool.reserve(pool.positions(self.hidden))
        pool.validation |= self.validation
        for cycle, labels in self.training.items():
            pool.add(labels, cycle)


class PoolFeed:
    """On rank 0. It reads only the answers that are new, so a cycle's cost does not grow."""

    def __init__(self, round_: Round, source: Source, class_count: int | None) -> None:
        self.round, self.ledger, self.source = round_, round_.ledger, source
        self.pool, self.class_count = source.pool, class_count
        self._classes = Classes()
        self._fed: dict[int, tuple[int, bool, int]] = {}
        """For each sample in the pool: its position, whether it is for validation, its checksum."""
        self._sums = {False: 0, True: 0}
        self._last_answer, self._not_due = 0, list[Sample]()
        self._foreign = [*self.pool.labels, *self.pool.validation]

    def number_classes(self) -> None:
        """Match the pool's classes with the ledger's, which may have been renamed or merged."""
        pool = self.pool
        with self.ledger.transaction(write=True) as db:
            self.class_ids = class_ids(self.ledger, classes := Classes.load(db), self.source)
            classes.save(db)
            plan = self.ledger.settings()["plan"]
            self.ledger.update_settings(plan=plan | {"classes": self.class_ids})
        if pool.classes is not None:
            pool.set_classes(
                [*pool.classes, *map(classes.name, self.class_ids[len(pool.classes) :])]
            )
        numbered = [*enumerate(self.class_ids)]
        self._numbers = {classes.current(each): number for number, each in reversed(numbered)}
        self._numbers |= {each: number for number, each in numbered}
        self._classes, self._last_answer, self._not_due = classes, 0, []

    def stored(self, answer: Any, counted: bool = False) -> Any:
        """An oracle's answer or a pool's label, as the ledger keeps it."""
        if isinstance(answer, str) and (known := self._classes.find(answer)) is not None:
            return known
        label = self.pool.encode(answer, self.class_count, counted)
        if not (isinstance(label, int) and self.pool.classes):
            return pack(label)
        if label >= len(self.class_ids):
            self.number_classes()
        return self.class_ids[label]

    def update(self, cycle: int) -> PoolUpdate:
        """Brings a pool to the labels of this cycle and the earlier ones, as they stand now."""
        if self.ledger.class_table().described() != self._classes.described():
            self.number_classes()
        with self.ledger.transaction() as db:
            query = "SELECT number FROM requests WHERE cycle IS NOT NULL ORDER BY cycle"
            starts = [number for (number,) in db.execute(query)]
            touched = "id IN (SELECT sample FROM answers WHERE id > ?)"
            changed = {
                s.row: s for s in (*self._not_due, *samples.where(db, touched, self._last_answer))
            }
            (self._last_answer,) = db.execute("SELECT COALESCE(MAX(id), 0) FROM answers").fetchone()
            awaited = samples.count(db, samples.AWAITED)
        end = starts[cycle + 1] if cycle + 1 < len(starts) else math.inf
        self._not_due = [each for each in changed.values() if each.round >= end]
        removed, self._foreign = self._foreign, []
        training: dict[int, dict[int, Label]] = {}
        validation: dict[int, Label] = {}
        for row, sample in changed.items():
            if row in self._fed:
                position, kind, checksum = self._fed.pop(row)
                removed.append(position)
                self._sums[kind] -= checksum
            place = self.pool.position(sample.name)
            if sample.in_use and sample.round < end and place is not None:
                came = max(bisect_right(starts, sample.round) - 1, 0)
                labels = validation if sample.validation else training.setdefault(came, {})
                labels[place] = self._label(sample.label)
                self._fed[row] = place, sample.validation, sample.checksum
                self._sums[sample.validation] += sample.checksum
        hidden, sums = self.round.hidden(before=end), (self._sums[False], sum(self._sums.values()))
        return PoolUpdate(self.pool.classes, removed, hidden, training, validation, awaited, *sums)

    def _label(self, stored: Any) -> Label:
        if stored is None:
            return None
        label = self._numbers.get(stored, stored) if isinstance(stored, int) else unpack(stored)
        return self.pool.encode(label, counted=True)
