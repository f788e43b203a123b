"""Telling the rows of a sheet that are news from those that it has said before."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import attrgetter
from sqlite3 import Connection
from typing import Any, NamedTuple

from al_lightning.core.catalog import SampleId, Sighting
from al_lightning.core.text import brief, loosen
from al_lightning.labels import samples
from al_lightning.labels.answers import Answer, add_answers, histories
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.sheet_memory import SKIPPED, Sheet, SheetFile
from al_lightning.labels.votes import OWNER, Kind


class Claim(NamedTuple):
    """A row whose sample and class are known."""

    key: str
    name: SampleId
    label: str | None
    """A class name, or None for a skip."""
    author: str
    time: str
    request: str
    decides: bool
    validation: bool
    place: str


class News:
    """Records a file's claims, a few thousand samples at a time so that memory stays small."""

    def __init__(
        self, db: Connection, file: SheetFile, author: str, source: str, changes: Changes
    ) -> None:
        self.db, self.source, self.changes = db, source, changes
        self.classes = Classes.load(db)
        self.all_old = file.was_taken_by_format_1(db)
        self.sheet = Sheet.of_file(db, file, author, source)
        self._ids: dict[str | None, int | None] = {None: None}
        self._disagreements: list[str] = []
        self._overtaken: list[SampleId] = []
        self._retired: list[SampleId] = []

    def record(self, claims: list[Claim], marks: Mapping[SampleId, str]) -> list[str]:
        """Returns where one person's rows disagree, in which case nothing must be committed."""
        claims.sort(key=attrgetter("key"))
        by_sample = ([*group] for _, group in groupby(claims, attrgetter("key")))
        for groups in _batches(by_sample):
            self._record([each for group in groups for each in self._distinct(group)], marks)
        if self._overtaken:
            self.changes.notes.append(
                f"What this sheet says of {brief(self._overtaken)} is not news, and other answers "
                "stand over it. To insist, give it in a new file with only sample_id and label."
            )
        if self._retired:
            self.changes.notes.append(
                f"The labels of {brief(self._retired)} are of retired classes, so are not used."
            )
        return self._disagreements

    def _distinct(self, claims: list[Claim]) -> list[Claim]:
        """Of one sample's claims, one for each person and time. A label outranks a skip."""
        if len(claims) == 1:
            return claims
        alike: dict[tuple[str, str], list[Claim]] = {}
        for claim in claims:
            alike.setdefault((loosen(claim.author), claim.time), []).append(claim)
        kept = []
        for group in alike.values():
            labeled = {self.classes.current(self._id(c)): c for c in reversed(group) if c.label}
            if len(labeled) > 1:
                rows = [*reversed(labeled.values())]
                names = " and its copy ".join(dict.fromkeys(repr(each.name) for each in rows))
                said = ", ".join(f"{each.place} says {each.label!r}" for each in rows)
                self._disagreements.append(f"the answers for {names} disagree: {said}")
            kept.append(next(iter(labeled.values()), group[0]))
        return kept

    def _record(self, claims: list[Claim], marks: Mapping[SampleId, str]) -> None:
        db = self.db
        rows = samples.enrol(db, [Sighting(c.name, c.key, marks.get(c.name)) for c in claims])
        samples.hold_out(db, (row for row, c in zip(rows, claims, strict=True) if c.validation))
        sheets = {each: Sheet(db, f"request {each}") for each in {c.request for c in claims} - {""}}
        sheets[""] = self.sheet
        distinct = dict.fromkeys(rows)
        last_said = {request: sheet.recall(distinct) for request, sheet in sheets.items()}
        to_remember: dict[str, list[tuple[int, str, Any]]] = {request: [] for request in sheets}
        timed = dict.fromkeys(row for row, c in zip(rows, claims, strict=True) if c.time)
        history, answers, old = histories(db, timed), [], []
        for row, claim in zip(rows, claims, strict=True):
            label, person = self._id(claim), claim.author and loosen(claim.author)
            kind: Kind = "decision" if claim.decides else "skip" if label is None else "label"
            answer = Answer(row, claim.name, kind, label, claim.author, claim.time)
            said, in_file = SKIPPED if label is None else label, last_said[""].get(row, {})
            if claim.time:
                at_that_time = _given_then(history[row], answer)
                if not at_that_time and not self.all_old:
                    answers.append(answer)
                    continue
                unedited = any(self._same(each.label, label) for each in at_that_time)
                if unedited and self._same(in_file.get(person, said), said):
                    old.append(answer)
                    continue
                # The label was changed by hand beside a time that no longer holds.
            in_request = last_said[claim.request].get(row, {})
            to_remember[""].append((row, person, said))
            if self.all_old or any(self._repeats(m, person, said) for m in (in_file, in_request)):
                old.append(answer)
                continue
            answers.append(answer._replace(time=""))
            if claim.request:
                to_remember[claim.request].append((row, person, said))
        for request, sheet in sheets.items():
            sheet.remember(to_remember[request])
        add_answers(db, answers, self.source, self.changes)
        self._retired += (
            each.name
            for each in answers
            if self.classes.is_retired(self.classes.current(each.label))
        )
        self._note_old(old)

    def _note_old(self, old: list[Answer]) -> None:
        self.changes.known += len(old)
        untimed = {each.sample: each for each in old if not each.time}
        self._overtaken += (
            untimed[each.row].name
            for each in samples.having(self.db, "id", untimed)
            if not self._same(each.label, untimed[each.row].label)
        )

    def _repeats(self, last_said: dict[str, Any], person: str, said: Any) -> bool:
        if person in last_said:
            return self._same(last_said[person], said)
        # Leaving out --by must not turn what a person said into the owner's correction.
        return person == OWNER and any(self._same(each, said) for each in last_said.values())

    def _same(self, label: Any, other: Any) -> bool:
        return self.classes.current(label) == self.classes.current(other)

    def _id(self, claim: Claim) -> int | None:
        if claim.label not in self._ids:
            self._ids[claim.label] = self.classes.find(str(claim.label))
        return self._ids[claim.label]


def _given_then(history: list[Answer], answer: Answer) -> list[Answer]:
    """An export has the times of everybody's answers, but not their names."""
    return [
        each
        for each in history
        if each.time == answer.time
        and (answer.author == OWNER or loosen(answer.author) == loosen(each.author))
        and (each.kind == "decision" or answer.kind != "decision")
    ]


def _batches(groups: Iterator[list[Claim]], size: int = 5000) -> Iterator[list[list[Claim]]]:
    batch: list[list[Claim]] = []
    claims = 0
    for group in groups:
        batch.append(group)
        if (claims := claims + len(group)) >= size:
            yield batch
            batch, claims = [], 0
    yield batch
