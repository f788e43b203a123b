"""A run's ledger and checkpoint: where they are, and whether they belong to this run."""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Any

from al_lightning.core import internals, saved
from al_lightning.core.source import Source
from al_lightning.labels import Ledger, LedgerError
from al_lightning.labels.classes import Classes
from al_lightning.labels.whereabouts import check_pool
from al_lightning.ops.ranks import Ranks

Plan = dict[str, Any]
"""What makes a run this run: its module's class, its selectors, its seed and its budgets."""

_RUNS = "al_runs"


def plan_of(loop: Any, module: Any) -> Plan:
    return {
        "module": _kind_of(module),
        "selector": _kind_of(loop.selector),
        "first": type(loop.first).__name__,
        "oracle": loop.oracle is not None,
        "seed": loop.seed,
        "budgets": loop.budgets,
    }


def _kind_of(part: Any) -> str:
    """A class that is a `variant_of` another may go on with that one's ledgers."""
    return getattr(part, "variant_of", type(part)).__name__


def new_ledger_path(root: str, source: Source, plan: Plan) -> Path:
    """A fresh place for a ledger, unless this very run was cut short after paying for labels."""
    if "://" in str(root):
        raise ValueError(f"A ledger cannot be kept in {root}: pass a local ledger=.")
    for path in sorted(Path(root).glob(f"{_RUNS}/*/ledger.sqlite")) if plan["oracle"] else ():
        if _was_cut_short(path, source, plan):
            raise LedgerError(
                "This run was started before and has already paid for labels. To go on with it, "
                f"pass ledger={str(path)!r} to Acquisition. To buy them again, pass a new path."
            )
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
    return Path(root, _RUNS, name, "ledger.sqlite")


def _was_cut_short(path: Path, source: Source, plan: Plan) -> bool:
    try:
        settings = (ledger := Ledger(path)).settings()
        if settings.get("finished", True) or settings["plan"] | plan != settings["plan"]:
            return False
        check_pool(ledger, source.catalog)
    except LedgerError:
        return False
    return any(entry.source == "oracle" for entry in ledger.entries())


def check_plan(ledger: Ledger, plan: Plan) -> None:
    """Refuse a ledger that another experiment wrote. One that has had no run serves any."""
    with ledger.transaction() as db:
        (spent,) = db.execute("SELECT COUNT(cycle) FROM requests").fetchone()
    # Budgets that have not been spent yet are free to change.
    before, now = (
        {**each, "budgets": each["budgets"][:spent]}
        for each in (ledger.settings().get("plan", plan), plan)
    )
    if changes := [
        f"{key} {before[key]}, not {now[key]}" for key in now if before[key] != now[key]
    ]:
        raise LedgerError(
            f"The ledger {ledger.path} belongs to another run, with {'; '.join(changes)}. To start "
            "a new run from its labels, pass labeled=Ledger(path).labels() to the datamodule, and "
            "give the run a ledger of its own."
        )


def class_ids(ledger: Ledger, classes: Classes, source: Source) -> list[int]:
    """The ledger's class for each of the network's. Those that only one side has are added."""
    pool = source.pool
    ids = classes.adopt(pool.classes or [])
    before = ledger.settings().get("plan", {}).get("classes", [])
    lacking = sorted(set(classes.in_use) - {*map(classes.current, ids)})
    if pool.new_classes:
        ids, lacking = ids + lacking, []
    kept = [each for each in before if each in ids]
    if lacking or ids[: len(kept)] != kept:
        order = [each for each in dict.fromkeys(before + classes.in_use) if each in classes.in_use]
        raise LedgerError(
            f"The ledger {ledger.path} numbers its classes as {[*map(classes.name, order)]}. Pass "
            "them as classes= in that order, with any new ones at the end."
        )
    return ids


def checkpoint_beside(ledger: Path) -> Path:
    return ledger.with_name(f"{ledger.name}.ckpt")


def save_checkpoint(trainer: Any, ranks: Ranks, ledger: Path) -> None:
    checkpoint = internals.whole_checkpoint(trainer)
    ranks.on_first(lambda: saved.save(checkpoint, checkpoint_beside(ledger)))
