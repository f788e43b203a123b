"""The SQLite file that holds a run's labels. No label in it is ever changed or removed."""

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
CREATE TABLE IF NOT EXISTS requests (
    cycle INTEGER PRIMARY KEY, samples TEXT NOT NULL, validation TEXT, contents TEXT, time TEXT
);
CREATE TABLE IF NOT EXISTS labels (
    sample NOT NULL, label, cycle INTEGER, source TEXT, time TEXT, content TEXT
);
CREATE TABLE IF NOT EXISTS skips (key PRIMARY KEY, time TEXT);
CREATE TABLE IF NOT EXISTS seen (source TEXT, key, label TEXT, PRIMARY KEY (source, key));
CREATE TABLE IF NOT EXISTS models (labels INTEGER PRIMARY KEY, predictions TEXT);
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
    content: str | None = None
    """A digest of the image file, in a project of the command line."""

    @property
    def key(self) -> int | str:
        return self.content or self.sample


class Request(NamedTuple):
    samples: list[Any]
    validation: list[Any]
    """Those of the samples that were drawn at random, to measure with and not to train on."""
    contents: dict[str, str]

    def key(self, sample: Any) -> int | str:
        return self.contents.get(sample, sample)


class Ledger:
    """A run's requests and labels. Each write is one transaction, on disk when it returns."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(path).absolute()
        self._open: sqlite3.Connection | None = None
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

    def record(
        self,
        labels: Mapping[Any, Any],
        cycle: int,
        source: str,
        contents: Mapping[Any, str] | None = None,
    ) -> None:
        """Add labels, or correct earlier ones: all of them or none."""
        time, contents = _now(), contents or {}
        rows = [
            (sample, _pack(label), cycle, source, time, contents.get(sample))
            for sample, label in labels.items()
        ]
        with self._transaction() as db:
            db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", rows)

    def requests(self) -> dict[int, Request]:
        """What was picked for each cycle so far."""
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM requests ORDER BY cycle").fetchall()
        return {cycle: Request(*map(json.loads, parts)) for cycle, *parts, _ in rows}

    def record_request(self, request: Request, cycle: int) -> None:
        with self._transaction() as db:
            db.execute(
                "INSERT INTO requests VALUES (?, ?, ?, ?, ?)", (cycle, *map(_json, request), _now())
            )

    def skipped(self) -> set[int | str]:
        """The keys of the samples that someone declined to label."""
        with self._transaction() as db:
            return {key for (key,) in db.execute("SELECT key FROM skips")}

    def record_skipped(self, keys: Sequence[int | str]) -> None:
        with self._transaction() as db:
            db.executemany(
                "INSERT OR IGNORE INTO skips VALUES (?, ?)", [(key, _now()) for key in keys]
            )

    def answers_seen(self, source: str) -> dict[int | str, str]:
        """What an imported source last said of each key, whether or not that was news."""
        with self._transaction() as db:
            return dict(db.execute("SELECT key, label FROM seen WHERE source = ?", (source,)))

    def note_answers_seen(self, source: str, answers: Mapping[Any, str]) -> None:
        with self._transaction() as db:
            db.executemany(
                "REPLACE INTO seen VALUES (?, ?, ?)", [(source, *each) for each in answers.items()]
            )

    def predictions(self) -> dict[int, dict[Any, Any]]:
        """For each model, by its number of training labels, its class for each validation key."""
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM models ORDER BY labels").fetchall()
        return {labels: dict(json.loads(pairs)) for labels, pairs in rows}

    def record_predictions(self, labels: int, predictions: Mapping[Any, Any]) -> None:
        with self._transaction() as db:
            db.execute(
                "REPLACE INTO models VALUES (?, ?)", (labels, _json(list(predictions.items())))
            )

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
    def transaction(self, write: bool = False) -> Iterator[None]:
        """Makes the calls inside it one transaction; `write` keeps other writers out meanwhile."""
        with self._transaction() as db:
            outer, self._open = self._open, db
            try:
                if not db.in_transaction:
                    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
            finally:
                self._open = outer

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if self._open is not None:
            yield self._open
            return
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
