"""What each sheet said last time, so that an old row in it is never taken for news."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple
from urllib.parse import quote

from al_lightning.labels.schema import select_in

GIVEN, LABEL_COLUMN = "labeled=", "label column"
"""The labels that a script gives its datamodule count as one more sheet, as do a table's own."""
SKIPPED = -1
_ARCHIVED = re.compile(r"^\d{3,}-[0-9a-f]{6}-")


class Sheet:
    """Known by its `place`: a file's path, or the id of the request that it answers."""

    def __init__(self, db: Connection, place: str) -> None:
        self.db = db
        db.execute("INSERT OR IGNORE INTO sheets (place) VALUES (?)", (place,))
        (self.id,) = db.execute("SELECT id FROM sheets WHERE place = ?", (place,)).fetchone()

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

    def forget(self, rows: Iterable[int], author: str) -> None:
        query = "DELETE FROM sheet_rows WHERE sheet = ? AND sample = ? AND author = ?"
        self.db.executemany(query, ((self.id, row, author) for row in rows))


class LastImport(NamedTuple):
    id: int
    author: str
    digest: str | None


class Memory:
    """What a sheet last said of some samples, in each author's name. Notes count once saved."""

    def __init__(self, sheet: Sheet, rows: Iterable[int]) -> None:
        self.sheet, self._said = sheet, sheet.recall(rows)
        self._notes: dict[tuple[int, str], Any] = {}

    def of(self, row: int) -> dict[str, Any]:
        return self._said.get(row, {})

    def note(self, row: int, author: str, said: Any) -> None:
        if self.of(row).get(author) != said or (row, author) in self._notes:
            self._notes[row, author] = said

    def take_back(self, row: int, author: str) -> None:
        if self.of(row).pop(author, None) is not None:
            self.sheet.forget([row], author)

    def save(self) -> None:
        self.sheet.remember((*place, said) for place, said in self._notes.items())


class SheetFile:
    """A file or a folder of answers, as it is on disk now.

    It is known by its whole path, and by its path from the ledger in case the two move together.
    """

    def __init__(self, path: Path, ledger: Path, digest: str | None) -> None:
        (self.place, self.path), self.digest = _paths(path, ledger), digest
        self.modified = path.stat().st_mtime_ns
        self.in_project = path.resolve().is_relative_to(ledger.parent.resolve())
        self.is_own_request = self.place.startswith("./request.")

    def last_import(self, db: Connection) -> LastImport | None:
        query = (
            "SELECT id, author, digest FROM sheets WHERE place = ? OR path = ?2 "
            "ORDER BY path = ?2 DESC"
        )
        found = db.execute(query, (self.place, self.path)).fetchone()
        return found and LastImport(*found)

    def sheet(self, db: Connection, author: str, source: str) -> Sheet:
        """Its memory. A file that is new here takes over the one that it had before it moved."""
        if last := self.last_import(db):
            db.execute("UPDATE OR REPLACE sheets SET place = ? WHERE id = ?", (self.place, last.id))
        sheet = Sheet(db, self.place)
        if not last:
            db.execute(
                "INSERT INTO sheet_rows SELECT ?, sample, author, said FROM sheet_rows WHERE sheet "
                "= (SELECT MAX(id) FROM sheets WHERE (digest = ? AND modified = ?) OR place = ?)",
                (sheet.id, self.digest, self.modified, former_place(source)),
            )
        db.execute(
            "UPDATE sheets SET path = ?, author = ?, digest = ?, modified = ? WHERE id = ?",
            (self.path, author, self.digest, self.modified, sheet.id),
        )
        return sheet

    def former_author(self, db: Connection) -> str | None:
        """Under whose name these very bytes were imported: here, or before they were moved here."""
        last = self.last_import(db)
        if last and last.digest == self.digest and self.digest:
            return last.author
        query = (
            "SELECT author FROM sheets WHERE digest = ? AND (modified = ? OR ?) ORDER BY id DESC"
        )
        copied_in = self.in_project and not self.is_own_request
        return (db.execute(query, (self.digest, self.modified, copied_in)).fetchone() or [None])[0]

    def usual_author(self, db: Connection, keys: Iterable[str]) -> str | None:
        """A file in the project stays its author's while it goes on about the same samples."""
        if not (self.in_project and (last := self.last_import(db))):
            return None
        query = (
            "SELECT 1 FROM samples s JOIN sheet_rows ON sample = s.id AND sheet = ? "
            "WHERE key IN ({})"
        )
        return last.author if any(select_in(db, query, keys, last.id)) else None

    def was_taken_by_format_1(self, db: Connection) -> bool:
        """That format kept the digests of files, but not their paths."""
        query = "SELECT 1 FROM sheets WHERE digest = ? AND place IS NULL"
        return self.last_import(db) is None and bool(db.execute(query, (self.digest,)).fetchone())

    def speaks_of(self, db: Connection, sample: int) -> bool:
        last, query = (
            self.last_import(db),
            "SELECT 1 FROM sheet_rows WHERE sheet = ? AND sample = ?",
        )
        return bool(last and db.execute(query, (last.id, sample)).fetchone())


def _paths(path: Path, ledger: Path) -> tuple[str, str]:
    whole = path.resolve()
    same_drive = whole.anchor == ledger.resolve().anchor
    from_ledger = Path(os.path.relpath(whole, ledger.parent.resolve())) if same_drive else whole
    return "./" + quote(os.fsencode(from_ledger.as_posix())), whole.as_uri()


def former_place(source: str) -> str:
    """Format 1 knew a sheet by its file's name alone."""
    return "format 1: " + _ARCHIVED.sub("", source)


def note_move(db: Connection, old: Path, new: Path, ledger: Path) -> None:
    query = "UPDATE OR REPLACE sheets SET place = ?, path = ? WHERE place = ?"
    db.execute(query, (*_paths(new, ledger), _paths(old, ledger)[0]))
