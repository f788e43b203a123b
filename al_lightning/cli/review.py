"""`classes`, `pending`, `disputes` and `settle`: putting a project's labels in order."""

from pathlib import Path

from al_lightning.cli.answers import print_csv
from al_lightning.core.text import brief
from al_lightning.labels.files import as_csv
from al_lightning.labels.matching import name_matcher
from al_lightning.labels.previews import with_fields
from al_lightning.labels.samples import PENDING
from al_lightning.labels.summary import summarise
from al_lightning.project.directory import open_project

_USAGES = {
    "add": "NAME...",
    "rename": "OLD NEW",
    "merge": "NAME... INTO",
    "retire": "NAME...",
    "restore": "NAME...",
}


def run_classes(action: str | None, names: list[str], project: Path) -> None:
    ledger, details = open_project(project), list[str]()
    fewest = len(_USAGES[action].split()) if action else 0
    if len(names) < fewest or (action == "rename" and len(names) > 2):
        raise ValueError(f"Write it as: classes {action} {_USAGES[str(action)]}")
    with ledger.transaction(write=action is not None):
        if action == "add":
            added = ledger.add_classes(*names)
            if known := [name for name in names if name.strip() not in added]:
                raise ValueError(
                    f"The project has, or once had, {brief(known)}. `classes restore` brings back "
                    "one that was merged or retired."
                )
        elif action == "rename":
            ledger.rename_class(*names)
        elif action == "merge":
            for name in names[:-1]:
                details += ledger.merge_classes(name, into=names[-1]).details
        elif action is not None:
            change = ledger.retire_class if action == "retire" else ledger.restore_class
            details = [line for name in names for line in change(name).details]
    counts = summarise(ledger, ledger.pool()).classes
    classes = ledger.class_table().described()
    print(
        *details,
        *(f"{name}: {fate or f'{counts[name]} labels'}" for name, fate in classes),
        sep="\n",
    )


def run_disputes(project: Path) -> None:
    disputes = (ledger := open_project(project)).disputes()
    keys = (catalog := ledger.pool()).keys(disputes)
    rows = [
        (
            name,
            "; ".join(f"{by or 'the owner'}: {said}" for by, said in votes.items()),
            "",
            keys[name],
        )
        for name, votes in disputes.items()
    ]
    print_csv(
        as_csv(*with_fields(("sample_id", "answers", "label", "al_key"), sorted(rows), catalog))
    )


def run_pending(project: Path) -> None:
    ledger = open_project(project)
    pending = ledger.samples_in(catalog := ledger.pool(), PENDING)
    rows = sorted((each.name, "", each.key) for each in pending if not each.missing)
    print_csv(as_csv(*with_fields(("sample_id", "label", "al_key"), rows, catalog)))


def run_settle(sample: str, label: str, project: Path, by: str | None) -> None:
    ledger = open_project(project)
    print(
        ledger.settle({name_matcher(ledger, ledger.pool(), present_only=True)(sample): label}, by)
    )
