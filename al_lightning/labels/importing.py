"""Taking a file of answers into a ledger: all of it or none, and only once."""

import gc
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.core.files import check_size, content_digest
from al_lightning.core.text import brief
from al_lightning.inputs.sheets.limits import MOST_BYTES
from al_lightning.labels import samples
from al_lightning.labels.answers import histories, votes_of
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.files import Known, LabelFile, Row, read_labels, spellings
from al_lightning.labels.matching import SAY_WHICH, Match, Matcher, Unreadable
from al_lightning.labels.news import Claim, News
from al_lightning.labels.schema import chunks
from al_lightning.labels.sheet_memory import SheetFile
from al_lightning.labels.votes import OWNER
from al_lightning.labels.whereabouts import follow_unkeyed

_PROBLEMS_SHOWN = 20


class Options(NamedTuple):
    """How to read a file.

    Attributes:
        by: its author, unless it names several; by default, the project's owner.
        new_classes: names that answers may use besides the ledger's classes.
        encoding: of a text file, if it is not to be detected.
        current_names: take each name for the sample that has it now, whatever it meant before.
    """

    by: str | None = None
    new_classes: Sequence[str] = ()
    encoding: str | None = None
    current_names: bool = False


def sheet_file(path: Path, ledger: Database) -> SheetFile:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.is_dir():
        return SheetFile(path, ledger.path, None)
    check_size(path, MOST_BYTES)
    return SheetFile(path, ledger.path, content_digest(path))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """It would walk over every row so far, again and again, for a third of a large import."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def import_answers(ledger: Database, catalog: Catalog, path: Path, options: Options) -> Changes:
    """Record the answers in `path`, or raise ValueError with its faulty rows and record nothing."""
    file = sheet_file(path, ledger)
    follow_unkeyed(ledger, catalog)
    with ledger.transaction() as db:
        classes = Classes.load(db)
    # Images may have to be decoded, so the file is read before other writers are shut out.
    reading = _Reading(path, ledger, classes)
    reading.new_classes += classes.add(options.new_classes)
    matcher = Matcher(ledger, catalog, file, options.current_names)
    known = Known(
        lambda text: reading.class_named(text) is not None, matcher.is_sample, matcher.own_columns
    )
    labels = read_labels(path, known, options.encoding)
    claims = reading.claims(labels, matcher)
    marks = catalog.marks(each.name for each in claims)
    changes = reading.changes
    changes.notes += labels.notes
    with ledger.transaction(write=True) as db:
        classes = Classes.load(db)
        changes.new_classes = classes.add(reading.new_classes)
        classes.save(db)
        author = (options.by or "").strip() or file.former_author(db)
        author = author or file.usual_author(db, (each.key for each in claims)) or OWNER
        _sign(claims, author, changes)
        if disagreements := News(db, file, author, labels.source, changes).record(claims, marks):
            raise _refusal(path, disagreements)
        changes.pending = samples.count(db, samples.PENDING)
    return changes


def _sign(claims: list[Claim], author: str, changes: Changes) -> None:
    """The file's author takes its unsigned rows, and all if they have only one name among them.

    In a colleague's own Label Studio, everybody is user 1.
    """
    names = {each.author for each in claims} - {OWNER}
    if author and len(names) > 1:
        changes.notes.append(f"The file names {len(names)} people, whose answers stay their own.")
    for number, claim in enumerate(claims if author else ()):
        if len(names) < 2 or not claim.author:
            claims[number] = claim._replace(author=author)


class _Reading:
    """Turns rows into claims, and gathers what is wrong with the others."""

    def __init__(self, path: Path, ledger: Database, classes: Classes) -> None:
        self.path, self.ledger, self.classes = path, ledger, classes
        self.changes, self.new_classes = Changes(), list[str]()
        self.class_named = cache(self._class_named)
        self._problems: list[str] = []
        self._faulty = 0

    def claims(self, file: LabelFile, matcher: Matcher) -> list[Claim]:
        claims, reused, shared = [], [], dict[str, str]()
        for chunk in chunks(self._answered(file.rows)):
            for row, match in zip(chunk, matcher(chunk), strict=True):
                label = self.class_named(row.choices[0]) if row.choices else None
                if isinstance(match, Unreadable):
                    self.changes.notes.append(
                        f"{row.sample or row.place!r} is left out, as it cannot be read."
                    )
                    continue
                if isinstance(match, ValueError) or len(row.choices) > (label is not None):
                    self._note_fault(row, match)
                    continue
                by, request = row.by, row.request
                claim = Claim(
                    match.key,
                    match.name,
                    label,
                    shared.setdefault(by, by),
                    row.time,
                    shared.setdefault(request, request),
                    row.decides,
                    row.validation,
                    row.place,
                )
                if match.predecessors:
                    reused.append((claim, match))
                else:
                    claims.append(claim)
        claims += self._unless_old(reused)
        if self._problems:
            hint = f"It was read as {file.encoding}; --encoding names another encoding."
            raise _refusal(self.path, self._problems, self._faulty, hint * bool(file.encoding))
        return claims

    def _answered(self, rows: Iterable[Row]) -> Iterable[Row]:
        for row in rows:
            if row.declares_class and row.choices and self.class_named(row.choices[0]) is None:
                self.new_classes += self.classes.add(spellings(row.choices[0].strip())[:1])
                self.class_named.cache_clear()
            self.changes.empty += row.outcome == "empty"
            if row.outcome in ("labeled", "skipped"):
                yield row

    def _class_named(self, text: str) -> str | None:
        # A column of numbers with a blank in it comes out of pandas as 4.0.
        forms = [*spellings(text.strip()), re.sub(r"^(-?\d+)\.0+$", r"\1", text.strip())]
        forms.append(text.strip().removesuffix("."))
        return next((each for each in forms if self.classes.find(each) is not None), None)

    def _note_fault(self, row: Row, match: Match | ValueError) -> None:
        self._faulty += 1
        if len(self._problems) >= _PROBLEMS_SHOWN:  # a hint for each misspelling would take long
            return
        fault = str(match)
        if len(row.choices) > 1:
            fault = f"{row.sample!r} has several classes, {brief(row.choices)}"
        elif row.choices and self.class_named(row.choices[0]) is None:
            hint = self.classes.unknown(row.choices[0].strip())
            fault = f"{hint} To add a class, import with --new-classes."
        self._problems.append(f"{row.place}: {fault}")

    def _unless_old(self, reused: list[tuple[Claim, Match]]) -> list[Claim]:
        """Of rows whose names have passed to other samples, those that are about the new ones.

        An old file shows itself by saying of each name what was said of the sample that had it.
        """
        classes, old, new = self.classes, list[Claim](), list[Claim]()
        with self.ledger.transaction() as db:
            answers = histories(db, {s.row for _, match in reused for s in match.predecessors})
            labels = {s.key: s.label for s in samples.having(db, "key", (c.key for c, _ in reused))}
        for claim, match in reused:
            label = claim.label and classes.current(classes.find(claim.label))
            said = [v.label for s in match.predecessors for v in votes_of(answers[s.row], classes)]
            if label is not None and label == labels.get(claim.key):
                self.changes.known += 1
            else:
                (old if label in said else new).append(claim)
        if new and (old or any(match.continued for _, match in reused)):
            self._problems.append(f"{_reused(old + new)}, and it could mean either. {SAY_WHICH}")
        elif old:
            self.changes.known += len(old)
            self.changes.notes.append(
                f"Left out as old answers: {_reused(old)}, and its labels are those of the earlier "
                f"ones. {SAY_WHICH}"
            )
        return new


def _reused(claims: list[Claim]) -> str:
    names: list[SampleId] = [each.name for each in claims]
    return f"the file's names {brief(names)} have passed from one sample to another"


def _refusal(path: Path, problems: list[str], count: int = 0, hint: str = "") -> ValueError:
    more = max(count, len(problems)) - _PROBLEMS_SHOWN
    lines = [*islice(problems, _PROBLEMS_SHOWN), f"and {more} more" * (more > 0), hint]
    return ValueError("\n  ".join([f"Nothing was imported from {path}:", *filter(None, lines)]))
