"""Adding answers to a ledger, which is the only way that a label comes, changes or goes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from sqlite3 import Connection
from typing import Any, NamedTuple

from al_lightning.core.catalog import SampleId
from al_lightning.labels import samples
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.schema import chunks, select_in
from al_lightning.labels.votes import OWNER, Kind, Outcome, Vote, outcome


class Answer(NamedTuple):
    sample: int
    """Its row in the table `samples`."""
    name: SampleId
    kind: Kind
    label: Any
    """As it is stored."""
    author: str = OWNER
    time: str = ""
    """When it was given; empty for now."""
    source: str = ""


def now(db: Connection) -> str:
    """Later than every answer on record, even if the clock has been set back."""
    time = datetime.now(UTC)
    if last := db.execute("SELECT recorded FROM answers ORDER BY id DESC LIMIT 1").fetchone():
        time = max(time, datetime.fromisoformat(last[0]) + timedelta(microseconds=1))
    return time.isoformat(timespec="microseconds")


def histories(db: Connection, rows: Iterable[int]) -> dict[int, list[Answer]]:
    """Each sample's answers, oldest first. A time in the future counts as that of its arrival."""
    query = (
        "SELECT sample, name, kind, label, author, time, source FROM answers "
        "WHERE sample IN ({}) ORDER BY sample, MIN(time, recorded), id"
    )
    found: dict[int, list[Answer]] = defaultdict(list)
    for each in select_in(db, query, rows):
        found[each[0]].append(Answer._make(each))
    return found


def votes_of(history: Iterable[Answer], classes: Classes) -> list[Vote]:
    return [Vote(a.kind, classes.current(a.label), a.author, a.source) for a in history]


def add_answers(
    db: Connection,
    answers: Sequence[Answer],
    source: str,
    changes: Changes,
    round_number: int | None = None,
) -> None:
    """Record them, bring their samples' labels up to date, and note in `changes` what that did."""
    if not answers:
        return
    time, latest = now(db), samples.latest_round(db)
    db.executemany(
        "INSERT INTO answers SELECT NULL, id, ?, ?, ?, ?, ?, ?, ?, COALESCE(?, request, ?), "
        "request FROM samples WHERE id = ?",
        (
            (*each[1:5], each.time or time, time, source, round_number, latest, each.sample)
            for each in answers
        ),
    )
    new: dict[int, list[Answer]] = defaultdict(list)
    for each in answers:
        new[each.sample].append(each)
    recount(db, new, changes, new)


def recount(
    db: Connection,
    rows: Iterable[int],
    changes: Changes,
    new: dict[int, list[Answer]] | None = None,
) -> None:
    """Apply the rules to these samples, of which some may have `new` answers."""
    classes = Classes.load(db)
    for chunk in chunks(rows):
        answered, updates = histories(db, chunk), []
        query = "SELECT id, name, state, label FROM samples WHERE id IN ({})"
        for row, name, *before in select_in(db, query, chunk):
            after = outcome(votes_of(answered[row], classes), classes.is_retired)
            if [*after] != before:
                updates.append((*after, row))
            said = votes_of((a for a in new[row] if a.kind != "retraction"), classes) if new else []
            changes.note(name, Outcome(*before), after, said, classes)
        db.executemany("UPDATE samples SET state = ?, label = ? WHERE id = ?", updates)
