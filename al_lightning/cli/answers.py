"""`import`, `export` and `status`: the commands that need only the ledger, and not torch."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from al_lightning.core.catalog import Catalog
from al_lightning.inputs.tables import Choices
from al_lightning.labels import Ledger
from al_lightning.labels.answers import histories, votes_of
from al_lightning.labels.files import as_csv
from al_lightning.labels.importing import Options, import_answers
from al_lightning.labels.label_column import take_label_column
from al_lightning.labels.previews import with_fields
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import chunks, unpack
from al_lightning.labels.summary import summarise
from al_lightning.labels.votes import votes_that_count
from al_lightning.labels.whereabouts import (
    catalog_of,
    check_pool,
    folder_catalog,
    path_of,
    pool_settings,
)
from al_lightning.project.directory import open_project, start_on_table, start_project

_COLUMNS = ("sample_id", "label", "use", "round", "source", "time", "people", "al_key")


def print_csv(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def run_import(
    file: Path,
    project: Path,
    classes: list[str],
    samples: Path | None,
    by: str | None,
    encoding: str | None,
    current_names: bool,
    **choices: Any,
) -> None:
    if by is not None and not by.strip():
        raise ValueError("--by needs a name.")
    catalog: Catalog
    if samples is not None and not samples.is_dir():
        ledger, catalog = start_on_table(project, classes, samples, Choices(**choices))
    elif any(each is not None for each in choices.values()):
        raise ValueError("The options that name columns go with --samples and a table.")
    elif samples is not None:
        catalog = folder_catalog(ledger := start_project(project, classes, samples), samples)
    else:
        catalog = catalog_of(ledger := open_project(project))
    if samples is not None and samples.resolve() != path_of(ledger):
        check_pool(ledger, catalog)
    for line in take_label_column(ledger, catalog):  # first, as the file is the later word
        print(line)
    print(import_answers(ledger, catalog, file, Options(by, classes, encoding, current_names)))
    ledger.update_settings(started=True, **pool_settings(ledger, catalog) if samples else {})


def _current_pool(ledger: Ledger) -> Catalog:
    """With the labels that have been typed into it. A faulty one must not hold back the others."""
    catalog = catalog_of(ledger)
    try:
        said = take_label_column(ledger, catalog)
    except ValueError as error:
        said = [str(error)]
    for line in said:
        print(line, file=sys.stderr)
    return catalog


def run_export(project: Path) -> None:
    ledger = open_project(project)
    labeled = ledger.samples_in(catalog := _current_pool(ledger), "state = 'labeled'")
    # Of a sample that was replaced and its labeled successor, only the latter is listed.
    names = {each.name for each in labeled if not each.missing}
    listed = [each for each in labeled if not (each.missing and each.name in names)]
    rows = _rows(ledger, sorted(listed, key=lambda each: (isinstance(each.name, str), each.name)))
    print_csv(as_csv(*with_fields(_COLUMNS, rows, catalog)))


def _rows(ledger: Ledger, labeled: list[Sample]) -> Iterator[tuple[Any, ...]]:
    classes = ledger.class_table()
    for chunk in chunks(labeled):
        with ledger.transaction() as db:
            answers = histories(db, [each.row for each in chunk])
        for each in chunk:
            history = [a for a in answers[each.row] if a.kind != "retraction"]
            latest = [a for a in history if classes.current(a.label) == each.label][-1]
            votes = votes_that_count(votes_of(answers[each.row], classes))
            label = unpack(classes.shown(each.label))
            yield (
                each.name,
                label.tolist() if hasattr(label, "tolist") else label,
                "missing" if each.missing else "validation" if each.validation else "training",
                each.round + 1,
                latest.source,
                latest.time,
                "; ".join(v.author for v in votes if v.author and v.label == each.label),
                each.key,
            )


def run_status(project: Path) -> None:
    ledger = open_project(project)
    now = summarise(ledger, _current_pool(ledger))
    print(f"Samples:  {path_of(ledger) or 'given by a script'}")
    print(f"Requests: {now.requests}, with {now.pending} pending and {now.skipped} skipped")
    print(
        f"Labels:   {now.labels}, with {now.labels - now.training} for validation and "
        f"{now.corrections} corrections"
    )
    unused = {"in dispute": now.disputed, "of retired classes": now.retired, "gone": now.gone}
    if any(unused.values()):
        print("Unused:   " + ", ".join(f"{n} {why}" for why, n in unused.items() if n))
    print(f"Classes:  {_counts(now.classes)}")
    if now.people:
        print(f"Answers:  {_counts(now.people)}")
    print(now.advice)


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
