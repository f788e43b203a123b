"""Bringing a ledger of format 1 up to date. It is one transaction, so a kill undoes all of it."""

import json
import math
from datetime import datetime
from sqlite3 import Connection
from typing import Any

from al_lightning.core.catalog import Catalog, Sighting, place_key
from al_lightning.labels import samples, schema
from al_lightning.labels.answers import recount
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.requests import Request, add_request
from al_lightning.labels.sheet_memory import GIVEN, SKIPPED, Sheet, former_place
from al_lightning.labels.votes import OWNER

_TABLES = ("settings", "requests", "labels", "skips", "seen", "models", "rejected")
_DROPPED_SETTINGS = ("by_content", "classes", "files", "moved")


def migrate_from_format_1(db: Connection) -> None:
    old = {name: db.execute(f"SELECT * FROM {name} ORDER BY rowid").fetchall() for name in _TABLES}
    for name in _TABLES:
        db.execute(f"DROP TABLE {name}")
    schema.create_tables(db)
    migration = _Migration(db, {name: json.loads(text) for name, text in old["settings"]})
    for request in old["requests"]:
        migration.add_request(*request)
    migration.add_answers(old["labels"], old["skips"])
    migration.add_sheets(old["seen"], old["labels"])
    migration.add_models(old["models"])
    db.executemany("INSERT INTO rejected VALUES (?, ?, ?, ?)", old["rejected"])
    migration.finish()


class _Migration:
    """Format 1 knew an image by its file's digest, and an item of a dataset by its position.

    Each keeps that as its key, until the pool is next at hand and gives the key of its content.
    """

    def __init__(self, db: Connection, settings: dict[str, Any]) -> None:
        self.db, self.settings = db, settings
        self.classes = Classes()
        self.classes.adopt(settings.get("classes") or [])
        self.classes.save(db)
        self.rows: dict[Any, int] = {}
        """By the old key: a digest in a project of the command line, or else an id."""

    def add_request(self, cycle: int, ids: str, validation: str, contents: str, time: str) -> None:
        names, digests = json.loads(ids), json.loads(contents)
        rows = self._enrol([(name, digests.get(name)) for name in names], cycle)
        of_run = None if self.settings.get("by_content") else cycle
        request = Request(names, json.loads(validation), cycle, cycle=of_run)
        add_request(self.db, request, rows, _exact(time))

    def add_answers(self, labels: list[Any], skips: list[Any]) -> None:
        answers = [(self._row(key), key, "skip", None, time, "", None) for key, time in skips]
        for name, label, cycle, source, time, digest in labels:
            if (digest or name) not in self.rows:
                self._enrol([(name, digest)], cycle)
            label = self.classes.current(label)
            answers.append((self.rows[digest or name], name, "label", label, time, source, cycle))
        last = ""
        for row, name, kind, label, time, source, cycle in answers:
            # Their order decided, whatever the clock said. A skip came before any label.
            time = _exact(time)
            last = max(last, time) if kind == "label" else last
            self.db.execute(
                "INSERT INTO answers SELECT NULL, id, IIF(?1 = 'skip', name, ?), ?1, ?, ?, ?, ?, "
                "?, COALESCE(?, round), request FROM samples WHERE id = ?",
                (kind, name, label, OWNER, last or time, last or time, source, cycle, row),
            )

    def add_sheets(self, seen: list[Any], labels: list[Any]) -> None:
        said: dict[str, dict[int, Any]] = {GIVEN: {}}
        for name, label, _, source, _, digest in labels:
            if source == "given":
                said[GIVEN][self.rows[digest or name]] = self.classes.current(label)
        skipped = self.db.execute("SELECT sample FROM answers WHERE kind = 'skip'").fetchall()
        for source, key, label in seen:
            if key == "file" and key not in self.rows:
                self.db.execute(
                    "INSERT INTO sheets (author, digest) VALUES (?, ?)", (OWNER, source)
                )
            elif key in self.rows:
                rows = said.setdefault(former_place(source), {r: SKIPPED for (r,) in skipped})
                rows[self.rows[key]] = self.classes.current(label)
        for place, rows in said.items():
            Sheet(self.db, place).remember((row, OWNER, label) for row, label in rows.items())

    def add_models(self, models: list[Any]) -> None:
        for labels, pairs in models:
            predictions = {
                self._key(key): self.classes.current(label) for key, label in json.loads(pairs)
            }
            self.db.execute("INSERT INTO models VALUES (?, ?)", (labels, json.dumps(predictions)))

    def finish(self) -> None:
        db, settings = self.db, self.settings
        recount(db, self.rows.values(), Changes())
        for digest, name in settings.get("moved", {}).items():
            db.execute(
                "UPDATE samples SET name = COALESCE(?1, name), missing = ?1 IS NULL WHERE id = ?",
                (name, self.rows.get(digest)),
            )
        db.execute("INSERT OR IGNORE INTO names SELECT name, id FROM samples")
        if "plan" in settings:
            settings["plan"]["classes"] = list(range(len(self.classes)))
            settings["pool"]["named"] = isinstance(settings["pool"]["probes"][0][0], str)
        elif settings:
            settings["pool"] = {"named": True}
        schema.write_settings(
            db, **{k: v for k, v in settings.items() if k not in _DROPPED_SETTINGS}
        )

    def _enrol(self, named: list[tuple[Any, str | None]], cycle: int) -> list[int]:
        files, seen = self.settings.get("files", {}), []
        for name, digest in named:
            digest = digest or files.get(name) or self._digest_once_named(name)
            seen.append(Sighting(name, f"f{digest}" if digest else place_key(name), digest))
        rows = samples.enrol(self.db, seen, cycle)
        self.rows |= {digest or name: row for (name, digest), row in zip(named, rows, strict=True)}
        return rows

    def _digest_once_named(self, name: Any) -> str | None:
        """A label from `Ledger.record` came with no digest, even in a command-line project."""
        if not self.settings.get("by_content"):
            return None
        renamed = [digest for digest, now in self.settings.get("moved", {}).items() if now == name]
        earlier = [each.mark for each in samples.ever_named(self.db, [name]).get(name, ())]
        return [None, *earlier, *renamed][-1]

    def _row(self, key: Any) -> int:
        if key not in self.rows:
            by_content = self.settings.get("by_content")
            self._enrol([(key, key if by_content else None)], samples.latest_round(self.db))
        return self.rows[key]

    def _key(self, old: Any) -> str:
        digest = old if self.settings.get("by_content") else self.settings.get("files", {}).get(old)
        return f"f{digest}" if digest else place_key(old)


def fits_format_1_pool(pool: dict[str, Any], catalog: Catalog) -> bool:
    """Whether the 16 samples that format 1 looked at are as they were, if it comes from there."""
    expected = dict(pool.get("probes", ()))
    present = [*catalog.keys(expected)]
    if not expected or (found := catalog.fingerprints(present)) is None:
        return True
    same = [
        math.isclose(value, expected[sample], rel_tol=1e-4, abs_tol=1e-6)
        for sample, value in zip(present, found, strict=True)
    ]
    return 2 * sum(same) > len(same) if pool["named"] else all(same)


def _exact(time: str) -> str:
    return datetime.fromisoformat(time).isoformat(timespec="microseconds")
