"""The labels that a table of samples brings along."""

from collections import Counter
from collections.abc import Callable

from al_lightning.core.catalog import Catalog, content_key
from al_lightning.core.text import brief, loosen
from al_lightning.inputs.tables import Table
from al_lightning.labels.classes import Classes
from al_lightning.labels.database import Database
from al_lightning.labels.files import SKIP
from al_lightning.labels.samples import latest_round
from al_lightning.labels.sheet_memory import LABEL_COLUMN
from al_lightning.labels.teaching import take_given


def labels_of(table: Table) -> set[str]:
    return {label for label in set(table.labels.values()) if label.lower() != SKIP}


def classes_in(table: Table) -> list[str]:
    """Each in its commonest spelling."""
    counts = Counter(table.labels.values())
    by_count = sorted(labels_of(table), key=lambda label: (counts[label], label))
    return sorted({loosen(label): label for label in by_count}.values())


def check_label_column(table: Table, is_class: Callable[[str], bool]) -> None:
    if unknown := sorted(label for label in labels_of(table) if not is_class(label)):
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
    labels = labels_of(catalog)
    keys = catalog.keys(sample for sample, label in catalog.labels.items() if label in labels)
    digest = content_key(repr([(key, catalog.labels[each]) for each, key in keys.items()]).encode())
    if ledger.settings().get("label_column") == digest:
        return []
    seen = catalog.sightings([*keys])
    with ledger.transaction(write=True) as db:
        classes = Classes.load(db)
        check_label_column(catalog, lambda label: classes.find(label) is not None)
        given = {each: classes.find(catalog.labels[each.id]) for each in seen}
        changes = take_given(db, given, (), latest_round(db), LABEL_COLUMN)
        ledger.update_settings(label_column=digest)
    return [f"From the column {catalog.label_column!r}: {changes}"] * changes.has_news
