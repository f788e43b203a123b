"""The callback that runs every cycle of active learning inside one `fit`."""

import operator
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torchmetrics import Metric, MetricCollection

from al_lightning.callbacks import checks
from al_lightning.callbacks.bookkeeper import Bookkeeper, last_cycle_end
from al_lightning.callbacks.evaluation import evaluate
from al_lightning.callbacks.features import Features, frozen_features
from al_lightning.callbacks.history import Record, log_cycle
from al_lightning.callbacks.last_cycle import LastCycle
from al_lightning.callbacks.predictor import Predict, Predictor
from al_lightning.callbacks.purchasing import Purchasing
from al_lightning.callbacks.restart import Restart, copy_of_state
from al_lightning.callbacks.scoring import Scorer
from al_lightning.callbacks.state import RunState
from al_lightning.callbacks.stopping import StopRule
from al_lightning.callbacks.trial import try_module
from al_lightning.core import internals
from al_lightning.core.namespaces import Callback, announce
from al_lightning.core.oracle import Oracle
from al_lightning.core.selector import Random, Selector
from al_lightning.labels.people import People
from al_lightning.ops.ranks import Ranks
from al_lightning.ops.seeds import derive_seed, preserved_randomness, seed_globally


class Acquisition(Callback):
    """Trains, scores the pool, buys labels, and trains again, until the last budget.

    Args:
        selector: picks with the trained module.
        budgets: the total number of labels that each cycle trains on.
        epochs_per_cycle: the length of a cycle, unless early stopping ends it sooner.
        first: picks while there is no trained model; by default, at random.
        oracle: a function from a list of ids to their labels, or `People`. Without one, the
            dataset's targets are revealed.
        oracle_batch_size: ask for this many at a time, and store each answer before the next.
        ledger: the file for this run's labels; if it exists, the run goes on. By default a new
            one below the Trainer's `default_root_dir`.
        validation: the share of each budget that goes on random samples to measure with. They are
            not trained on, and give `val_accuracy` where the datamodule has no `val=` set.
        reset_weights: start each cycle from the initial weights.
        stop: a `Plateau` or `Target` that may end the run before the last budget.
        features: for selectors that need them: the name of the layer that outputs them, a row
            for each sample, or an `Embedding`. By default, the input of the last linear layer.
        predict: maps (module, inputs) to logits or named tensors, where `forward` will not do.
        metrics: to compute on the held-out sets, in place of the task's own.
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
        metrics: Metric | MetricCollection | None = None,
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
        self.stop_reason: str | None = None
        """Why the last fit ended."""
        self.waiting = False
        """Whether the last fit ended to wait for people's answers."""
        self._given_ledger = None if ledger is None else Path(ledger)
        self._state = RunState()
        self._fit: ExitStack | None = None
        self._unfinished_on: object = None

    @property
    def history(self) -> list[Record]:
        """A record for each finished cycle."""
        return self._state.history

    @property
    def cycle(self) -> int:
        """The number of the current cycle, from 0."""
        return self._state.cycle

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
        checks.check_callbacks(trainer, self, self.reset_weights)
        source = checks.checked_source(trainer, self.budgets, self.oracle is not None)
        checks.check_labeling(source, self.oracle, self.validation, self.stop)
        # Fitting the same objects again after a failure goes on with the same run.
        self._path = self.ledger_path if self._unfinished_on is source else self._given_ledger
        self._state, self.stop_reason, self._unfinished_on = RunState(), None, source
        self.waiting = False
        self._trainer, self._restart = trainer, Restart(trainer)
        self._ranks = Ranks(trainer.global_rank, trainer.world_size)
        checks.check_same_data(source, self._ranks)
        checks.check_ledger_is_with_first(self._path, self._ranks)
        plan = self._plan(pl_module)
        if checkpoint := self._ranks.on_first(lambda: last_cycle_end(self._path, source, plan)):
            internals.resume_from(trainer, checkpoint)
        self._fit = internals.add_hooks(
            trainer, self._begin, self._end_epoch, self.epochs_per_cycle
        )
        self._fit.enter_context(preserved_randomness())
        # At its limit, a resumed fit would return before the last cycle is evaluated.
        self._fit.enter_context(internals.epoch_limit(trainer, -1))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._fit is not None:  # `trainer.test(ckpt_path=...)` must not set the history back
            self._state = RunState.restored(state_dict)

    def _begin(self) -> None:
        """Open the ledger and, unless resuming, buy the first labels."""
        assert self._fit is not None
        trainer, state, module = self._trainer, self._state, self._trainer.lightning_module
        self._started, self._resumed = time.perf_counter(), state.run is not None
        self._last_cycle = LastCycle()
        self._last_cycle.weights = state.previous_weights
        layer = self.features if isinstance(self.features, str) else None
        frozen = frozen_features(self.features, trainer, self._ranks, self.selector, self.first)
        predictor = Predictor(module, self.predict, layer)
        self.scorer = Scorer(
            trainer, predictor, self._ranks, self._last_cycle, frozen, self.candidates
        )
        selectors = [self.first, self.selector][: len(self.budgets)]
        self._found = try_module(self.scorer, selectors, self.metrics, self.oracle is not None)
        people = self.oracle if isinstance(self.oracle, People) else None
        self._books = Bookkeeper(trainer, self._ranks, people)
        self._fit.callback(self._books.close)
        self._books.open(self._path, state, self._plan(module))
        checks.check_class_count(self.scorer.source, self._found.class_count)
        self._purchasing = Purchasing(
            self.scorer,
            self._books,
            self.oracle,
            self.oracle_batch_size,
            self._found.class_count,
            self.validation,
        )
        if self.reset_weights and state.initial_weights is None:
            state.initial_weights = copy_of_state(module)
        if self._resumed:
            announce(trainer, f"Going on with cycle {state.cycle} of the run in {state.ledger}")
        else:
            announce(trainer, f"Labels are kept in {state.ledger}")
            if not self._acquire(0, self.first):
                self.on_train_end(trainer, module)
                internals.end_fit(trainer)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._plan_epochs()
        if self._state.trained:
            internals.close_restored_epoch(trainer)
            state, answers = self._state, self._books.holdings.answers
            if state.cycle == len(self.budgets) - 1 and answers > state.answers:
                # Answers have come since the last cycle, and no later one would train on them.
                state.answers, state.history[state.cycle :] = answers, []
                self._start_cycle(state.cycle)
            else:
                self._end_cycle()
        elif not self._resumed and trainer.global_step > 0:  # from another fit's checkpoint
            internals.close_restored_epoch(trainer)
            self._start_cycle(0)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        # No random state is carried over, so a resumed epoch is the same as an unbroken one.
        seed_globally(derive_seed(self.seed, trainer.current_epoch, trainer.global_rank))

    def state_dict(self) -> dict[str, Any]:
        state = vars(self._state) | {"history": list(self.history)}
        if self._fit is not None and self._state.run is not None:
            state |= {"trained": self._training_is_over(), "seconds": self._seconds()}
        return state

    def _end_epoch(self) -> None:
        trainer = self._trainer
        if self._restart.stopped_early:
            trainer.should_stop = False  # it ends the cycle, not the run
        if self._training_is_over():
            self._end_cycle()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self.stop_reason = self.stop_reason or f"the Trainer stopped it in cycle {self.cycle}"
        announce(trainer, f"Active learning ended: {self.stop_reason}.")

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._fit is not None:
            if self._state.run is not None:
                self._state.trained = self._training_is_over()
            self._fit.close()
            self._fit = None

    # The cycle.

    def _training_is_over(self) -> bool:
        epochs = internals.epochs_trained(self._trainer) - self._state.first_epoch
        stopped = self._restart.stopped_early and epochs >= (self._trainer.min_epochs or 0)
        return self._state.trained or stopped or epochs >= self.epochs_per_cycle

    def _end_cycle(self) -> None:
        trainer, state = self._trainer, self._state
        state.trained = True
        if len(state.history) <= state.cycle:
            self._record()
            self._notify("on_cycle_end")
            if self._path is not None or trainer.checkpoint_callback is not None:
                self._books.save_checkpoint(state)
        self.stop_reason = self.stop(state.history) if self.stop else None
        if state.cycle >= len(self.budgets) - 1:
            self.stop_reason = f"it has trained on the last budget, of {self.budgets[-1]} labels"
        if self.stop_reason is not None:
            self._books.mark_finished()
            self._unfinished_on, trainer.should_stop = None, True
        elif not trainer.should_stop:
            state.seconds, self._started = 0.0, time.perf_counter()
            if not self._acquire(state.cycle + 1, self.selector):
                trainer.should_stop = True
                return
            if "previous_logits" in self.selector.needs:
                self._last_cycle.remember(self.scorer.predictor, self.scorer.kept)
                state.previous_weights, self.scorer.kept = self._last_cycle.weights, None
            self._start_cycle(state.cycle + 1)

    def _start_cycle(self, cycle: int) -> None:
        state = self._state
        state.cycle, state.first_epoch, state.trained = cycle, self._trainer.current_epoch, False
        self._restart(state.initial_weights if self.reset_weights else None)
        self._plan_epochs()

    def _plan_epochs(self) -> None:
        """Have `max_epochs` read the run's true length, for progress bars and the user's code."""
        assert self._fit is not None
        remaining = max(len(self.budgets) - self.cycle, 1) * self.epochs_per_cycle
        total = self._state.first_epoch + remaining
        self._fit.enter_context(internals.epoch_limit(self._trainer, total))

    def _acquire(self, cycle: int, selector: Selector) -> bool:
        """Whether the cycle's labels are in. If not, the run is to end and wait for people."""
        seed = derive_seed(self.seed, cycle)
        request, scored = self._purchasing.request(cycle, self.budgets[cycle], selector, seed)
        if scored and cycle:
            self._notify("on_pool_scored")
        self.waiting = not self._purchasing.buy(cycle, request)
        if isinstance(self.oracle, People) and self.waiting:
            self.stop_reason = (
                f"it is waiting for {self._books.holdings.pending} labels. The request is in "
                f"{self.oracle.folder}; run it again when answers have come"
            )
        else:
            self._state.picks, self._state.answers = request.samples, self._books.holdings.answers
        return not self.waiting

    def _notify(self, hook: str) -> None:
        for callback in self._trainer.callbacks:
            if hasattr(callback, hook):
                getattr(callback, hook)(self)

    def _record(self) -> None:
        trainer, state, source = self._trainer, self._state, self.scorer.source
        logged = {k: float(v) for k, v in trainer.callback_metrics.items() if v.numel() == 1}
        measured = self._purchasing.validation_accuracy(self.budgets[-1]) if self.validation else {}
        if self._found.metrics is not None:
            for split in source.held_out_sizes:
                measured |= evaluate(self.scorer, self._found.metrics, split)
        # What a module logs may differ by rank, and all ranks must stop together.
        metrics = self._ranks.on_first(lambda: logged | self.scorer.score_means | measured)
        labels = len(source.pool.labeled) + len(self._books.holdings.validation)
        state.history.append(
            Record(
                cycle=state.cycle,
                labels=labels,
                picks=state.picks,
                epochs=trainer.current_epoch - state.first_epoch,
                metrics=metrics,
                seconds=self._seconds(),
            )
        )
        log_cycle(trainer, state.history[-1], self.scorer.score_means, measured)

    def _seconds(self) -> float:
        return self._state.seconds + time.perf_counter() - self._started

    def _plan(self, module: Any) -> dict[str, Any]:
        """What makes a run this run, as far as it shows from here."""
        return {
            "module": type(module).__name__,
            "selector": type(self.selector).__name__,
            "first": type(self.first).__name__,
            "oracle": self.oracle is not None,
            "seed": self.seed,
            "budgets": self.budgets,
        }
