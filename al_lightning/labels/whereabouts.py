"""Finding the samples on record in a pool whose files, names or order may have changed."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from al_lightning.core.catalog import Catalog, SampleId, Sighting, is_place_key, place_key
from al_lightning.core.extras import MissingExtra
from al_lightning.core.text import Names, brief
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.split_folders import SplitFolders
from al_lightning.inputs.tables import Table, open_table
from al_lightning.labels import samples
from al_lightning.labels.answers import recount
from al_lightning.labels.changes import Changes
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import CACHE, LEDGER, Database
from al_lightning.labels.migration import fits_format_1_pool
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import LedgerError, select_in

CHANGING_COLUMN = "If a column has changed, leave it out with ignore= or --ignore to find them"


class Remembered(Catalog):
    """The pool as the ledger last saw it, for when the samples themselves are not at hand."""

    def __init__(self, ledger: Database) -> None:
        self.ledger = ledger
        self._pool = ledger.settings().get("pool")

    @cached_property
    def ids(self) -> Sequence[SampleId]:
        if self._pool is not None and not self._pool.get("named"):
            return range(self._pool["size"])
        with self.ledger.transaction() as db:
            return [each.name for each in samples.where(db, "NOT missing")]

    def keys(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        ids = list(ids)
        query = (
            "SELECT s.name, key FROM names n JOIN samples s ON s.id = sample AND s.name = n.name "
            "WHERE NOT missing AND n.name IN ({})"
        )
        with self.ledger.transaction() as db:
            known = dict(select_in(db, query, ids))
        return {
            each: known.get(each) or place_key(each)
            for each in ids
            if each in known or self._may_have(each)
        }

    def marks(self, ids: Iterable[SampleId]) -> dict[SampleId, str]:
        return {}

    def _may_have(self, sample: SampleId) -> bool:
        return self._pool is None or (isinstance(self.ids, range) and sample in self.ids)


def path_of(ledger: Database) -> Path | None:
    """The pool's folder or file: beside the ledger if the two were moved together."""
    settings = ledger.settings()
    if (from_here := settings.get("images_from_here")) is not None and (
        beside := ledger.path.parent.resolve() / from_here
    ).exists():
        return beside.resolve()
    return Path(settings["images"]) if settings.get("images") else None


def path_settings(ledger: Database, path: Path | None) -> dict[str, Any]:
    here = ledger.path.parent.resolve()
    return {
        "images": str(path.resolve()) if path else None,
        "images_from_here": os.path.relpath(path.resolve(), here) if path else None,
    }


def pool_settings(ledger: Database, catalog: Catalog) -> dict[str, Any]:
    """What it takes to open the pool again."""
    if not isinstance(catalog, Table):
        return {**path_settings(ledger, catalog.path), "table": None}
    # A DataFrame is most likely the project's file as pandas read it.
    return {**path_settings(ledger, catalog.path or path_of(ledger)), "table": catalog.settings}


def catalog_of(ledger: Database) -> Catalog:
    """The ledger's pool, as far as it can be seen without the user's script."""
    if (path := path_of(ledger)) and path.is_dir():
        return folder_catalog(ledger, path)
    if path:
        # The labels must not be out of reach because the table is.
        with suppress(ValueError, OSError, MissingExtra):
            return open_table(path, _class_names(ledger), remembered=ledger.settings().get("table"))
    return Remembered(ledger)


def folder_catalog(ledger: Database, root: Path) -> Folder:
    """Without `val/` and `test/`, unless the project has always had them in its pool."""

    def splits(names: list[str]) -> SplitFolders | None:
        classes = Names(_class_names(ledger))
        found = SplitFolders(names, lambda name: bool(classes.candidates(name)))
        with ledger.transaction() as db:
            used = samples.ever_named(db, (n for each in found.held_out.values() for n in each))
        return None if used else found

    cache = ledger.path.with_name(CACHE) if ledger.path.name == LEDGER else None
    return Folder(root, cache, splits=splits)


