"""The labels that a table of samples brings along."""

from collections.abc import Callable, Mapping
from sqlite3 import Connection
from typing import Any

from al_lightning.core.catalog import Catalog, SampleId, Sighting, content_key
from al_lightning.core.text import brief
from al_lightning.inputs.tables import Table
from al_lightning.labels import samples
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.samples import latest_round
from al_lightning.labels.sheet_memory import LABEL_COLUMN, Sheet
from al_lightning.labels.teaching import take_given
from al_lightning.labels.votes import OWNER
from al_lightning.labels.whereabouts import follow


def check_label_column(table: Table, is_class: Callable[[str], bool]) -> None:
    if unknown := sorted(label for label in set(table.labels.values()) if not is_class(label)):
        first = next(sample for sample, label in table.labels.items() if label == unknown[0])
        raise ValueError(
            f"The label column {table.label_column!r} has {brief(unknown)}, which is not among "
            f"the classes, first for the sample {first!r}. Correct the cells, add to the classes, "
            'or use no label column, with label_column="" or --label-column "".'
        )


def take_label_column(ledger: Database, catalog: Catalog) -> list[str]:
    """Record the cells that are new or changed, and say what they did. A blank says nothing."""
    if not (isinstance(catalog, Table) and catalog.labels):
        return []
    keys = catalog.keys(catalog.labels)
    digest = content_key(repr([(key, catalog.labels[each]) for each, key in keys.items()]).encode())
    if ledger.settings().get("label_column") == digest:
        return []
    follow(ledger, catalog)  # or a row that has moved or been rewritten would count as a new one
    seen = catalog.sightings([*keys])
    with ledger.transaction(write=True) as db:
        classes = Classes.load(db)
        check_label_column(catalog, lambda label: classes.find(label) is not None)
        given = {each: classes.find(catalog.labels[each.id]) for each in seen}
        outdated = _outdated(db, given, classes)
        given = {each: label for each, label in given.items() if each.id not in outdated}
        changes = take_given(db, given, (), latest_round(db), LABEL_COLUMN)
        if outdated:
            changes.notes.append(
                f"The rows {brief(outdated)} were edited, and their label cells are ones that "
                "have been corrected, so they have no label."
            )
        ledger.update_settings(label_column=digest)
    return [f"From the column {catalog.label_column!r}: {changes}"] * bool(
        changes.has_news or outdated
    )


def _outdated(db: Connection, given: Mapping[Sighting, Any], classes: Classes) -> list[SampleId]:
    """An edited row is a new sample, which must not bring back a label that was overruled."""
    known = {each.key for each in samples.having(db, "key", (each.key for each in given))}
    new = {each.id: label for each, label in given.items() if each.key not in known}
    said = Sheet(db, LABEL_COLUMN).recall()
    return [
        name
        for name, earlier in samples.ever_named(db, new).items()
        for each in earlier[-1:]
        if each.missing
        and said.get(each.row, {}).get(OWNER) == new[name]
        and each.label != classes.current(new[name])
    ]
