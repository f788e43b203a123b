"""The ledger's tables, and how values are stored in them. docs/ledger.md describes the format."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from sqlite3 import Connection
from typing import Any, TypeVar

T = TypeVar("T")

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"ALLG")

# Names and labels have no declared type, so SQLite keeps 7 and "007" apart.
_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE classes (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, former_names TEXT, merged_into INTEGER,
    retired INTEGER
);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, first_key TEXT, mark TEXT, name NOT NULL,
    missing INTEGER DEFAULT 0, validation INTEGER DEFAULT 0, round INTEGER, request INTEGER,
    state TEXT DEFAULT 'open', label
);
CREATE INDEX unlabeled_samples ON samples (id) WHERE state != 'labeled';
CREATE INDEX validation_samples ON samples (id) WHERE validation;
CREATE INDEX rekeyed_samples ON samples (first_key) WHERE first_key IS NOT NULL;
CREATE TABLE names (name, sample INTEGER, PRIMARY KEY (name, sample)) WITHOUT ROWID;
CREATE TABLE requests (number INTEGER PRIMARY KEY, id TEXT NOT NULL, cycle INTEGER, time TEXT);
CREATE TABLE requested (request INTEGER, sample INTEGER, name, validation INTEGER);
CREATE INDEX requested_by_request ON requested (request);
CREATE INDEX requested_by_sample ON requested (sample);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, sample INTEGER NOT NULL, name, kind TEXT NOT NULL, label,
    author TEXT NOT NULL, time TEXT NOT NULL, recorded TEXT NOT NULL, source TEXT, round INTEGER,
    request INTEGER
);
CREATE INDEX answers_by_sample ON answers (sample);
CREATE TABLE sheets (
    id INTEGER PRIMARY KEY, place TEXT UNIQUE, path TEXT, author TEXT, digest TEXT,
    modified INTEGER
);
CREATE TABLE sheet_rows (
    sheet INTEGER, sample INTEGER, author TEXT, said, PRIMARY KEY (sheet, sample, author)
) WITHOUT ROWID;
CREATE TABLE models (labels INTEGER PRIMARY KEY, predictions TEXT);
CREATE TABLE rejected (round INTEGER, samples TEXT, reply TEXT, time TEXT)
"""


class LedgerError(ValueError):
    """The ledger cannot be read or written, or belongs to something else."""


def create_tables(db: Connection) -> None:
    for statement in _TABLES.split(";"):  # `executescript` would commit half way
        db.execute(statement)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def chunks(items: Iterable[T], size: int = 5000) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def select_in(db: Connection, query: str, values: Iterable[Any], *before: Any) -> Iterator[Any]:
    """The rows of a query that has `IN ({})` for these values, after its other parameters."""
    for chunk in chunks(values):
        yield from db.execute(query.format(",".join("?" * len(chunk))), (*before, *chunk))


def read_settings(db: Connection) -> dict[str, Any]:
    return {name: json.loads(text) for name, text in db.execute("SELECT * FROM settings")}


def write_settings(db: Connection, **settings: Any) -> None:
    rows = [(name, as_json(value)) for name, value in settings.items()]
    db.executemany("REPLACE INTO settings VALUES (?, ?)", rows)


def as_json(value: Any) -> str:
    return json.dumps(value, default=lambda odd: getattr(odd, "tolist", odd.__repr__)())


def pack(label: Any) -> Any:
    if label is None or isinstance(label, int | str):
        return label
    import numpy as np  # only for array labels: reading classes should not wait for it

    array = np.asarray(label)
    if array.ndim == 0 and array.dtype.kind in "iuU":
        return array.item()
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def unpack(label: Any) -> Any:
    if not isinstance(label, bytes):
        return label
    import numpy as np

    return np.load(io.BytesIO(label))
