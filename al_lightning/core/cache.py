"""Results on disk, such as feature vectors, by a key for what they were computed from."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

_SECONDS_BETWEEN_WRITES = 1.0
_KEYS_PER_QUERY = 500
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Cache:
    """A killed run loses at most its last second of work, and a damaged file starts afresh.

    Several processes may share the file.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._unwritten: dict[bytes, bytes] = {}
        self._written_at = time.monotonic()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = {key: self._unwritten[key] for key in keys if key in self._unwritten}

        def read(db: sqlite3.Connection) -> None:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                marks = ",".join("?" * len(some))
                found.update(db.execute(f"SELECT * FROM vectors WHERE key IN ({marks})", some))

        self._use(read)
        return found

    def add(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        self._unwritten.update(vectors)
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        if rows := self._unwritten.items():
            self._use(lambda db: db.executemany("REPLACE INTO vectors VALUES (?, ?)", rows))
        self._unwritten, self._written_at = {}, time.monotonic()

    def clear(self) -> None:
        self._unwritten = {}
        self._use(lambda db: db.execute("DELETE FROM vectors"))

    def _use(self, work: Callable[[sqlite3.Connection], object], afresh: bool = False) -> None:
        if self.path is None:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
                work(db)
        except sqlite3.Error as error:
            if afresh or error.sqlite_errorcode & 0xFF not in _DAMAGED:
                raise OSError(
                    f"Cannot use the cache {self.path}: {error}. It is safe to delete."
                ) from error
            self.path.unlink(missing_ok=True)
            self._use(work, afresh=True)
