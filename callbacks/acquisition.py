"""The callback that runs every cycle of active learning inside one `fit`."""

import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from torchmetrics import Metric, MetricCollection

from al_lightning.callbacks import checks
from al_lightning.callbacks.features import Features
from al_lightning.callbacks.history import Record
from al_lightning.callbacks.predictor import Predict
from al_lightning.callbacks.run import Run
from al_lightning.callbacks.scoring import Scorer
from al_lightning.callbacks.state import Phase, RunState
from al_lightning.callbacks.stopping import StopRule
from al_lightning.core.namespaces import Callback
from al_lightning.core.oracle import Oracle
from al_lightning.core.selector import Random, Selector
from al_lightning.labels import People
from al_lightning.ops.seeds import derive_seed, seed_globally


class Acquisition(Callback):
    """Trains, scores the pool, buys labels, and trains again, until the last budget.

    Args:
        selector: picks with the trained module.
        budgets: the total number of labels that each cycle trains on.
        epochs_per_cycle: the length of a cycle, unless early stopping ends it sooner.
        first: picks while there is no trained model; by default, at random.
        oracle: a function from a list of ids to their labels, or `People`. Without one, the
            dataset's targets are revealed.
        oracle_batch_size: ask for this many at a time, and store each reply before the next call.
        ledger: the file for this run's labels; if it exists, the run goes on. By default a new
            one below the Trainer's `default_root_dir`.
        validation: the share of each request that goes on random samples to measure with. They are
            not trained on, and give `val_accuracy` where the datamodule has no `val=` set.
        reset_weights: start each cycle from the initial weights.
        stop: a `Plateau` or `Target` that may end the run before the last budget.
        features: for selectors that need them: the name of the layer that outputs them, a row
            for each sample, or an `Embedding`. By default, the input of the last linear layer.
        predict: maps (module, inputs) to logits or named tensors, where `forward` will not do.
        metrics: to compute on the held-out sets, in place of the task's own. False computes none.
        candidates: score only this many unlabeled samples, drawn afresh in each round.
        seed: of the picks, and of dropout and augmentation in training.
    """

    def __init__(
        self,
        selector: Selector,
        budgets: Iterable[int],
        epochs_per_cycle: int = 10,
        *,
        first: Selector | None = None,
        oracle: Oracle | People | None = None,
        oracle_batch_size: int | None = None,
        ledger: str | os.PathLike[str] | None = None,
        validation: float = 0.0,
        reset_weights: bool = False,
        stop: StopRule | None = None,
        features: Features | None = None,
        predict: Predict | None = None,
        metrics: Metric | MetricCollection | Literal[False] | None = None,
        candidates: int | None = None,
        seed: int = 0,
    ) -> None:
        self.selector, self.first = selector, first or Random()
        checks.check_selectors(self.selector, self.first, reset_weights)
        checks.check_counts(epochs_per_cycle=epochs_per_cycle, oracle_batch_size=oracle_batch_size)
        checks.check_counts(candidates=candidates)
        if not 0 <= validation < 1:
            raise ValueError(f"validation must be at least 0 and below 1, not {validation}.")
        if isinstance(oracle, People):
            ledger = ledger or oracle.ledger_path
        elif oracle is not None and not callable(oracle):
            raise TypeError(f"oracle must be a function from ids to labels, not {oracle!r}.")
        self.budgets, self.epochs_per_cycle = checks.checked_budgets(budgets), epochs_per_cycle
        self.oracle, self.oracle_batch_size = oracle, oracle_batch_size
        self.reset_weights, self.stop, self.seed = reset_weights, stop, operator.index(seed)
        self.features, self.predict, self.candidates = features, predict, candidates
        self.metrics = MetricCollection([metrics]) if isinstance(metrics, Metric) else metrics
        self.validation = validation
        self._given_ledger = None if ledger is None else Path(ledger)
        self._run: Run | None = None

    @property
    def _state(self) -> RunState:
        return self._run.state if self._run else RunState()

    @property
    def stop_reason(self) -> str | None:
        """Why the last fit ended."""
        return self._run.stop_reason if self._run else None

    @property
    def scorer(self) -> Scorer:
        """For callbacks that look at the pool from `on_cycle_end`."""
        assert self._run is not None
        return self._run.scorer

    @property
    def history(self) -> list[Record]:
        """A record for each finished cycle."""
        return self._state.history

    @property
    def cycle(self) -> int:
        """The number of the current cycle, from 0."""
        return self._state.cycle

    @property
    def epoch(self) -> int:
        """The current epoch, counted from 0 in each cycle."""
        return self._run.fit.epoch() if self._run else 0

    @property
    def phase(self) -> Phase:
        """What the run is doing, or how the last fit ended."""
        return self._state.phase

    @property
    def waiting(self) -> bool:
        """Whether the last fit ended to wait for people's answers."""
        return self.phase is Phase.WAITING

    @property
    def ledger_path(self) -> Path | None:
        """Where the labels are kept. With no `ledger=`, it is known once the fit has begun."""
        return Path(self._state.ledger) if self._state.ledger else self._given_ledger

    # Lightning's hooks, in the order in which they run.

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage != "fit":
            return
        checks.check_strategy(trainer)
        checks.check_limits(trainer, len(self.budgets), self.epochs_per_cycle)
        checks.check_callbacks(trainer, self, self.epochs_per_cycle)
        source = checks.checked_source(trainer, self.budgets, self.oracle is not None)
        checks.check_labeling(source, self.oracle, self.validation, self.stop)
        # Fitting the same objects again after a failure goes on with the same run.
        again = self._run and self._run.source is source and self.phase is not Phase.FINISHED
        self._run = Run(self, trainer, self.ledger_path if again else self._given_ledger)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._run and self._run.active:  # `test(ckpt_path=...)` must not set the history back
            self._run.state = RunState.restored(state_dict)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        assert self._run is not None
        self._run.start_training()

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        # No random state is carried over, so a resumed epoch is the same as an unbroken one.
        seed_globally(derive_seed(self.seed, trainer.current_epoch, trainer.global_rank))

    def state_dict(self) -> dict[str, Any]:
        return (self._run.state_now() if self._run else RunState()).saved()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        assert self._run is not None
        self._run.announce_end()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._run:
            self._run.close()
