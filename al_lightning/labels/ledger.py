"""The ledger, as users read and correct it."""

import json
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.core.labels import Labels
from al_lightning.labels import samples
from al_lightning.labels.answers import histories, recount, votes_of
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.requests import Request, read_requests
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import unpack
from al_lightning.labels.teaching import samples_meant, teach
from al_lightning.labels.validation import read_models
from al_lightning.labels.votes import Kind, votes_that_count
from al_lightning.labels.whereabouts import as_of_now, catalog_of


class Entry(NamedTuple):
    """One answer, as it was given."""

    sample: SampleId
    """The sample's id at the time."""
    label: Any
    """None for a skip, and for a mask that stays in the dataset."""
    cycle: int
    """The number of the round, from 0."""
    source: str
    time: str
    """When it was given, in UTC."""
    content: str
    """The sample's key."""
    by: str
    """Its author; empty for the project's owner and for an oracle."""
    request: str | None
    """The id of the request that it answers, if there was one."""
    kind: Kind


class Ledger(Database):
    """The SQLite file that holds a project's requests and answers.

    Answers are only added, and each write is on disk when it returns.

    Args:
        path: the file.
        create: whether to make it if there is none.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        super().__init__(path, create=create)
        self.pool: Callable[[], Catalog] = partial(catalog_of, self)
        """Gives the pool whose ids it speaks in. A `Learner` sets this to its own."""

    def labels(self) -> Labels:
        """The label that stands for each sample, by the id that the sample has now.

        A label is a class name, a number or an array. Files that are gone are left out, and of
        several copies one is named. Pass the result itself as a datamodule's `labeled=`.
        """
        labels, classes = Labels(self.path), self.class_table()
        labels.other_names = classes.other_names()
        for each in self.samples_in(self.pool(), "state = 'labeled'"):
            labels.add(
                each.sighting, unpack(classes.shown(each.label)), each.validation, each.missing
            )
        return labels

    def samples_in(self, catalog: Catalog, condition: str = "1") -> list[Sample]:
        with self.transaction() as db:
            recorded = list(samples.where(db, condition))
        return as_of_now(recorded, catalog)

    def record(
        self,
        labels: Mapping[Any, Any],
        cycle: int | None = None,
        source: str = "review",
        *,
        by: str | None = None,
    ) -> Changes:
        """Add labels, or correct earlier ones: all of them or none.

        Args:
            labels: by present id. The label "(skip)" withdraws one.
            cycle: the round to file them under; by default, that of their request.
            source: a word on where they come from.
            by: who says so. With no name they are the owner's, and correct everybody else's.
        """
        return self._record(labels, source, by, False, cycle)

    def disputes(self) -> dict[SampleId, dict[str, Any]]:
        """For each sample on which people tie, who says what. The owner's name is empty."""
        found = self.samples_in(self.pool(), "state != 'labeled' AND state = 'disputed'")
        with self.transaction() as db:
            classes, answers = Classes.load(db), histories(db, [each.row for each in found])
        return {
            each.name: {
                vote.author: unpack(classes.shown(vote.label))
                for vote in votes_that_count(votes_of(answers[each.row], classes))
                if vote.kind == "label" and not classes.is_retired(vote.label)
            }
            for each in found
            if not each.missing
        }

    def settle(self, labels: Mapping[Any, Any], by: str | None = None) -> Changes:
        """Decide these samples as a reviewer, over the majority and over answers yet to come."""
        return self._record(labels, "review", by, True, None)

    def classes(self) -> list[str]:
        """The names of those in use."""
        return self.class_table().names

    def class_table(self) -> Classes:
        with self.transaction() as db:
            return Classes.load(db)

    def add_classes(self, *names: str) -> list[str]:
        """Returns those that were new. A class's former name is not."""
        with self.transaction(write=True) as db:
            added = (classes := Classes.load(db)).add(names)
            classes.save(db)
        return added

    def adopt_classes(self, names: Sequence[str]) -> list[str]:
        """Add those of a script's classes that are new. Returns them, unless they are the first."""
        before = len(classes := self.class_table())
        if max(classes.adopt(names), default=-1) < before:
            return []
        with self.transaction(write=True) as db:
            (classes := Classes.load(db)).adopt(names)
            classes.save(db)
        return [*map(classes.name, range(before, len(classes)))] if before else []

    def rename_class(self, old: str, new: str) -> None:
        """Sheets and scripts may go on using the old name."""
        self._change_classes(lambda classes: classes.rename(old, new))

    def merge_classes(self, name: str, into: str) -> Changes:
        """Count all answers for one class, past and future, as answers for the other."""
        return self._change_classes(lambda classes: classes.merge(name, into))

    def retire_class(self, name: str) -> Changes:
        """Stop offering the class, and stop counting the votes for it."""
        return self._change_classes(lambda classes: classes.retire(name))

    def restore_class(self, name: str) -> Changes:
        """Undo its merge or retirement. Its answers count for it again."""
        return self._change_classes(lambda classes: classes.restore(name))

    def entries(self) -> list[Entry]:
        """Every answer, correction and skip, in the order in which they came."""
        query = """
            SELECT a.name, a.label, a.round, source, a.time, key, author, r.id, kind FROM answers a
            JOIN samples s ON s.id = sample LEFT JOIN requests r ON r.number = a.request
            ORDER BY recorded, a.id
        """
        with self.transaction() as db:
            shown = Classes.load(db).shown
            return [Entry(n, unpack(shown(label)), *rest) for n, label, *rest in db.execute(query)]

    def requests(self) -> dict[int, Request]:
        """What has been asked for, by the request's number."""
        with self.transaction() as db:
            return {each.number: each for each in read_requests(db)}

    def skipped(self) -> set[SampleId]:
        """The ids of the samples that people declined to label."""
        found = self.samples_in(self.pool(), "state != 'labeled' AND state = 'skipped'")
        return {each.name for each in found if not each.missing}

    def predictions(self) -> dict[int, dict[str, Any]]:
        """For each model, by its number of training labels, its class for some samples' keys."""
        with self.transaction() as db:
            shown = Classes.load(db).shown
            return {n: {k: shown(c) for k, c in each.items()} for n, each in read_models(db)}

    def rejected(self) -> list[tuple[list[Any], Any]]:
        """The (samples, reply) of each oracle reply that could not be used in full."""
        with self.transaction() as db:
            rows = db.execute("SELECT samples, reply FROM rejected ORDER BY rowid").fetchall()
        return [(json.loads(ids), json.loads(reply)) for ids, reply in rows]

    def _record(
        self, labels: Mapping[Any, Any], source: str, by: str | None, decides: bool, at: int | None
    ) -> Changes:
        labels = {as_id(sample): label for sample, label in labels.items()}
        meant = samples_meant(self, self.pool(), labels)
        with self.transaction(write=True) as db:
            return teach(db, {meant[s]: v for s, v in labels.items()}, source, by, decides, at)

    def _change_classes(self, change: Callable[[Classes], None]) -> Changes:
        with self.transaction(write=True) as db:
            classes, changes = Classes.load(db), Changes()
            before = len(classes.in_use)
            change(classes)
            if len(classes.in_use) < min(before, 2):
                raise ValueError("A project needs two or more classes. Add the new ones first.")
            classes.save(db)
            recount(db, [each.row for each in samples.where(db, "state != 'open'")], changes)
        return changes


def as_id(sample: Any) -> SampleId:
    """A plain id from NumPy's or torch's number, or from a relative Path."""
    if isinstance(sample, str) or hasattr(sample, "as_posix"):
        return str(sample) if isinstance(sample, str) else sample.as_posix()
    try:
        return operator.index(sample)
    except TypeError:
        raise ValueError(f"{sample!r} is not a sample's id.") from None
