"""Results on disk, such as feature vectors, by a key for what they were computed from."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

_SECONDS_BETWEEN_WRITES = 1.0
_KEYS_PER_QUERY = 500


class Cache:
    """A killed run loses at most its last second of work. Several processes may share the file."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._unwritten: dict[bytes, bytes] = {}
        self._written_at = time.monotonic()
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._transaction() as db:
                db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = {key: self._unwritten[key] for key in keys if key in self._unwritten}
        if self.path is not None:
            with self._transaction() as db:
                for start in range(0, len(keys), _KEYS_PER_QUERY):
                    some = keys[start : start + _KEYS_PER_QUERY]
                    marks = ",".join("?" * len(some))
                    found.update(db.execute(f"SELECT * FROM vectors WHERE key IN ({marks})", some))
        return found

    def add(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        self._unwritten.update(vectors)
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        if self.path is not None and self._unwritten:
            with self._transaction() as db:
                db.executemany("REPLACE INTO vectors VALUES (?, ?)", self._unwritten.items())
        self._unwritten, self._written_at = {}, time.monotonic()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        assert self.path is not None
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise OSError(
                f"Cannot use the cache {self.path}: {error}. It is safe to delete."
            ) from error
