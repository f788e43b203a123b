"""Refusing, before any label is bought, to watch a validation metric that will not be there."""

import re
from collections.abc import Collection
from typing import Any

from al_lightning.callbacks.checks import has_val_set
from al_lightning.callbacks.stopping import StopRule
from al_lightning.core import internals
from al_lightning.ops.seeds import preserved_randomness

_OF_VALIDATION = re.compile(r"^val|[/_.-]val(id|idation)?($|[/_.-])")


def check_stop_monitor(stop: StopRule, trainer: Any, ours: Collection[str]) -> None:
    """It must be one that we compute, by the names `ours`, or one that the module logs."""
    if not _OF_VALIDATION.search(stop.monitor) or stop.monitor in ours:
        return
    logged = _logged(trainer)
    if logged or not trainer.enable_validation:  # a module may log nothing in a sanity check
        stop.check_among(sorted({*logged, *ours}))


def check_callback_monitors(trainer: Any) -> None:
    """`EarlyStopping` sees only what the module logs, and not the metrics of a cycle."""
    for each in trainer.early_stopping_callbacks:
        if not (each.strict and _OF_VALIDATION.search(each.monitor)):
            continue
        if not has_val_set(trainer.datamodule):
            raise ValueError(
                f"EarlyStopping on {each.monitor} needs a val= set in the datamodule, on which the "
                "module's validation_step runs."
            )
        # Any other name may be logged in a hook that one trial batch does not reach.
        logged = _logged(trainer) if each.monitor == "val_accuracy" else set()
        if logged and each.monitor not in logged:
            raise ValueError(
                f"EarlyStopping sees only what the module logs, which is {sorted(logged)}. "
                "History's val_accuracy comes once a cycle: watch it with stop=Plateau()."
            )


def _logged(trainer: Any) -> set[str]:
    with preserved_randomness():
        return internals.names_logged_in_validation(trainer)
