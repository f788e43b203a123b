"""All that shapes a run's results apart from its labels, so that a rerun can tell a change."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

from torch import nn

from al_lightning.core.source import Outline
from al_lightning.inputs.content import same_but_for_rounding

Conditions = dict[str, dict[str, Any]]
"""`sets` and `network`, under which a checkpoint is of no use once they change; and `settings`."""

_LOOP_SETTINGS = ("epochs_per_cycle", "reset_weights", "validation")
_TRAINER_SETTINGS = (
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "limit_train_batches",
    "min_epochs",
)
# These differ from start to start, or from machine to machine, without bearing on the result.
_INCIDENTAL = re.compile(
    r"_.*|(.*_)?(name|dir|path|root|id|rank|workers|devices?|gpus|nodes|date|timestamp|verbose)"
    r"|cache|compiled|eval_batch_size|memory_limit|pin_memory|classes|task|resume"
)


def describe(trainer: Any, loop: Any, outlines: dict[str, Outline]) -> Conditions:
    data, module = trainer.datamodule, trainer.lightning_module
    # A folder may gain and lose files; its labels follow them.
    sets = {name: each for name, each in outlines.items() if name != "pool" or not data.pool.names}
    network = getattr(module, "network", module) if hasattr(module, "labeled_views") else module
    built = not any(map(nn.parameter.is_lazy, network.parameters()))
    layers = {"layers": [list(each.shape) for each in network.parameters()]} if built else {}
    settings = {
        **{f"trainer.{name}": getattr(trainer, name) for name in _TRAINER_SETTINGS},
        **_arguments(data, "datamodule."),
        **{
            k: v
            for each in trainer.early_stopping_callbacks
            for k, v in _arguments(each, "stop.").items()
        },
        "dropout": [each.p for each in network.modules() if isinstance(each, nn.Dropout)],
        **_arguments(module, ""),
        **{name: getattr(loop, name) for name in _LOOP_SETTINGS},
    }
    return {"sets": sets, "network": layers, "settings": plain(settings)}


def plain(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Those that are plain values, as text."""
    found: dict[str, str] = {}
    for name, value in settings.items():
        if _INCIDENTAL.fullmatch(str(name).rpartition(".")[2]):
            continue
        if is_dataclass(value) or type(value).__name__ == "Namespace":
            value = getattr(value, "__dict__", {})
        if isinstance(value, Mapping):
            found |= plain(value, f"{prefix}{name}.")
        elif _is_plain(value):
            found[f"{prefix}{name}"] = repr(value)
    return found


def optimizer_settings(trainer: Any) -> dict[str, str]:
    """Of optimizers that are still fresh. They show a rate that is written into the code."""
    found = {}
    for number, optimizer in enumerate(trainer.optimizers):
        found[f"optimizer {number}"] = type(optimizer).__name__
        for name in optimizer.defaults:
            values = [
                group.get(f"initial_{name}", group.get(name)) for group in optimizer.param_groups
            ]
            if _is_plain(values) and not isinstance(values[0], bool | None):
                found[f"optimizer {number}'s {name}"] = ", ".join(dict.fromkeys(map(repr, values)))
    return found


def settings_that_differ(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} was {before[name]}, and is {now[name]}"
        for name in now
        if before.get(name, now[name]) != now[name]
    ]


def sets_that_differ(before: dict[str, Outline], now: dict[str, Outline]) -> list[str]:
    def same(first: Outline, second: Outline) -> bool:
        pairs = [(a[1], b[1]) for a, b in zip(first, second, strict=False) if a[0] != b[0]]
        alike = same_but_for_rounding(pairs, [mark for _, mark in first[:16]], loosely=True)
        return len(first) == len(second) and all(alike)

    return [name for name in before | now if not same(before.get(name, []), now.get(name, []))]


def _arguments(owner: Any, prefix: str) -> dict[str, Any]:
    """Its hyperparameters, and the attributes that are named like its constructor's arguments."""
    constructors = (vars(kind).get("__init__") for kind in type(owner).__mro__)
    names = {
        n for c in constructors if inspect.isfunction(c) for n in inspect.signature(c).parameters
    }
    kept = {name: value for name, value in vars(owner).items() if name in names}
    return {f"{prefix}{n}": v for n, v in {**getattr(owner, "hparams", {}), **kept}.items()}


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return len(value) <= 100 and all(map(_is_plain, value))
    return isinstance(value, int | float | str | None)
