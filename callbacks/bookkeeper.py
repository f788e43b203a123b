"""A run's files, as all ranks see them. Only rank 0 touches the disk."""

from pathlib import Path
from typing import Any

import torch

from al_lightning.callbacks.state import RunState
from al_lightning.core.source import Source
from al_lightning.labels.account import Account, new_ledger_path
from al_lightning.labels.identity import check_ledger
from al_lightning.labels.ledger import Ledger, LedgerError
from al_lightning.labels.people import People
from al_lightning.ops.ranks import Ranks


def checkpoint_beside(ledger: Path) -> Path:
    return ledger.with_name(f"{ledger.name}.ckpt")


def last_cycle_end(
    ledger: Path | None, source: Source, plan: dict[str, Any]
) -> dict[str, Any] | None:
    """The checkpoint from which the run of this ledger goes on, if it has got that far."""
    if ledger is None or not (ledger.is_file() and (path := checkpoint_beside(ledger)).is_file()):
        return None
    check_ledger(Ledger(ledger), source, plan)
    # The run wrote this file itself, and a user's module may keep any object in it.
    return torch.load(path, map_location="cpu", weights_only=False)


class Bookkeeper:
    """Opens the ledger, and keeps the pool of every rank in step with it."""

    account: Account

    def __init__(self, trainer: Any, ranks: Ranks, people: People | None) -> None:
        self.trainer, self.ranks, self.people = trainer, ranks, people
        self.source: Source = trainer.datamodule

    def open(self, path: Path | None, state: RunState, plan: dict[str, Any]) -> None:
        state.ledger, state.run = self.ranks.on_first(lambda: self._open(path, state, plan))
        self.refresh_pool(state.cycle)

    def _open(self, path: Path | None, state: RunState, plan: dict[str, Any]) -> tuple[str, str]:
        if state.ledger is not None:
            path = path or Path(state.ledger)
            if not path.is_file():
                raise LedgerError(
                    f"The checkpoint's labels are in a ledger, and there is none at {path}. Pass "
                    "its present place as ledger=."
                )
            if Ledger(path).settings().get("run") != state.run:
                raise LedgerError(f"The checkpoint and the ledger {path} are of different runs.")
        if path is None or not path.exists():
            labeled, budget = len(self.source.pool.labeled), plan["budgets"][0]
            if labeled > budget:
                raise ValueError(
                    f"The pool already has {labeled} labels, over the first budget of {budget}. "
                    "Budgets are totals. For a new experiment, make a new datamodule."
                )
            if path is None:
                if "://" in str(root := self.trainer.default_root_dir):
                    raise ValueError(f"A ledger cannot be kept in {root}: pass a local ledger=.")
                path = new_ledger_path(Path(root), self.source, plan)
            checkpoint_beside(path).unlink(missing_ok=True)
        self.account = Account(path, self.source, plan, state.cycle, self.people)
        return str(self.account.ledger.path), self.account.run

    def close(self) -> None:
        if hasattr(self, "account"):
            self.account.close()

    @property
    def ledger(self) -> Ledger:
        return self.account.ledger

    def mark_finished(self) -> None:
        self.ranks.on_first(lambda: self.ledger.update_settings(finished=True))

    def save_checkpoint(self, state: RunState) -> None:
        assert state.ledger is not None
        path = checkpoint_beside(Path(state.ledger))
        partial = path.with_suffix(".partial")
        self.trainer.save_checkpoint(partial, weights_only=False)
        self.ranks.on_first(lambda: partial.replace(path))

    def refresh_pool(self, cycle: int) -> None:
        self.holdings = self.ranks.on_first(lambda: self.account.holdings(cycle))
        pool = self.source.pool
        pool.set_classes(self.holdings.classes)
        pool.clear()
        pool.reserve(torch.tensor([*self.holdings.validation], dtype=torch.int64))
        for came, labels in self.holdings.training.items():
            pool.add(labels, came)
