"""Choosing the checkpoint from which a run goes on, if any is still true of the script."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from al_lightning.callbacks.conditions import (
    Conditions,
    plain,
    sets_that_differ,
    settings_that_differ,
)
from al_lightning.callbacks.cycle_fit import has_nan
from al_lightning.callbacks.run_files import Plan, check_plan, checkpoint_beside, class_ids
from al_lightning.callbacks.state import RunState
from al_lightning.core import saved
from al_lightning.core.source import Source
from al_lightning.labels import Ledger, LedgerError
from al_lightning.labels.whereabouts import check_pool


class _Saved(NamedTuple):
    checkpoint: dict[str, Any]
    state: RunState


@dataclass
class Resuming:
    """On rank 0.

    Attributes:
        state_key: under which a checkpoint has the callback's state.
        is_finished: whether a run in that state would train no more.
    """

    source: Source
    plan: Plan
    conditions: Conditions
    state_key: str
    is_finished: Callable[[RunState], bool]
    say: Callable[[str], None]

    def choose(self, path: Path | None, found_by_lightning: str | None) -> dict[str, Any] | None:
        """The later of the ledger's own checkpoint and the one that Lightning has found.

        Lightning looks in a folder, so what it finds may be old, or of another experiment.
        """
        other = None
        with suppress(saved.DamagedFile, OSError):
            other = self._load(Path(found_by_lightning)) if found_by_lightning else None
        path = path or (other and self._unfinished_ledger_of(other.state))
        if not (path and path.is_file()):
            return None
        check_plan(ledger := Ledger(path), self.plan)
        settings, candidates = ledger.settings(), self._own(ledger)
        current = settings.get("run"), settings.get("training")
        if other and (other.state.run, other.state.training) == current:
            trained, weights = other.checkpoint["global_step"], other.checkpoint["state_dict"]
            candidates += [other] if trained and not has_nan(weights.values()) else []
        if not candidates:
            return None
        latest = max(candidates, key=lambda each: each.checkpoint["global_step"])
        if reason := self._outdated(latest, ledger):
            self._check_pool(latest, ledger)  # a run that is refused must change nothing
            self._set_aside(ledger, reason)
            return None
        return latest.checkpoint

    def _load(self, path: Path) -> _Saved | None:
        # The run wrote this file itself, and a user's module may keep any object in it.
        checkpoint = saved.load(path, weights_only=False)
        state = checkpoint.get("callbacks", {}).get(self.state_key)
        return state and _Saved(checkpoint, RunState.restored(state))

    def _own(self, ledger: Ledger) -> list[_Saved]:
        if not (path := checkpoint_beside(ledger.path)).is_file():
            return []
        try:
            own = self._load(path)
        except saved.DamagedFile as damage:
            self._set_aside(ledger, str(damage))
            return []
        if own and own.state.run == ledger.settings().get("run"):
            return [own]
        self._set_aside(ledger, f"{path} is of another run.")
        return []

    def _unfinished_ledger_of(self, state: RunState) -> Path | None:
        """With no `ledger=`, a requeued job finds its labels through its checkpoint."""
        with suppress(LedgerError):
            check_plan(ledger := Ledger(state.ledger or ""), self.plan)
            check_pool(ledger, self.source.catalog)
            return None if ledger.settings()["finished"] else ledger.path
        return None

    def _check_pool(self, latest: _Saved, ledger: Ledger) -> None:
        """Besides another pool, refuse the same data in another split."""
        catalog, now = self.source.catalog, self.conditions["sets"]
        recorded, found = check_pool(ledger, catalog)
        lost = sum(b.missing and not a.missing for a, b in zip(recorded, found, strict=True))
        changed = sets_that_differ((latest.state.conditions or {}).get("sets", now), now)
        same_size = ledger.settings().get("pool", {}).get("size") == len(catalog.ids)
        if lost and same_size and "pool" in changed and len(changed) > 1:
            raise LedgerError(
                f"The data is split in another way than when {ledger.path} was written, so {lost} "
                "of its samples have left the pool. Seed the split as it was, such as with "
                "seed_everything. For a new split, pass another ledger=."
            )

    def _outdated(self, latest: _Saved, ledger: Ledger) -> str | None:
        now, hyperparameters = self.conditions, latest.checkpoint.get("hyper_parameters", {})
        before = latest.state.conditions or {"settings": plain(hyperparameters)}
        other_sets = sets_that_differ(before.get("sets", now["sets"]), now["sets"])
        changes = [f"the {name} set has changed" for name in other_sets]
        if settings_that_differ(before.get("network", {}), now["network"]):
            changes.append("the network has other layers")
        classes = class_ids(ledger, ledger.class_table(), self.source)
        if any(a != b for a, b in zip(ledger.settings()["plan"]["classes"], classes, strict=False)):
            changes.append("the classes have other numbers")
        settings = settings_that_differ(before["settings"], now["settings"])
        if changes or (settings and self.is_finished(latest.state)):
            return f"Since the last run, {'; '.join(changes + settings)}."
        if settings:
            self.say(f"From the next cycle on, {'; '.join(settings)}.")
        return None

    def _set_aside(self, ledger: Ledger, reason: str) -> None:
        path, kept = checkpoint_beside(ledger.path), ""
        if path.is_file():
            kept = f" The earlier checkpoint is now {path.replace(f'{path}.old')}"
        self.say(f"{reason} The run trains again, on the labels that it has.{kept}")
