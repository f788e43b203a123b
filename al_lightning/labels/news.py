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
from al_lightning.labels.sheet_memory import SKIPPED, Memory, Sheet, SheetFile
from al_lightning.labels.votes import LABEL_STUDIO, OWNER, Kind

_EDITS, _AT = "edits", "\t"
"""Changes by hand to rows that have a time are remembered under that, in a sheet of their own."""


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
        self.db, self.file, self.source, self.changes = db, file, source, changes
        self.classes = Classes.load(db)
        self.all_old = file.was_taken_by_format_1(db)
        self.renamed = author != OWNER and file.former_author(db) == OWNER
        """Whether this very file was taken for the owner's before, for want of a name."""
        self.sheet, self.edits = file.sheet(db, author, source), Sheet(db, _EDITS)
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
        return sorted(kept, key=attrgetter("time"))

    def _record(self, claims: list[Claim], marks: Mapping[SampleId, str]) -> None:
        db = self.db
        rows = samples.enrol(db, [Sighting(c.name, c.key, marks.get(c.name)) for c in claims])
        samples.hold_out(db, (row for row, c in zip(rows, claims, strict=True) if c.validation))
        distinct, timed = (
            dict.fromkeys(rows),
            {r for r, c in zip(rows, claims, strict=True) if c.time},
        )
        in_file, in_edits = Memory(self.sheet, distinct), Memory(self.edits, timed)
        requests = {
            each: Memory(Sheet(db, f"request {each}"), distinct)
            for each in {claim.request for claim in claims} - {""}
        }
        history, answers, old = histories(db, timed), list[Answer](), list[Answer]()
        for row, claim in zip(rows, claims, strict=True):
            label = self._id(claim)
            kind: Kind = "decision" if claim.decides else "skip" if label is None else "label"
            answer = Answer(row, claim.name, kind, label, claim.author, claim.time)
            person, said = loosen(claim.author), SKIPPED if label is None else label
            in_request = requests.get(claim.request)
            if claim.author and self._was_the_owners(in_file.of(row), history.get(row, [])):
                answers.append(Answer(row, claim.name, "retraction", None))
                in_file.take_back(row, OWNER)
            if self.all_old:
                is_news = False
            elif not claim.time:
                is_news = not self._repeats(in_file, in_request, row, person, said)
            elif not (given := _given_then(history[row], answer)):
                is_news = True
            elif is_news := self._is_edited(in_file, in_edits, answer, given):
                answer = answer._replace(time="")  # that time was of the label that it had
            (answers if is_news else old).append(answer)
            in_file.note(row, person, said)
            if is_news and in_request:
                in_request.note(row, person, said)
        for memory in (in_file, in_edits, *requests.values()):
            memory.save()
        add_answers(db, answers, self.source, self.changes)
        retired = (a for a in answers if self.classes.is_retired(self.classes.current(a.label)))
        self._retired += (each.name for each in retired)
        self._note_old(old)

    def _note_old(self, old: list[Answer]) -> None:
        self.changes.known += len(old)
        untimed = {each.sample: each for each in old if not each.time}
        self._overtaken += (
            untimed[each.row].name
            for each in samples.having(self.db, "id", untimed)
            if not self._same(each.label, untimed[each.row].label)
        )

    def _repeats(
        self, in_file: Memory, in_request: Memory | None, row: int, person: str, said: Any
    ) -> bool:
        """Leaving out --by must not turn what a person said into the owner's correction."""
        memories = [(in_file.of(row), True)]
        if in_request:
            memories.append((in_request.of(row), not self.file.is_own_request))
        for last, may_be_anothers in memories:
            anyones = [label for who, label in last.items() if not who.startswith(_AT)]
            before = (
                [last[person]] if person in last else anyones * (may_be_anothers and not person)
            )
            if any(self._same(each, said) for each in before):
                return True
        return False

    def _is_edited(
        self, in_file: Memory, in_edits: Memory, answer: Answer, given: list[Answer]
    ) -> bool:
        """Whether a row whose time is on record has been changed by hand since it was last seen."""
        row, slot = answer.sample, f"{_AT}{answer.time} {loosen(answer.author)}"
        said = SKIPPED if answer.label is None else answer.label
        if slot in in_file.of(row):
            edited = not self._same(in_file.of(row)[slot], said)
        elif any(self._same(each.label, answer.label) for each in given):
            return False
        else:  # a copy under another name may have brought this change already
            edited = not self._same(in_edits.of(row).get(slot), said)
        in_file.note(row, slot, said)
        if edited:
            in_edits.note(row, slot, said)
        return edited

    def _was_the_owners(self, in_file: dict[str, Any], history: list[Answer]) -> bool:
        """Whether an answer from this source is on record with no name, as format 1 kept all."""
        if self.source != LABEL_STUDIO:
            return self.renamed and OWNER in in_file
        unnamed = [each for each in history if (each.author, each.source) == (OWNER, self.source)]
        return bool(unnamed) and unnamed[-1].kind != "retraction"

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
