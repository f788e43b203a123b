"""The callback that runs every cycle of active learning inside one `fit`."""

import operator
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from torchmetrics import Metric, MetricCollection

from al_lightning.callbacks import checks, conditions, run_files
from al_lightning.callbacks.evaluation import held_out_metrics
from al_lightning.callbacks.features import Features, frozen_features
from al_lightning.callbacks.history import Record, log_cycle
from al_lightning.callbacks.last_cycle import LastCycle
from al_lightning.callbacks.predictor import Predict, Predictor
from al_lightning.callbacks.restart import Restart, copy_of_state
from al_lightning.callbacks.scoring import Scorer
from al_lightning.callbacks.shared_round import SharedRound
from al_lightning.callbacks.state import Phase, RunState
from al_lightning.callbacks.stopping import StopRule
from al_lightning.callbacks.trial import try_module
from al_lightning.core import internals
from al_lightning.core.namespaces import Callback, announce
from al_lightning.core.oracle import Oracle
from al_lightning.core.selector import Random, Selector
from al_lightning.core.source import Source
from al_lightning.labels import Ledger, LedgerError, People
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
        self.stop_reason: str | None = None
        """Why the last fit ended."""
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
        checks.check_callbacks(trainer, self, self.reset_weights)
        source = checks.checked_source(trainer, self.budgets, self.oracle is not None)
        checks.check_labeling(source, self.oracle, self.validation, self.stop)
        # Fitting the same objects again after a failure goes on with the same run.
        self._path = self.ledger_path if self._unfinished_on is source else self._given_ledger
        self._state, self.stop_reason, self._unfinished_on = RunState(), None, source
        self._trainer, self._restart = trainer, Restart(trainer)
        self._ranks = Ranks.of(trainer)
        checks.check_same_data(outlines := self._ranks.on_each(source.outlines), self._ranks)
        checks.check_ledger_is_with_first(self._path, self._ranks)
        own = {n: getattr(self, n) for n in ("epochs_per_cycle", "reset_weights", "validation")}
        self._conditions = conditions.describe(trainer, pl_module, outlines, own)
        if checkpoint := self._ranks.on_first(lambda: self._last_cycle_end(source, pl_module)):
            internals.resume_from(trainer, checkpoint)
        self._fit = internals.add_hooks(
            trainer, self._begin, self._note_optimizers, self._end_epoch, self.epochs_per_cycle
        )
        self._fit.enter_context(preserved_randomness())
        # At its limit, a resumed fit would return before the last cycle is evaluated.
        self._fit.enter_context(internals.epoch_limit(trainer, -1))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._fit is not None:  # `trainer.test(ckpt_path=...)` must not set the history back
            self._state = RunState.restored(state_dict)

    def _begin(self) -> None:
        """Open the ledger and, unless resuming, get the first labels."""
        assert self._fit is not None
        trainer, state, module = self._trainer, self._state, self._trainer.lightning_module
        self._started, self._last_cycle = time.perf_counter(), LastCycle(state.previous_weights)
        self._resumed = state.phase is not Phase.ASKING or bool(state.history)
        layer = self.features if isinstance(self.features, str) else None
        source, device = trainer.datamodule, trainer.strategy.root_device
        frozen = frozen_features(self.features, source, device, trainer, self.selector, self.first)
        predictor = Predictor(module, self.predict, layer)
        self.scorer = scorer = Scorer(source, predictor, device, trainer, frozen, self.candidates)
        selectors = [self.first, self.selector][: len(self.budgets)]
        self._found = try_module(scorer, selectors, self.metrics, self.oracle is not None)
        if self.validation:
            self._found.require_logits()
        self._round = SharedRound(scorer, self.oracle, self._found.class_count)
        self._round.open(self._path, state, self._plan(module), self._fit)
        checks.check_class_count(scorer.source, self._found.class_count)
        state.conditions = self._conditions
        if self.reset_weights and state.initial_weights is None:
            state.initial_weights = copy_of_state(module)
        if self._resumed:
            announce(trainer, f"Going on with cycle {state.cycle} of the run in {state.ledger}")
            return
        announce(trainer, f"Labels are kept in {state.ledger}")
        if not self._ask(0, self.first):
            self.on_train_end(trainer, module)
            internals.end_fit(trainer)
        state.phase = Phase.TRAINING

    def _note_optimizers(self) -> None:
        """They are fresh, so they show the script's settings and not a checkpoint's."""
        state, now = self._state, conditions.optimizer_settings(self._trainer)
        changes = conditions.settings_that_differ(state.optimizers, now)
        if changes and self._is_finished(state) and not self._labels_have_changed():
            raise LedgerError(
                f"This run has finished, but since then {'; '.join(changes)}. To train it again on "
                f"the same labels, delete {run_files.checkpoint_beside(Path(str(state.ledger)))}"
            )
        state.optimizers = now

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        state = self._state
        self._plan_epochs()
        if state.phase is not Phase.TRAINING:
            internals.close_restored_epoch(trainer)
            if self._is_finished(state) and self._labels_have_changed():
                del state.history[state.cycle :]  # no later cycle would train on them
                state.labels = self._round.labels.checksum
                self._start_cycle(state.cycle)
                return
            if self._is_finished(state) and state.phase is Phase.ASKING:
                last = state.history[-1]  # the test set or the metrics may be others by now
                state.history[-1] = last | {"metrics": last["metrics"] | self._held_out_metrics()}
            self._end_cycle()
        elif not self._resumed and trainer.global_step > 0:  # from another fit's checkpoint
            internals.close_restored_epoch(trainer)
            self._start_cycle(0)

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        # No random state is carried over, so a resumed epoch is the same as an unbroken one.
        seed_globally(derive_seed(self.seed, trainer.current_epoch, trainer.global_rank))

    def state_dict(self) -> dict[str, Any]:
        if self._fit is None or self._state.run is None:
            return self._state.saved()
        return replace(self._state, phase=self._phase_now(), seconds=self._seconds()).saved()

    def _end_epoch(self) -> None:
        trainer = self._trainer
        if self._restart.stopped_early:
            trainer.should_stop = False  # it ends the cycle, not the run
        self._state.phase = self._phase_now()
        if self.phase is Phase.MEASURING:
            self._end_cycle()

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self.stop_reason = self.stop_reason or f"the Trainer stopped it in cycle {self.cycle}"
        announce(trainer, f"Active learning ended: {self.stop_reason}.")

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if self._fit is not None:
            if self._state.run is not None:
                self._state.phase = self._phase_now()
            self._fit.close()
            self._fit = None

    # The cycle.

    def _phase_now(self) -> Phase:
        """Training is over once its last batch has run, which is before any hook says so."""
        if self.phase is not Phase.TRAINING:
            return self.phase
        epochs = internals.epochs_trained(self._trainer) - self._state.first_epoch
        stopped = self._restart.stopped_early and epochs >= (self._trainer.min_epochs or 0)
        return Phase.MEASURING if stopped or epochs >= self.epochs_per_cycle else Phase.TRAINING

    def _reason_to_stop(self, state: RunState) -> str | None:
        if state.cycle >= len(self.budgets) - 1:
            return f"it has trained on the last budget, of {self.budgets[-1]} labels"
        return self.stop(state.history) if self.stop and state.phase is Phase.ASKING else None

    def _is_finished(self, state: RunState) -> bool:
        return state.phase is not Phase.TRAINING and self._reason_to_stop(state) is not None

    def _labels_have_changed(self) -> bool:
        return self._round.labels.checksum != self._state.labels

    def _end_cycle(self) -> None:
        trainer, state = self._trainer, self._state
        if state.phase is Phase.MEASURING:
            self._record()
            state.phase = Phase.ASKING
            self._notify("on_cycle_end")
            if self._path is not None or trainer.checkpoint_callback is not None:
                run_files.save_checkpoint(trainer, self._ranks, Path(str(state.ledger)))
        self.stop_reason = self._reason_to_stop(state)
        if self.stop_reason is not None:
            self._round.mark_finished()
            state.phase, self._unfinished_on, trainer.should_stop = Phase.FINISHED, None, True
        elif not trainer.should_stop:
            state.seconds, self._started = 0.0, time.perf_counter()
            if self._ask(state.cycle + 1, self.selector):
                self._start_cycle(state.cycle + 1)
            else:
                trainer.should_stop = True

    def _start_cycle(self, cycle: int) -> None:
        state = self._state
        state.cycle, state.phase = cycle, Phase.TRAINING
        state.first_epoch = self._trainer.current_epoch
        self._restart(state.initial_weights if self.reset_weights else None)
        self._plan_epochs()

    def _plan_epochs(self) -> None:
        """Have `max_epochs` read the run's true length, for progress bars and the user's code."""
        assert self._fit is not None
        remaining = max(len(self.budgets) - self.cycle, 1) * self.epochs_per_cycle
        total = self._state.first_epoch + remaining
        self._fit.enter_context(internals.epoch_limit(self._trainer, total))

    def _ask(self, cycle: int, selector: Selector) -> bool:
        """Whether the cycle's labels are in. If not, the run is to end and wait for people."""
        state, shared, scored, means = self._state, self._round, None, {}
        if (request := shared.recorded_request(cycle)) is None:
            terms = self.budgets[cycle], self.validation, selector, derive_seed(self.seed, cycle)
            request, scored = shared.new_request(cycle, *terms, self._last_cycle)
        if scored is not None:
            picks = self.scorer.source.pool.positions(request.samples)
            means = self._ranks.on_first(partial(scored.score_means, picks))
            if cycle:
                self._notify("on_pool_scored", scored)
        if not shared.get_answers(request, self.oracle_batch_size):
            assert isinstance(self.oracle, People)
            state.phase = Phase.WAITING
            self.stop_reason = (
                f"it is waiting for {shared.labels.awaited} labels. The request is in "
                f"{self.oracle.folder}; run it again when answers have come"
            )
            return False
        state.picks, state.score_means, state.labels = (
            request.samples,
            means,
            shared.labels.checksum,
        )
        if cycle and "previous_logits" in selector.needs:
            kept = scored.own_logits if scored else None
            self._last_cycle = LastCycle.of(self.scorer.predictor, kept)
            state.previous_weights = self._last_cycle.weights
        return True

    def _notify(self, hook: str, *more: Any) -> None:
        for callback in self._trainer.callbacks:
            if hasattr(callback, hook):
                getattr(callback, hook)(self, *more)

    def _record(self) -> None:
        trainer, state, pool = self._trainer, self._state, self.scorer.source.pool
        logged = {k: float(v) for k, v in trainer.callback_metrics.items() if v.numel() == 1}
        measured = {}
        if self.validation or (pool.validation and self._found.class_count):
            measured = self._round.validation_accuracy(int(2 * self.validation * self.budgets[-1]))
        measured |= self._held_out_metrics()
        # What a module logs may differ by rank, and all ranks must stop together.
        metrics = self._ranks.on_first(lambda: logged | state.score_means | measured)
        state.history.append(
            Record(
                cycle=state.cycle,
                labels=len(pool.labels) + len(pool.validation),
                picks=state.picks,
                epochs=trainer.current_epoch - state.first_epoch,
                metrics=metrics,
                seconds=self._seconds(),
            )
        )
        log_cycle(trainer, state.history[-1], state.score_means, measured)

    def _held_out_metrics(self) -> dict[str, float]:
        return held_out_metrics(self.scorer, self._found)

    def _seconds(self) -> float:
        return self._state.seconds + time.perf_counter() - self._started

    def _last_cycle_end(self, source: Source, module: Any) -> dict[str, Any] | None:
        path = self._path
        if not (path and path.is_file() and run_files.checkpoint_beside(path).is_file()):
            return None
        run_files.check_plan(ledger := Ledger(path), self._plan(module))
        end = run_files.LastCycleEnd(ledger, self.state_key, partial(announce, self._trainer))
        return end.load(source, self._conditions, self._is_finished)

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
