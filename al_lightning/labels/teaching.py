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
from al_lightning.labels.requests import asked_in, was_asked_as
from al_lightning.labels.samples import Sample
from al_lightning.labels.sheet_memory import GIVEN, Sheet
from al_lightning.labels.votes import OWNER, Kind
from al_lightning.labels.whereabouts import follow_unkeyed


def samples_meant(
    ledger: Database,
    catalog: Catalog,
    ids: Collection[SampleId],
    handed_out: Mapping[SampleId, Sighting] | None = None,
) -> dict[SampleId, Sighting]:
    """The sample that has each id, or else the one that last had it.

    Args:
        handed_out: for answers to requests, what the caller has lately told of some ids. The
            others may then be those of an earlier request, from before the pool changed.
    """
    follow_unkeyed(ledger, catalog)
    found = {each.id: each for each in catalog.sightings([*ids])}
    settled = {name: seen for name, seen in (handed_out or {}).items() if name in ids}
    with ledger.transaction() as db:
        pending: dict[SampleId, list[Sample]] = {}
        for name, earlier in samples.ever_named(db, ids).items():
            others = [s for s in earlier if name not in found or s.key != found[name].key]
            if name in settled or not others:
                continue
            if handed_out is not None and (asked := [s for s in others if _awaits(db, s, name)]):
                pending[name] = asked
            elif name not in found:
                settled[name] = _only(name, others)
        if pending and _are_as_requested(db, ids, found, pending):
            settled |= {name: _only(name, asked) for name, asked in pending.items()}
    found |= settled
    if unknown := [each for each in ids if each not in found]:
        raise ValueError(f"The pool has no readable sample with the id {brief(unknown)}.")
    return found


def _awaits(db: Connection, sample: Sample, name: SampleId) -> bool:
    return sample.state == "open" and was_asked_as(db, sample, name)


def _only(name: SampleId, possible: list[Sample]) -> Sighting:
    if len(possible) > 1:
        raise ValueError(f"{name!r} has named {len(possible)} different samples.")
    return possible[0].sighting._replace(id=name)


def _are_as_requested(
    db: Connection,
    ids: Collection[SampleId],
    present: Mapping[SampleId, Sighting],
    pending: Mapping[SampleId, list[Sample]],
) -> bool:
    """Whether the ids are those of the requests for these samples, and not today's."""
    numbers = {each.round for asked in pending.values() for each in asked}
    then = {name for number in numbers for name in asked_in(db, number)}.issuperset(ids)
    keys = {each.key for each in present.values()}
    now = len(present) == len(ids) and samples.taken_keys(db, keys) == keys
    if then == now and present.keys() & pending.keys():
        raise ValueError(
            f"Nothing was recorded. The ids {brief([*pending])} meant other samples when they were "
            "requested than they do now. Call pending() or labels() first, and use the ids that "
            "those give."
        )
    return then or not now


def teach(
    db: Connection,
    labels: Mapping[Sighting, Any],
    source: str,
    by: str | None = None,
    decides: bool = False,
    round_number: int | None = None,
    validation: Collection[SampleId] = (),
) -> Changes:
    """Record class names, class numbers, arrays or `SKIP`. A faulty one stops all of them."""
    classes, changes, author = Classes.load(db), Changes(), (by or OWNER).strip()
    answers: dict[int, Answer] = {}
    rows = samples.enrol(db, [*labels], round_number)
    samples.hold_out(db, (row for row, s in zip(rows, labels, strict=True) if s.id in validation))
    for row, (sample, label) in zip(rows, labels.items(), strict=True):
        skips = isinstance(label, str) and label.strip().lower() == SKIP
        kind: Kind = "decision" if decides else "skip" if skips else "label"
        try:
            stored = None if skips else classes.stored(label)
            if classes.is_retired(classes.current(stored)):
                raise ValueError(f"the class {label!r} is retired")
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
    db: Connection,
    given: Mapping[Sighting, Any],
    validation: Collection[SampleId],
    number: int,
    place: str = GIVEN,
) -> Changes:
    """Record how these labels differ from last time. They are in their stored form.

    One that a script no longer gives is taken back. One that a table has lost is not.
    """
    sheet, changes, classes = Sheet(db, place), Changes(), Classes.load(db)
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
    absent = last_time.keys() - copies if place == GIVEN else ()
    dropped = [each for each in samples.having(db, "id", absent) if not each.missing]
    sheet.forget((each.row for each in dropped), OWNER)
    answers += (Answer(each.row, each.name, "retraction", None) for each in dropped)
    add_answers(db, answers, "given" if place == GIVEN else place, changes, number)
    return changes
