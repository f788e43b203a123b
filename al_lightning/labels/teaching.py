"""Labels that come from Python, by id: from a call, an oracle, or a datamodule's `labeled=`."""

from collections import Counter
from collections.abc import Collection, Mapping
from sqlite3 import Connection
from typing import Any

from al_lightning.core.catalog import Catalog, SampleId, Sighting
from al_lightning.core.text import brief
from al_lightning.labels import samples
from al_lightning.labels.answers import Answer, add_answers
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.files import SKIP
from al_lightning.labels.requests import was_asked_as
from al_lightning.labels.sheet_memory import GIVEN, Sheet
from al_lightning.labels.votes import OWNER, Kind
from al_lightning.labels.whereabouts import follow_unkeyed


def samples_meant(
    ledger: Database, catalog: Catalog, ids: Collection[SampleId], as_requested: bool = False
) -> dict[SampleId, Sighting]:
    """The sample that has each id, or else the one that last had it.

    With `as_requested`, a sample that was requested under the id and is still pending comes first.
    """
    follow_unkeyed(ledger, catalog)
    found = {each.id: each for each in catalog.sightings([*ids])}
    with ledger.transaction() as db:
        for name, earlier in samples.ever_named(db, ids).items():
            if name in found and all(each.key == found[name].key for each in earlier):
                continue
            pending = [s for s in earlier if s.state == "open" and was_asked_as(db, s, name)]
            possible = (pending if as_requested else []) or ([] if name in found else earlier)
            if len(possible) > 1:
                raise ValueError(f"{name!r} has named {len(possible)} different samples.")
            if possible:
                found[name] = Sighting(name, possible[0].key, possible[0].mark)
    if unknown := [each for each in ids if each not in found]:
        raise ValueError(f"The pool has no readable sample with the id {brief(unknown)}.")
    return found


def teach(
    db: Connection,
    labels: Mapping[Sighting, Any],
    source: str,
    by: str | None = None,
    decides: bool = False,
    round_number: int | None = None,
) -> Changes:
    """Record class names, class numbers, arrays or `SKIP`. A faulty one stops all of them."""
    classes, changes, author = Classes.load(db), Changes(), (by or OWNER).strip()
    answers: dict[int, Answer] = {}
    rows = samples.enrol(db, [*labels], round_number)
    for row, (sample, label) in zip(rows, labels.items(), strict=True):
        skips = isinstance(label, str) and label.strip().lower() == SKIP
        kind: Kind = "decision" if decides else "skip" if skips else "label"
        try:
            stored = None if skips else classes.stored(label)
        except ValueError as error:
            raise ValueError(f"Nothing was recorded. Sample {sample.id!r}: {error}") from None
        copy = answers.setdefault(row, Answer(row, sample.id, kind, stored, author))
        if classes.current(copy.label) != classes.current(stored):
            raise ValueError(
                f"Nothing was recorded. {copy.name!r} and {sample.id!r} are copies of one sample, "
                "and their labels disagree."
            )
    add_answers(db, [*answers.values()], source, changes, round_number)
    changes.pending = samples.count(db, samples.PENDING)
    return changes


def take_given(
    db: Connection, given: Mapping[Sighting, Any], validation: Collection[SampleId], number: int
) -> Changes:
    """Record how a script's `labeled=` differs from last time. Its labels are as stored."""
    sheet, changes, classes = Sheet(db, GIVEN), Changes(), Classes.load(db)
    last_time = {row: said[OWNER] for row, said in sheet.recall().items()}
    copies: dict[int, list[Answer]] = {}
    for row, seen in zip(samples.enrol(db, [*given], number), given, strict=True):
        copies.setdefault(row, []).append(Answer(row, seen.id, "label", given[seen]))
    samples.hold_out(db, (row for row, each in copies.items() if each[0].name in validation))
    answers = []
    for sample in samples.having(db, "id", copies):
        said = copies[sample.row]
        if len(counts := Counter(each.label for each in said)) > 1:
            names = brief([each.name for each in said])
            changes.notes.append(f"{names} are copies, and take the commonest of their labels.")
        answer = said[0]._replace(label=counts.most_common(1)[0][0])
        if sample.row not in last_time or last_time[sample.row] != answer.label:
            sheet.remember([(sample.row, OWNER, answer.label)])
            if (sample.state, sample.label) != ("labeled", classes.current(answer.label)):
                answers.append(answer)
    dropped = [s for s in samples.having(db, "id", last_time.keys() - copies) if not s.missing]
    sheet.forget(each.row for each in dropped)
    query = "SELECT source FROM answers WHERE sample = ? AND author = ? ORDER BY id DESC"
    answers += (
        Answer(each.row, each.name, "retraction", None)
        for each in dropped
        if db.execute(query, (each.row, OWNER)).fetchone() == ("given",)
    )
    add_answers(db, answers, "given", changes, number)
    return changes
