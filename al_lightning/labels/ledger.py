"""The SQLite file that holds a run's labels. Rows are only ever added."""

import io
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"ALLG")

# `sample` and `label` have no declared type, so SQLite keeps 7 and "007" apart.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS requests (cycle INTEGER PRIMARY KEY, samples TEXT NOT NULL, time TEXT);
CREATE TABLE IF NOT EXISTS labels (sample NOT NULL, label, cycle INTEGER, source TEXT, time TEXT);
CREATE TABLE IF NOT EXISTS rejected (cycle INTEGER, samples TEXT, reply TEXT, time TEXT);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class LedgerError(ValueError):
    """The ledger cannot be read or written, or belongs to something else."""


class Entry(NamedTuple):
    """One answer. A later entry for the same sample corrects an earlier one."""

    sample: int | str
    label: Any
    cycle: int
    source: str
    time: str


class Ledger:
    """A run's requests and labels. Each write is one transaction, on disk when it returns."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(path).absolute()
        if create:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        elif not self.path.is_file():
            raise LedgerError(f"There is no ledger at {self.path}.")
        with self._transaction() as db:
            if create and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                db.executescript(_SCHEMA)
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise LedgerError(f"{self.path} is not an al_lightning ledger.")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise LedgerError(f"{self.path} has format {version}; upgrade al_lightning.")

    def labels(self) -> dict[int | str, Any]:
        """Each sample's current label: a class name or number, or an array."""
        return {entry.sample: entry.label for entry in self.entries()}

    def entries(self) -> list[Entry]:
        """Every answer and correction, oldest first."""
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM labels ORDER BY rowid").fetchall()
        return [Entry(sample, _unpack(label), *rest) for sample, label, *rest in rows]

    def record(self, labels: Mapping[Any, Any], cycle: int, source: str) -> None:
        """Add labels, or correct earlier ones: all of them or none."""
        time = _now()
        rows = [(sample, _pack(label), cycle, source, time) for sample, label in labels.items()]
        with self._transaction() as db:
            db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?, ?)", rows)

    def requests(self) -> dict[int, list[Any]]:
        """The samples picked for each cycle so far."""
        with self._transaction() as db:
            rows = db.execute("SELECT cycle, samples FROM requests ORDER BY cycle").fetchall()
        return {cycle: json.loads(samples) for cycle, samples in rows}

    def record_request(self, samples: Sequence[int | str], cycle: int) -> None:
        with self._transaction() as db:
            db.execute("INSERT INTO requests VALUES (?, ?, ?)", (cycle, _json(samples), _now()))

    def rejected(self) -> list[tuple[list[Any], Any]]:
        """The (samples, reply) of each oracle reply that could not be used in full."""
        with self._transaction() as db:
            rows = db.execute("SELECT samples, reply FROM rejected ORDER BY rowid").fetchall()
        return [(json.loads(samples), json.loads(reply)) for samples, reply in rows]

    def record_rejected(self, samples: Sequence[int | str], reply: Any, cycle: int) -> None:
        row = (cycle, _json(samples), _json(reply), _now())
        with self._transaction() as db:
            db.execute("INSERT INTO rejected VALUES (?, ?, ?, ?)", row)

    def settings(self) -> dict[str, Any]:
        with self._transaction() as db:
            return {name: json.loads(text) for name, text in db.execute("SELECT * FROM settings")}

    def update_settings(self, **settings: Any) -> None:
        rows = [(name, _json(value)) for name, value in settings.items()]
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # A connection for each use, since loader workers fork and must not inherit an open one.
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise LedgerError(f"Cannot use the ledger {self.path}: {error}.") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda odd: getattr(odd, "tolist", odd.__repr__)())


def _pack(label: Any) -> Any:
    if label is None or isinstance(label, int | str):
        return label
    import numpy as np  # only for array labels: reading classes should not wait for it

    array = np.asarray(label)
    if array.ndim == 0 and array.dtype.kind in "iuU":
        return array.item()
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def _unpack(label: Any) -> Any:
    if not isinstance(label, bytes):
        return label
    import numpy as np

    return np.load(io.BytesIO(label))
