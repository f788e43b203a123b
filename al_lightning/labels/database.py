"""The ledger as a file: opening it, and transactions that survive a kill or a power cut."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from al_lightning.labels import schema
from al_lightning.labels.migration import migrate_from_format_1
from al_lightning.labels.schema import APPLICATION_ID, FORMAT_VERSION, LedgerError

LEDGER, CACHE = "ledger.sqlite", "cache"
_PATIENCE_SECONDS = 600


class LedgerInUse(LedgerError):
    """Another run or command holds the lock."""


class Database:
    """Each write is one transaction, on disk when it returns."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(path).absolute()
        self._open: sqlite3.Connection | None = None
        if create:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        elif not self.path.is_file():
            raise LedgerError(f"There is no ledger at {self.path}.")
        with self.transaction() as db:
            if self._format(db, create) == FORMAT_VERSION:
                return
        with self.transaction(write=True) as db:
            found = self._format(db, create)  # another process may have got here first
            if found is None:
                schema.create_tables(db)
            elif found == 1:
                migrate_from_format_1(db)

    def settings(self) -> dict[str, Any]:
        with self.transaction() as db:
            return schema.read_settings(db)

    def update_settings(self, **settings: Any) -> None:
        stored = self.settings()
        if any(schema.as_json(stored.get(k)) != schema.as_json(v) for k, v in settings.items()):
            with self.transaction(write=True) as db:
                schema.write_settings(db, **settings)

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Makes the calls inside it one transaction; `write` keeps other writers out meanwhile."""
        if self._open is not None:
            yield self._open
            return
        # A connection for each use, since loader workers fork and must not inherit an open one.
        try:
            with closing(sqlite3.connect(self.path, _PATIENCE_SECONDS)) as db, db:
                if write:
                    # A commit is the removal of the journal, which only EXTRA syncs. On macOS, a
                    # plain fsync leaves the data in the drive's cache.
                    db.execute("PRAGMA synchronous = EXTRA")
                    db.execute("PRAGMA fullfsync = ON")
                    db.execute("PRAGMA cache_size = -100000")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._open = db
                yield db
        except sqlite3.Error as error:
            raise LedgerError(f"Cannot use the ledger {self.path}: {error}.") from error
        finally:
            self._open = None

    @contextmanager
    def lock(self, patience: float, refusal: str) -> Iterator[None]:
        """Keeps out others who would train or pick. Answers can still come in."""
        from filelock import FileLock, Timeout  # slow to import, and the quick commands need none

        try:
            held = FileLock(f"{self.path}.lock").acquire(timeout=patience)
        except Timeout:
            raise LedgerInUse(refusal) from None
        with held:
            yield

    def _format(self, db: sqlite3.Connection, may_be_empty: bool) -> int | None:
        if may_be_empty and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            return None
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise LedgerError(f"{self.path} is not an al_lightning ledger.")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise LedgerError(f"{self.path} has format {version}; upgrade al_lightning.")
        return version