def _class_names(ledger: Database) -> list[str]:
    with ledger.transaction() as db:
        return Classes.load(db).names


def as_of_now(recorded: Sequence[Sample], catalog: Catalog, thorough: bool = False) -> list[Sample]:
    """The samples under their present ids, or marked as missing.

    Unless `thorough`, the whole pool is not read for those that were missing already.
    """
    if isinstance(catalog, Remembered):
        return list(recorded)
    wanted = [each.sighting for each in recorded]
    places = catalog.find(wanted, search=thorough)
    newly_lost = any(p is None and not s.missing for p, s in zip(places, recorded, strict=True))
    if newly_lost and not thorough:
        places = catalog.find(wanted)
    return [
        each
        if place == each.name and not each.missing
        else each._replace(name=each.name if place is None else place, missing=place is None)
        for each, place in zip(recorded, places, strict=True)
    ]


def check_pool(ledger: Database, catalog: Catalog) -> tuple[list[Sample], list[Sample]]:
    """The samples as they are on record and as they are now. Refuses a pool that is another."""
    with ledger.transaction() as db:
        recorded = list(samples.where(db))
        unanswered = not db.execute("SELECT 1 FROM answers").fetchone()
    found = as_of_now(recorded, catalog, thorough=True)
    if isinstance(catalog, Table):
        _check_roles(ledger.settings().get("table"), catalog)
        if unanswered and catalog.path and catalog.path == path_of(ledger):
            return recorded, found  # the same file, read in another way
    if difference := _difference(ledger.settings().get("pool"), recorded, found, catalog):
        raise LedgerError(f"The ledger {ledger.path} belongs to another pool: {difference}.")
    return recorded, found


def _check_roles(before: dict[str, Any] | None, table: Table) -> None:
    """A script's table is read without the project. A new column may be pasted predictions."""
    if before is None:
        return
    label_column, columns = before["label_column"], [*before["forms"]]
    other_labels = "label_column" in table.guessed and table.label_column not in (
        None,
        label_column,
    )
    if other_labels or ("columns" in table.guessed and not set(table.kinds) <= set(columns)):
        raise LedgerError(
            f"The table now seems to have the labels in {table.label_column!r} and to learn from "
            f"{brief([*table.kinds])}. To go on as before, pass "
            f"label_column={label_column or ''!r} and columns={columns!r}. "
            "Name others there to change them."
        )


def follow(ledger: Database, catalog: Catalog) -> Changes:
    """Note where each sample now is, and what the pool looks like."""
    changes = _note_moves(ledger, catalog, *check_pool(ledger, catalog))
    pool = {
        "size": len(catalog.ids),
        "named": not isinstance(catalog.ids, range),
        "samples": catalog.probes(),
        "order": catalog.order(),
    }
    ledger.update_settings(pool=pool, **pool_settings(ledger, catalog))
    return changes


def follow_unkeyed(ledger: Database, catalog: Catalog) -> None:
    """Give the images that are known only by name or by their file's bytes their real keys.

    Otherwise an answer would take such an image for a new one.
    """
    if catalog.folder is not None:
        with ledger.transaction() as db:
            recorded = list(samples.where(db, "key < 'k' OR key >= 'l'"))
        _note_moves(ledger, catalog, recorded, as_of_now(recorded, catalog))


def _note_moves(
    ledger: Database, catalog: Catalog, recorded: list[Sample], found: list[Sample]
) -> Changes:
    keys = catalog.keys(each.name for each in found if not each.missing)
    moves = [
        after if after.missing else after._replace(key=keys[after.name])
        for before, after in zip(recorded, found, strict=True)
        if after != before or (not after.missing and keys[after.name] != before.key)
    ]
    marks, changes = catalog.marks(each.name for each in moves if not each.missing), Changes()
    with ledger.transaction(write=bool(moves)) as db:
        for each in moves:
            mark = each.mark if each.missing else marks.get(each.name)
            _move(db, each._replace(mark=mark), changes)
    return changes


