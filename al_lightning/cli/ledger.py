"""`import`, `export` and `status`: the commands that need only the ledger, and not torch."""

import sys
from pathlib import Path
from typing import Any

from al_lightning.labels.importing import import_answers
from al_lightning.labels.sheets import as_csv
from al_lightning.labels.standing import Standing
from al_lightning.labels.validation import learning_curve, verdict
from al_lightning.project.directory import Project


def print_csv(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def run_import(file: Path, project: Path, classes: list[str], images: Path | None) -> None:
    opened = Project.updated(project, images, classes) if images else Project(project)
    print(import_answers(opened.ledger, file, images or opened.images, classes))


def run_export(project: Path) -> None:
    standing = Standing(Project(project).ledger)
    moved = standing.settings.get("moved", {})
    rows: list[tuple[Any, ...]] = []
    for key, entry in standing.labels.items():
        name = moved.get(key, entry.sample)
        use = "validation" if key in standing.validation else "training"
        if name is None:
            name, use = entry.sample, "missing"
        label = entry.label.tolist() if hasattr(entry.label, "tolist") else entry.label
        rows.append((name, label, use, standing.first_cycles[key] + 1, entry.source, entry.time))
    # The label of an image that was replaced is not about the file that now has its name.
    present = {row[0] for row in rows if row[2] != "missing"}
    rows = [row for row in rows if row[2] != "missing" or row[0] not in present]
    header = ("sample_id", "label", "use", "round", "source", "time")
    print_csv(as_csv(header, sorted(rows, key=lambda row: row[0])))


def run_status(project: Path) -> None:
    opened = Project(project)
    standing = Standing(opened.ledger)
    validation = len(standing.labels) - len(standing.training)
    print(f"Images:   {opened.images or 'not a folder'}")
    print(
        f"Requests: {len(standing.requests)}, with {len(standing.pending)} pending and "
        f"{len(standing.skipped)} skipped"
    )
    print(
        f"Labels:   {len(standing.labels)}, with {validation} for validation and "
        f"{standing.corrections} corrections"
    )
    print(
        "Classes:  " + ", ".join(f"{name} {count}" for name, count in standing.class_counts.items())
    )
    print(verdict(learning_curve(opened.ledger)))
