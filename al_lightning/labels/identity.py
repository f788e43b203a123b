"""Whether a ledger belongs to this pool and this experiment."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from al_lightning.core.files import content_digest
from al_lightning.core.source import Source
from al_lightning.core.text import brief
from al_lightning.labels.ledger import Ledger, LedgerError

_PROBES = 16
_CARRY_OVER = (
    "To start a new run from its labels, pass labeled=Ledger(path).labels() to the datamodule, "
    "and give the run a ledger of its own."
)


def describe_pool(source: Source) -> dict[str, Any]:
    pool = source.pool
    probes = torch.linspace(0, len(pool) - 1, _PROBES, dtype=torch.float64).long().unique()
    prints = source.fingerprints(probes.tolist())
    return {"size": len(pool), "probes": list(zip(pool.ids(probes), prints, strict=True))}


def pool_difference(described: dict[str, Any], source: Source) -> str | None:
    """How the source differs from a described pool, or None if it is that pool."""
    pool = source.pool
    # Files keep their ids when a folder changes. Positions promise nothing once the size does.
    if pool.names is None and described["size"] != len(pool):
        return f"it has {described['size']} samples and this one has {len(pool)}"
    found = {pool.position(sample): value for sample, value in described["probes"]}
    present = [position for position in found if position is not None]
    if not present:
        return "its samples are not in this one"
    same = [
        math.isclose(value, found[position], rel_tol=1e-4, abs_tol=1e-6)
        for position, value in zip(present, source.fingerprints(present), strict=True)
    ]
    if all(same) or (pool.names is not None and sum(same) > len(same) / 2):
        return None
    return "the same ids hold other content, or are in another order"


def pin_files(ledger: Ledger, source: Source, samples: Iterable[Any]) -> None:
    """In a folder, note what these files hold, and refuse any that held something else before."""
    if (folder := source.folder) is None:
        return
    pinned = ledger.settings().get("files", {})
    present = [sample for sample in samples if source.pool.position(sample) is not None]
    now = {sample: content_digest(folder / sample) for sample in present}
    if changed := sorted(
        name for name, digest in now.items() if pinned.get(name, digest) != digest
    ):
        raise LedgerError(
            f"Files have changed since their labels were asked for: {brief(changed)}. Put the "
            "earlier ones back, or rename the new ones, which are then unlabeled. If they still "
            "show the same, keep their labels in a new run. " + _CARRY_OVER
        )
    ledger.update_settings(files=pinned | now)


def check_ledger(ledger: Ledger, source: Source, plan: dict[str, Any]) -> None:
    """Refuse a ledger that another pool, class list or experiment wrote."""
    settings = ledger.settings()
    if "plan" not in settings:
        raise LedgerError(
            f"The ledger {ledger.path} belongs to `al-lightning next`. " + _CARRY_OVER
        )
    if difference := pool_difference(settings["pool"], source):
        raise LedgerError(f"The ledger {ledger.path} belongs to another pool: {difference}.")
    classes = settings["classes"] or []
    given = source.pool.classes or []
    found_since = source.pool.new_classes and classes[: len(given)] == given
    if given[: len(classes)] != classes and not found_since:
        raise LedgerError(
            f"The ledger {ledger.path} numbers its classes as {classes}. Pass them as classes= "
            "in that order, with any new ones at the end."
        )
    # Budgets that have not been spent yet are free to change.
    spent = len(ledger.requests())
    before, now = (
        {**each, "budgets": each["budgets"][:spent]} for each in (settings["plan"], plan)
    )
    if changes := [
        f"{key} {before[key]}, not {now[key]}" for key in now if before[key] != now[key]
    ]:
        raise LedgerError(
            f"The ledger {ledger.path} belongs to another run, with {'; '.join(changes)}. "
            + _CARRY_OVER
        )