def _difference(
    pool: dict[str, Any] | None, recorded: list[Sample], found: list[Sample], catalog: Catalog
) -> str | None:
    """Why this cannot be the pool that the ledger was written for."""
    pool, size = pool or {}, len(catalog.ids)
    by_content = [each for each in found if not is_place_key(each.key)]
    probes = [Sighting(*each) for each in pool.get("samples", ()) if not is_place_key(each[1])]
    numbered, same_size = isinstance(catalog.ids, range), pool.get("size", size) == size
    resized = "" if same_size else f"it has {pool['size']} samples and this one has {size}"
    if len(by_content) < len(found) and pool and catalog.folder is None:
        # Some answers have only a position to go by, which means nothing once anything has moved.
        stayed = found == recorded and catalog.find(probes) == [each.id for each in probes]
        if numbered and not same_size:
            return resized
        if numbered and not (stayed and _same_order(pool, catalog)):
            return (
                "its samples have changed or moved, and some labels are known only by position. "
                "Open it once with the samples as they were"
            )
        if not fits_format_1_pool(pool, catalog):
            return "the same ids hold other content, or are in another order"
    present = sum(not each.missing for each in by_content)
    if 2 * present >= len(by_content):
        return None
    present += sum(place is not None for place in catalog.find(probes))
    # A few samples, such as blank ones, come out of any new preparation as they were.
    in_place = (
        numbered
        and same_size
        and all(a.name == b.name for a, b in zip(found, recorded, strict=True))
    )
    reprocessed = in_place and 2 * present < len(by_content) + len(probes)
    if present and not reprocessed:
        return None
    if catalog.folder is not None:
        return f"none of its images is in {catalog.folder}"
    if isinstance(catalog, Table):
        return f"none of its samples is in {catalog.path or 'this table'}. {CHANGING_COLUMN}"
    return resized or "its samples are not in this one, or are prepared in another way"


def _same_order(pool: dict[str, Any], catalog: Catalog) -> bool:
    probes = {sample: key for sample, key, _ in pool.get("samples", ())}
    if not pool.get("order") or catalog.keys(probes) != probes:  # rounding has changed all keys
        return True
    catalog.keys(catalog.ids)
    return catalog.order() == pool["order"]


def _move(db: Connection, sample: Sample, changes: Changes) -> None:
    twin = next(samples.where(db, "key = ? AND id != ?", sample.key, sample.row), None)
    if twin is not None:
        _merge(db, sample, twin, changes)
        return
    db.execute(
        "UPDATE samples SET name = ?, missing = ?, mark = ?, key = ?4, "
        "first_key = COALESCE(first_key, NULLIF(key, ?4)) WHERE id = ?",
        (sample.name, sample.missing, sample.mark, sample.key, sample.row),
    )
    db.execute("INSERT OR IGNORE INTO names VALUES (?, ?)", (sample.name, sample.row))


def _merge(db: Connection, sample: Sample, into: Sample, changes: Changes) -> None:
    """Two that were known by position, or by their files' bytes, turn out to be one."""
    for table in ("answers", "requested", "names", "sheet_rows"):
        db.execute(
            f"UPDATE OR REPLACE {table} SET sample = ? WHERE sample = ?", (into.row, sample.row)
        )
    db.execute("DELETE FROM samples WHERE id = ?", (sample.row,))
    db.execute(
        "UPDATE samples SET validation = validation AND ?, round = MIN(round, ?), "
        "request = COALESCE(request, ?) WHERE id = ?",
        (sample.validation, sample.round, sample.request, into.row),
    )
    recount(db, [into.row], changes)
    (merged,) = samples.where(db, "id = ?", into.row)
    if sample.state == "labeled" and merged.label != sample.label:
        changes.notes.append(f"{sample.name!r} is a copy of {into.name!r}, and takes its label.")
