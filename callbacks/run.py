"""One fit with `Acquisition`: asking, training and measuring, cycle after cycle."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from al_lightning.callbacks import checks, conditions, run_files
from al_lightning.callbacks.cycle_fit import CycleFit, copy_of_state
from al_lightning.callbacks.evaluation import held_out_metrics
from al_lightning.callbacks.features import frozen_features
from al_lightning.callbacks.finders import Finders
from al_lightning.callbacks.history import Record, log_cycle
from al_lightning.callbacks.last_cycle import LastCycle
from al_lightning.callbacks.monitors import check_callback_monitors, check_stop_monitor
from al_lightning.callbacks.predictor import Predictor
from al_lightning.callbacks.resuming import Resuming
from al_lightning.callbacks.scoring import Scorer
from al_lightning.callbacks.shared_round import SharedRound
from al_lightning.callbacks.state import Phase, RunState
from al_lightning.callbacks.trial import try_module
from al_lightning.core import internals
from al_lightning.core.namespaces import announce
from al_lightning.core.selector import Selector
from al_lightning.core.source import Source
from al_lightning.labels import LedgerError, People
from al_lightning.ops.ranks import Ranks
from al_lightning.ops.seeds import derive_seed, preserved_randomness

if TYPE_CHECKING:
    from al_lightning.callbacks.acquisition import Acquisition


class Run:
    """Made in `setup`, on every rank. Each decision that ends a cycle or the run is shared.

    Args:
        loop: has the user's options.
        path: of the ledger, if it is known.
    """

    def __init__(self, loop: "Acquisition", trainer: Any, path: Path | None) -> None:
        self.loop, self.trainer, self.path = loop, trainer, path
        self.module, self.ranks = trainer.lightning_module, Ranks.of(trainer)
        self.source: Source = trainer.datamodule
        self.state, self.say = RunState(), partial(announce, trainer)
        self.stop_reason: str | None = None
        self._outlines = self.ranks.on_each(self.source.outlines)
        checks.check_same_data(self._outlines, self.ranks)
        checks.check_ledger_is_with_first(path, self.ranks)
        self._plan, self._finders = run_files.plan_of(loop, self.module), Finders(trainer)
        self._patches = patches = ExitStack()
        self.fit = CycleFit(trainer, loop.epochs_per_cycle, lambda: self.state.first_epoch, patches)
        patches.enter_context(internals.resume_from(trainer, self._checkpoint))
        patches.enter_context(internals.around_optimizers(trainer, self._make_optimizers))
        patches.enter_context(internals.around_epoch_end(trainer, self._end_epoch))
        patches.enter_context(preserved_randomness())
        self.active, self._begun, self._has_trained = True, False, False

    def state_now(self) -> RunState:
        if not (self.active and self._begun):
            return self.state
        return replace(self.state, phase=self._phase_now(), seconds=self._seconds())

    def close(self) -> None:
        self.state, self.active = self.state_now(), False
        self._patches.close()

    def announce_end(self) -> None:
        self.stop_reason = self.stop_reason or f"the Trainer stopped it in cycle {self.state.cycle}"
        self.say(f"Active learning ended: {self.stop_reason}.")

    # Starting.

    @cached_property
    def _conditions(self) -> conditions.Conditions:
        """Not known in a callback's `setup`, as the module may build its layers after that."""
        return conditions.describe(self.trainer, self.loop, self._outlines)

    def _checkpoint(self, found_by_lightning: str | None) -> dict[str, Any] | None:
        if self._finders.only_tuning:
            return None
        terms = self.source, self._plan, self._conditions, self.loop.state_key
        resuming = Resuming(*terms, self._is_finished, self.say)
        checkpoint = self.ranks.on_first(lambda: resuming.choose(self.path, found_by_lightning))
        if checkpoint is not None:
            for timer in self.fit.timers:  # or every rerun would be out of time at once
                checkpoint["callbacks"].pop(timer.state_key, None)
        return checkpoint

    def _make_optimizers(self, make: Callable[[Any], None], trainer: Any) -> None:
        if not self._begun:
            self._begin()
        with internals.epoch_limits(trainer, self.fit.min_epochs, self.fit.epochs):
            make(trainer)  # so that schedules fit one cycle
        # They are fresh, so they show the script's settings and not a checkpoint's.
        state, now = self.state, conditions.optimizer_settings(trainer)
        changes = conditions.settings_that_differ(state.optimizers, now)
        if changes and self._is_finished(state) and self._round.labels.checksum == state.labels:
            raise LedgerError(
                f"This run has finished, but since then {'; '.join(changes)}. To train it again on "
                f"the same labels, delete {run_files.checkpoint_beside(Path(str(state.ledger)))}"
            )
        state.optimizers = now

    def _begin(self) -> None:
        """Try the module, open the ledger and, unless resuming, get the first labels."""
        loop, state, self._begun = self.loop, self.state, True
        self._started, self._last_cycle = time.perf_counter(), LastCycle(state.previous_weights)
        self._resumed = state.phase is not Phase.ASKING or bool(state.history)
        self.fit.begin()
        self._try_module()
        if self._finders.only_tuning and self.source.pool.labels:
            return
        self._round = SharedRound(self.scorer, loop.oracle, self._found.class_count)
        self._round.open(self.path, state, self._plan, self._patches)
        checks.check_class_count(self.source, self._found.class_count)
        state.conditions = self._conditions
        if loop.reset_weights and state.initial_weights is None:
            state.initial_weights = copy_of_state(self.module)
        if self._resumed:
            self._finders.skip(state.tuned, self._patches)
            self.say(f"Going on with cycle {state.cycle} of the run in {state.ledger}")
            return
        self.say(f"Labels are kept in {state.ledger}")
        if not self._finders.only_tuning:
            state.training = self._round.begin_training()
        if not self._ask(0, loop.first):
            self.announce_end()
            internals.end_fit(self.trainer)
        state.phase = Phase.TRAINING

    def _try_module(self) -> None:
        loop, trainer, device = self.loop, self.trainer, self.trainer.strategy.root_device
        frozen = frozen_features(
            loop.features, self.source, device, trainer, loop.selector, loop.first
        )
        layer = loop.features if isinstance(loop.features, str) else None
        predictor = Predictor(self.module, loop.predict, layer)
        self.scorer = Scorer(self.source, predictor, device, trainer, frozen, loop.candidates)
        selectors = [loop.first, loop.selector][: len(loop.budgets)]
        self._found = try_module(self.scorer, selectors, loop.metrics, loop.oracle is not None)
        if loop.validation:
            self._found.require_logits()
        for each in self.fit.adapters:
            each.module_is_built()
        if self._resumed:
            return
        check_callback_monitors(trainer)
        if loop.stop:
            ours = [*held_out_metrics(self.scorer, self._found, only="val")]
            ours += ["val_accuracy"] * bool(loop.validation or self.source.pool.validation)
            check_stop_monitor(loop.stop, trainer, ours)

    def start_training(self) -> None:
        state, trainer = self.state, self.trainer
        self.fit.plan(max(len(self.loop.budgets) - state.cycle, 1))
        if state.phase is not Phase.TRAINING:
            internals.close_restored_epoch(trainer)
            self._go_on_after_training()
        elif self._resumed:
            for each in self.fit.adapters:
                each.resume_cycle()
        elif trainer.global_step > 0 or self._finders.callbacks:  # another fit's, or a finder's
            state.tuned = self._finders.found()
            internals.close_restored_epoch(trainer)
            self._start_cycle(0)

    def _go_on_after_training(self) -> None:
        state = self.state
        if self._is_finished(state) and self._round.labels.checksum != state.labels:
            del state.history[state.cycle :]  # no later cycle would train on the new labels
            state.labels = self._round.labels.checksum
            self._start_cycle(state.cycle)
            return
        if self._is_finished(state) and state.phase is Phase.ASKING:
            with self.fit.final_weights():  # the test set or the metrics may be others by now
                metrics = state.history[-1]["metrics"] | held_out_metrics(self.scorer, self._found)
            state.history[-1] = state.history[-1] | {"metrics": metrics}
        self._end_cycle()

    # The cycle.

    def _end_epoch(self, run_hooks: Callable[[], None]) -> None:
        trainer = self.trainer
        if self.loop not in trainer.callbacks:  # a finder is at work
            run_hooks()
            return
        self._has_trained = True
        self.fit.early_stops.withdraw_signal()
        cut_short = trainer.should_stop and not internals.ran_all_batches(trainer)
        if cut_short and not self._has_diverged():
            self._save()  # before the hooks, which count the epoch as done
        run_hooks()
        self.fit.early_stops.withdraw_signal()
        trainer.should_stop = self._on_any_rank(trainer.should_stop)
        if cut_short:
            self.fit.stop()
            return
        self.state.phase = self._phase_now()
        if self.state.phase is Phase.MEASURING or self.fit.early_stops.diverged:
            self.fit.validate_early_end()
            self._end_cycle()
            if self.state.phase is Phase.TRAINING and not trainer.should_stop:
                internals.repeat_train_start(trainer)
        elif trainer.should_stop and not self._has_diverged():
            self._save()

    def _phase_now(self) -> Phase:
        over = self.state.phase is Phase.TRAINING and self.fit.is_over
        return Phase.MEASURING if over else self.state.phase

    def _end_cycle(self) -> None:
        state = self.state
        if state.phase is not Phase.ASKING:
            self.fit.end_training(self.ranks)
            if self._has_diverged():
                return
            with self.fit.final_weights():
                self._record()
                state.phase = Phase.ASKING
                self._notify("on_cycle_end")
            self._save()
        self.stop_reason = self._reason_to_stop(state)
        if self.stop_reason is not None:
            self._round.mark_finished()
            state.phase = Phase.FINISHED
        elif not (self.trainer.should_stop or self._on_any_rank(self.fit.out_of_time)):
            state.seconds, self._started = 0.0, time.perf_counter()
            with self.fit.final_weights():
                labels_are_in = self._ask(state.cycle + 1, self.loop.selector)
            if labels_are_in:
                self._start_cycle(state.cycle + 1)
                return
        self.fit.stop()

    def _has_diverged(self) -> bool:
        """If so, the run ends. Nothing is picked with such a module, and it is not saved."""
        advice = "No more labels were bought. Lower the learning rate, and run it again"
        if metric := self.fit.early_stops.diverged:
            self.stop_reason = f"{metric} diverged in cycle {self.state.cycle}. {advice}"
            self.fit.stop()
        elif self._on_any_rank(self.fit.is_broken):
            raise ValueError(
                f"Training diverged in cycle {self.state.cycle}: the weights are NaN or infinite. "
                f"{advice}; or check the labeled samples for NaN."
            )
        return bool(metric)

    def _start_cycle(self, cycle: int) -> None:
        state = self.state
        state.cycle, state.phase, state.first_epoch = (
            cycle,
            Phase.TRAINING,
            self.trainer.current_epoch,
        )
        self.fit.restart(state.initial_weights if self.loop.reset_weights else None)
        self.fit.plan(len(self.loop.budgets) - cycle)

    def _ask(self, cycle: int, selector: Selector) -> bool:
        """Whether the cycle's labels are in. If not, the run is to end and wait for people."""
        loop, state, shared, scored = self.loop, self.state, self._round, None
        if (request := shared.recorded_request(cycle)) is None:
            terms = loop.budgets[cycle], loop.validation, selector, derive_seed(loop.seed, cycle)
            request, scored = shared.new_request(cycle, *terms, self._last_cycle)
        state.picks, state.score_means = request.samples, {}
        if scored is not None:
            picks = self.source.pool.positions(request.samples)
            state.score_means = self.ranks.on_first(partial(scored.score_means, picks))
            if cycle:
                self._notify("on_pool_scored", scored)
        if not shared.get_answers(request, loop.oracle_batch_size):
            assert isinstance(loop.oracle, People)
            state.phase = Phase.WAITING
            self.stop_reason = (
                f"it is waiting for {shared.labels.awaited} labels. The request is in "
                f"{loop.oracle.folder}; run it again when answers have come"
            )
            return False
        state.labels = shared.labels.checksum
        if cycle and "previous_logits" in selector.needs:
            kept = scored.own_logits if scored else None
            self._last_cycle = LastCycle.of(self.scorer.predictor, kept)
            state.previous_weights = self._last_cycle.weights
        return True

    def _record(self) -> None:
        loop, state, pool = self.loop, self.state, self.source.pool
        logged = {k: float(v) for k, v in self.trainer.callback_metrics.items() if v.numel() == 1}
        measured = {}
        if measures := loop.validation or (pool.validation and self._found.class_count):
            measured = self._round.validation_accuracy(int(2 * loop.validation * loop.budgets[-1]))
        measured |= held_out_metrics(self.scorer, self._found)
        # What a module logs may differ by rank, and all ranks must stop together.
        metrics = self.ranks.on_first(lambda: logged | state.score_means | measured)
        # A cycle that was trained before a resume has lost what it logged.
        if (
            loop.stop
            and self._has_trained
            and not (measures and loop.stop.monitor == "val_accuracy")
        ):
            loop.stop.check_among(metrics)
        record = Record(
            cycle=state.cycle,
            labels=len(pool.labels) + len(pool.validation),
            picks=state.picks,
            epochs=self.fit.epoch(),
            metrics=metrics,
            seconds=self._seconds(),
        )
        state.history.append(record)
        log_cycle(self.trainer, record, state.score_means, measured)

    def _reason_to_stop(self, state: RunState) -> str | None:
        budgets, stop = self.loop.budgets, self.loop.stop
        if state.cycle >= len(budgets) - 1:
            had = state.history[-1]["labels"] if state.history else budgets[-1]
            short = f", of which it had {had}" if had < budgets[-1] else ""
            return f"it has trained on the last budget, of {budgets[-1]} labels{short}"
        return (
            stop(state.history) if stop and state.history and state.phase is Phase.ASKING else None
        )

    def _is_finished(self, state: RunState) -> bool:
        return state.phase is not Phase.TRAINING and self._reason_to_stop(state) is not None

    def _save(self) -> None:
        if self.path is not None or self.trainer.checkpoint_callback is not None:
            run_files.save_checkpoint(self.trainer, self.ranks, Path(str(self.state.ledger)))

    def _notify(self, hook: str, *more: Any) -> None:
        for callback in self.trainer.callbacks:
            if hasattr(callback, hook):
                getattr(callback, hook)(self.loop, *more)

    def _on_any_rank(self, decision: bool) -> bool:
        return self.trainer.strategy.reduce_boolean_decision(decision, all=False)

    def _seconds(self) -> float:
        return self.state.seconds + time.perf_counter() - self._started
