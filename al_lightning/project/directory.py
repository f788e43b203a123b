"""Opening and starting a project. Nothing here imports torch."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from al_lightning.core.text import loosen
from al_lightning.inputs.tables import Choices, Table, open_table
from al_lightning.labels import Ledger
from al_lightning.labels.database import LEDGER
from al_lightning.labels.label_column import check_label_column
from al_lightning.labels.whereabouts import path_settings

MODEL, REPORT = "model.pt", "report.html"


def is_project(folder: str | os.PathLike[str]) -> bool:
    path = Path(folder, LEDGER)
    return path.is_file() and bool(Ledger(path, create=True).settings())


def open_project(folder: str | os.PathLike[str]) -> Ledger:
    if not is_project(folder):
        raise ValueError(
            f"There is no project in {folder}. Start one with: al-lightning next SAMPLES "
            f"--project {folder} --classes A,B"
        )
    return Ledger(Path(folder, LEDGER))


def start_project(
    folder: str | os.PathLike[str], classes: Sequence[str], path: Path | None, named: bool = True
) -> Ledger:
    """The project, started if there is none. Classes that it lacks are not added to it.

    Args:
        folder: where it is.
        classes: for a new one.
        path: the pool's folder or file, if it has one.
        named: whether a new one needs class names.
    """
    if path is not None and not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if len(set(map(loosen, classes))) < len(classes):
        raise ValueError(f"A class is named twice in {', '.join(classes)}.")
    if is_project(folder) and (len(classes) < 2 or not _is_false_start(open_project(folder))):
        return open_project(folder)
    if len(classes) < 2 and (named or classes):
        raise ValueError(
            "A new project needs two or more classes, as in --classes cat,dog, or in Python, "
            "classes=['cat', 'dog']."
        )
    ledger = Ledger(Path(folder, LEDGER), create=True)
    with ledger.transaction(write=True) as db:
        if not ledger.settings() or _is_false_start(ledger):  # another may have got here first
            db.execute("DELETE FROM classes")
            ledger.add_classes(*classes)
            ledger.update_settings(started=False, **path_settings(ledger, path))
    return ledger


def start_on_table(
    folder: str | os.PathLike[str], classes: Sequence[str], source: Any, choices: Choices
) -> tuple[Ledger, Table]:
    """The same for a table, whose label column can supply the classes of a new project."""
    ledger = open_project(folder) if is_project(folder) else None
    if ledger is not None and _is_false_start(ledger) and classes:
        ledger = None
    known = [*dict.fromkeys([*(ledger.classes() if ledger else ()), *classes])]
    table = open_table(source, known, choices, ledger.settings().get("table") if ledger else None)
    classes = classes if known else table.classes
    if ledger is None and classes:
        check_label_column(table, set(classes).__contains__)
    return start_project(folder, classes, table.path), table


def _is_false_start(ledger: Ledger) -> bool:
    """Whether the command that made it was refused, so that its typing errors need not stay."""
    with ledger.transaction() as db:
        unused = not db.execute("SELECT 1 FROM samples").fetchone()
        return unused and ledger.settings().get("started") is False


def hold(ledger: Ledger, patience: float) -> AbstractContextManager[None]:
    """For those who train or pick. Answers need only the ledger's own transaction."""
    refusal = f"Another command is at work in {ledger.path.parent}. Try again when it ends."
    return ledger.lock(patience, refusal)
