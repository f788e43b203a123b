"""What each sheet said last time, so that an old row in it is never taken for news."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Self

from al_lightning.labels.schema import select_in

GIVEN = "labeled="
"""The labels that a script gives its datamodule count as one more sheet."""
SKIPPED = -1
_ARCHIVED = re.compile(r"^\d{3,}-[0-9a-f]{6}-")


class Sheet:
    """Known by its `place`: a file's path, or the id of the request that it answers."""

    def __init__(self, db: Connection, place: str) -> None:
        self.db = db
        db.execute("INSERT OR IGNORE INTO sheets (place) VALUES (?)", (place,))
        (self.id,) = db.execute("SELECT id FROM sheets WHERE place = ?", (place,)).fetchone()

    @classmethod
    def of_file(cls, db: Connection, file: "SheetFile", author: str, source: str) -> Self:
        """A file that is new here takes over the memory that it had under an earlier path."""
        is_new, sheet = file.last_import(db) is None, cls(db, file.place)
        if is_new:
            db.execute(
                "INSERT INTO sheet_rows SELECT ?, sample, author, said FROM sheet_rows WHERE sheet "
                "= (SELECT MAX(id) FROM sheets WHERE (digest = ? AND modified = ?) OR place = ?)",
                (sheet.id, file.digest, file.modified, former_place(source)),
            )
        db.execute(
            "UPDATE sheets SET author = ?, digest = ?, modified = ? WHERE id = ?",
            (author, file.digest, file.modified, sheet.id),
        )
        return sheet

    def recall(self, rows: Iterable[int] | None = None) -> dict[int, dict[str, Any]]:
        """For each of these samples, or of all, what it said in each author's name."""
        query = "SELECT sample, author, said FROM sheet_rows WHERE sheet = ?"
        found: dict[int, dict[str, Any]] = {}
        for sample, author, said in (
            self.db.execute(query, (self.id,))
            if rows is None
            else select_in(self.db, query + " AND sample IN ({})", rows, self.id)
        ):
            found.setdefault(sample, {})[author] = said
        return found

    def remember(self, said: Iterable[tuple[int, str, Any]]) -> None:
        """From (sample, author, label or `SKIPPED`)."""
        rows = ((self.id, *each) for each in said)
        self.db.executemany("REPLACE INTO sheet_rows VALUES (?, ?, ?, ?)", rows)

    def forget(self, rows: Iterable[int]) -> None:
        pairs = ((self.id, row) for row in rows)
        self.db.executemany("DELETE FROM sheet_rows WHERE sheet = ? AND sample = ?", pairs)


class SheetFile:
    """A file or a folder of answers, as it is on disk now."""

    def __init__(self, path: Path, ledger: Path, digest: str | None) -> None:
        self.place, self.digest = place_of(path, ledger), digest
        self.modified = path.stat().st_mtime_ns

    def last_import(self, db: Connection) -> tuple[str, str] | None:
        """The author and the digest under which its path was last imported."""
        query = "SELECT author, digest FROM sheets WHERE place = ?"
        return db.execute(query, (self.place,)).fetchone()

    def former_author(self, db: Connection, of_any_copy: bool = False) -> str | None:
        """Under whose name this very file was imported before, here or before it was moved."""
        query = (
            "SELECT author FROM sheets WHERE digest = ?1 AND (place = ?2 OR modified = ?3 OR ?4) "
            "ORDER BY place = ?2 DESC, id DESC"
        )
        found = db.execute(query, (self.digest, self.place, self.modified, of_any_copy)).fetchone()
        return found[0] if found else None

    def was_taken_by_format_1(self, db: Connection) -> bool:
        """That format kept the digests of files, but not their paths."""
        query = "SELECT 1 FROM sheets WHERE digest = ? AND place IS NULL"
        return self.last_import(db) is None and bool(db.execute(query, (self.digest,)).fetchone())

    def speaks_of(self, db: Connection, sample: int) -> bool:
        query = "SELECT 1 FROM sheet_rows JOIN sheets ON id = sheet WHERE place = ? AND sample = ?"
        return bool(db.execute(query, (self.place, sample)).fetchone())


def place_of(path: Path, ledger: Path) -> str:
    """Relative if it is in the ledger's folder, so that the two can move together."""
    path, here = path.resolve(), ledger.parent.resolve()
    inside = path.is_relative_to(here)
    place = f"./{path.relative_to(here).as_posix()}" if inside else path.as_uri()
    return os.fsencode(place).decode(errors="backslashreplace")


def former_place(source: str) -> str:
    """Format 1 knew a sheet by its file's name alone."""
    return "format 1: " + _ARCHIVED.sub("", source)


def note_move(db: Connection, old: Path, new: Path, ledger: Path) -> None:
    places = place_of(new, ledger), place_of(old, ledger)
    db.execute("UPDATE OR REPLACE sheets SET place = ? WHERE place = ?", places)
