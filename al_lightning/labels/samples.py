"""The samples on record: those that have been requested or answered, each under its key."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from al_lightning.core.catalog import SampleId, Sighting
from al_lightning.labels.schema import select_in
from al_lightning.labels.votes import State

PENDING = "state != 'labeled' AND state = 'open' AND request IS NOT NULL AND NOT missing"
"""Requested, and not answered yet. The first term lets SQLite use an index."""
AWAITED = f"state != 'labeled' AND (state = 'disputed' AND NOT missing OR {PENDING})"
"""To get a label without being requested again."""
TAKEN = "(state != 'open' OR request IS NOT NULL)"
"""Never to be requested again."""


class Sample(NamedTuple):
    """A row of the table `samples`. Its state and label follow from its answers."""

    row: int
    key: str
    first_key: str | None
    """The key that it came with, if it has since been found under another."""
    mark: str | None
    name: SampleId
    """Its id when it was last seen."""
    missing: bool
    validation: bool
    round: int
    """The number of the request that asked for it, or of the latest one when it came unasked."""
    request: int | None
    state: State
    label: Any

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.name, self.key, self.mark)

    @property
    def in_use(self) -> bool:
        """Whether it has a label, and is in the pool."""
        return self.state == "labeled" and not self.missing

    @property
    def checksum(self) -> int:
        """Of its label, if it has one in use. Sums of these tell whether any label has changed."""
        return zlib.crc32(repr((self.row, self.label)).encode()) if self.in_use else 0


def where(db: Connection, condition: str = "1", *parameters: Any) -> Iterator[Sample]:
    """In the order in which they came on record."""
    query = f"SELECT * FROM samples WHERE {condition} ORDER BY id"
    return map(Sample._make, db.execute(query, parameters))


def having(db: Connection, column: str, values: Iterable[Any]) -> Iterator[Sample]:
    query = f"SELECT * FROM samples WHERE {column} IS NOT NULL AND {column} IN ({{}})"
    return map(Sample._make, select_in(db, query, values))


def count(db: Connection, condition: str) -> int:
    return db.execute(f"SELECT COUNT(*) FROM samples WHERE {condition}").fetchone()[0]


def taken_keys(db: Connection, keys: Iterable[str]) -> set[str]:
    query = f"SELECT key FROM samples WHERE {TAKEN} AND key IN ({{}})"
    return {key for (key,) in select_in(db, query, keys)}


def ever_named(db: Connection, names: Iterable[SampleId]) -> dict[SampleId, list[Sample]]:
    """The samples that have been on record under each name."""
    query = "SELECT n.name, s.* FROM names n JOIN samples s ON s.id = sample WHERE n.name IN ({})"
    found: dict[SampleId, list[Sample]] = {}
    for name, *sample in select_in(db, query, set(names)):
        found.setdefault(name, []).append(Sample._make(sample))
    return found


def latest_round(db: Connection) -> int:
    return db.execute("SELECT COALESCE(MAX(number), 0) FROM requests").fetchone()[0]


def enrol(db: Connection, seen: Sequence[Sighting], round_number: int | None = None) -> list[int]:
    """The row of each sample, which is put on record if it is new."""
    number = latest_round(db) if round_number is None else round_number
    db.executemany(
        "INSERT OR IGNORE INTO samples (name, key, mark, round) VALUES (?, ?, ?, ?)",
        ((*each, number) for each in seen),
    )
    query = "SELECT key, id FROM samples WHERE key IN ({})"
    rows = dict(select_in(db, query, dict.fromkeys(each.key for each in seen)))
    names = dict.fromkeys((each.id, rows[each.key]) for each in seen)
    db.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", names)
    return [rows[each.key] for each in seen]


def hold_out(db: Connection, rows: Iterable[int]) -> None:
    """Make these validation samples, unless they have been answered, and so perhaps trained on."""
    db.executemany(
        "UPDATE samples SET validation = 1 WHERE id = ? AND state = 'open'", ((r,) for r in rows)
    )
