"""Requests on record: which samples were asked for, and under which names."""

import secrets
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from al_lightning.core.catalog import SampleId
from al_lightning.labels import samples
from al_lightning.labels.samples import Sample


class Request(NamedTuple):
    samples: list[SampleId]
    """Their ids at the time."""
    validation: list[SampleId]
    """Those of the samples that were drawn at random, to measure with and not to train on."""
    number: int
    """From 0. People see it counted from 1."""
    id: str = ""
    """Unique among all projects. The request's sheet, page and tasks carry it."""
    cycle: int | None = None
    """The cycle that it is for, if `Acquisition` made it."""


class Item(NamedTuple):
    """A sample of a request, as people are shown it."""

    sample: SampleId
    """The id that it was requested under."""
    now: SampleId
    """The id that it has now."""
    key: str
    suggestion: str | None = None
    confidence: float | None = None


def add_request(db: Connection, request: Request, rows: Sequence[int], time: str) -> Request:
    """Put it on record with an id of its own. `rows` are those of its samples."""
    number, validation = request.number, set(request.validation)
    request = request._replace(id=f"r{number + 1}-{secrets.token_hex(5)}")
    db.execute("INSERT INTO requests VALUES (?, ?, ?, ?)", (*request[2:], time))
    asked = [
        (number, row, name, name in validation)
        for row, name in zip(rows, request.samples, strict=True)
    ]
    db.executemany("INSERT INTO requested VALUES (?, ?, ?, ?)", asked)
    db.executemany(
        "UPDATE samples SET request = ?1, round = ?1, name = ?3, validation = validation OR ?4 "
        "WHERE id = ?2 AND request IS NULL",
        asked,
    )
    return request


def read_requests(db: Connection, condition: str = "1", *parameters: object) -> list[Request]:
    query = f"SELECT number, id, cycle FROM requests WHERE {condition} ORDER BY number"
    requests = []
    for number, *rest in db.execute(query, parameters).fetchall():
        asked = db.execute(
            "SELECT name, validation FROM requested WHERE request = ? ORDER BY rowid", (number,)
        ).fetchall()
        validation = [name for name, at_random in asked if at_random]
        requests.append(Request([name for name, _ in asked], validation, number, *rest))
    return requests


def next_number(db: Connection) -> int:
    return db.execute("SELECT COALESCE(MAX(number) + 1, 0) FROM requests").fetchone()[0]


def latest_request(db: Connection) -> Request | None:
    return next(iter(read_requests(db, "number = ?", samples.latest_round(db))), None)


def asked_in(db: Connection, number: int) -> dict[SampleId, Sample]:
    """The samples of a request, by the ids that they had in it."""
    query = (
        "SELECT r.name, s.* FROM requested r JOIN samples s ON s.id = sample "
        "WHERE r.request = ? ORDER BY r.rowid"
    )
    return {name: Sample._make(sample) for name, *sample in db.execute(query, (number,))}


def present_in(db: Connection, number: int) -> list[SampleId]:
    """The ids that the samples of a request have now, without those that are gone."""
    return [each.name for each in asked_in(db, number).values() if not each.missing]


def was_asked_as(db: Connection, sample: Sample, name: SampleId) -> bool:
    query = "SELECT 1 FROM requested WHERE sample = ? AND name = ?"
    return bool(db.execute(query, (sample.row, name)).fetchone())
