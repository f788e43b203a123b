"""`EarlyStopping` ends a cycle and not the run, and does so on all ranks alike."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from al_lightning.core import internals

_DIVERGED = ("NON_FINITE_METRIC", "DIVERGENCE_THRESHOLD")


class EarlyStops:
    def __init__(self, trainer: Any, patches: ExitStack) -> None:
        self.trainer, self.callbacks = trainer, trainer.early_stopping_callbacks
        self._signalled = False
        for each in self.callbacks:
            patches.enter_context(internals.around_stopping_check(each, partial(self._check, each)))

    @property
    def fired(self) -> bool:
        """Whether one has, in this cycle."""
        return any(each.stopping_reason.value for each in self.callbacks)

    @property
    def diverged(self) -> str | None:
        """The metric that one has found to be NaN, or past its `divergence_threshold`."""
        return next(
            (c.monitor for c in self.callbacks if c.stopping_reason.name in _DIVERGED), None
        )

    def withdraw_signal(self) -> None:
        """Leave `should_stop` set only if something else has set it."""
        if self._signalled:
            self.trainer.should_stop = self._signalled = False

    def _check(self, callback: Any, check: Any, trainer: Any) -> None:
        """Lightning shares `should_stop`, but each rank has its own reason for it."""
        already = trainer.should_stop
        check(trainer)
        self._signalled |= trainer.should_stop and not already
        reason, anywhere = callback.stopping_reason, trainer.strategy.reduce_boolean_decision
        if anywhere(reason.name in _DIVERGED, all=False) and reason.name not in _DIVERGED:
            callback.stopping_reason = type(reason).NON_FINITE_METRIC
        if anywhere(bool(reason.value), all=False) and not callback.stopping_reason.value:
            callback.stopping_reason = type(reason).PATIENCE_EXHAUSTED
