"""Having the Trainer treat each cycle as a fit of its own."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any, NoReturn

import torch
from torch import nn

from al_lightning.callbacks.adapters import adapters_for
from al_lightning.callbacks.early_stops import EarlyStops
from al_lightning.core import internals
from al_lightning.core.namespaces import namespace_of
from al_lightning.ops.ranks import Ranks


def copy_of_state(module: nn.Module) -> dict[str, Any]:
    return {
        name: value.to("cpu", copy=True) if hasattr(value, "to") else deepcopy(value)
        for name, value in module.state_dict().items()
    }


def has_nan(weights: Iterable[Any]) -> bool:
    return any(torch.is_tensor(each) and each.isnan().any() for each in weights)


def _refuse_early_loader() -> NoReturn:
    raise ValueError(
        "The training loader, or estimated_stepping_batches, was asked for in setup, but each "
        "cycle has a loader of its own. Ask for it in configure_optimizers, which runs in each "
        "cycle, or in on_train_start."
    )


def _refuse_old_optimizer(*_: Any) -> NoReturn:
    raise RuntimeError(
        "The module stepped the optimizer of an earlier cycle. Each cycle has a new one: call "
        "self.optimizers() in training_step or in on_train_start."
    )


class CycleFit:
    """Made in `setup`. Its changes to the Trainer last until `patches` is closed.

    Args:
        epochs: of a cycle.
        first_epoch: gives the Trainer's epoch at which the current cycle began.
    """

    def __init__(
        self, trainer: Any, epochs: int, first_epoch: Callable[[], int], patches: ExitStack
    ) -> None:
        self.trainer, self.epochs, self.first_epoch = trainer, epochs, first_epoch
        self.min_epochs: int = trainer.min_epochs or 0
        self.early_stops = EarlyStops(trainer, patches)
        self.adapters = adapters_for(trainer, self.epoch, patches)
        timer = namespace_of(trainer).callbacks.Timer
        self.timers = [each for each in trainer.callbacks if isinstance(each, timer)]
        self._precision = deepcopy(trainer.precision_plugin.state_dict())
        self._limits = patches.enter_context(ExitStack())
        # Until `begin`, the module's `setup` sees one cycle, whose loader does not exist yet.
        self._set_limits(self.min_epochs, epochs)
        no_loader = internals.replaced(trainer.datamodule, "train_dataloader", _refuse_early_loader)
        self._limits.enter_context(no_loader)
        patches.enter_context(internals.scheduler_epochs(trainer, self.epoch))
        patches.enter_context(internals.short_epochs(trainer))
        patches.enter_context(internals.validation_epochs(trainer, self._validates))
        # So that what the module logs last is true of the weights that the cycle ends with.
        last = internals.validation_after_last_batch(trainer, lambda: self.epoch() == epochs - 1)
        patches.enter_context(last)

    def begin(self) -> None:
        # At its limit, a resumed fit would return before the last cycle is evaluated.
        self._set_limits(0, -1)

    def epoch(self) -> int:
        return self.trainer.current_epoch - self.first_epoch()

    @property
    def is_over(self) -> bool:
        """From the time that the last batch has run, which is before any hook says so."""
        epochs = internals.epochs_trained(self.trainer) - self.first_epoch()
        return epochs >= (self.min_epochs if self.early_stops.fired else self.epochs)

    @property
    def out_of_time(self) -> bool:
        """On this rank's clock."""
        left = (each.time_remaining() for each in self.timers)
        return any(seconds is not None and seconds <= 0 for seconds in left)

    @property
    def is_broken(self) -> bool:
        """Whether weights are NaN or infinite. A buffer, such as a mask, may be infinite."""
        module = self.trainer.lightning_module
        return has_nan(module.buffers()) or not all(p.isfinite().all() for p in module.parameters())

    def plan(self, cycles_left: int) -> None:
        """Have `max_epochs` read the run's true length, for progress bars and the user's code."""
        first = self.first_epoch()
        self._set_limits(first + self.min_epochs, first + cycles_left * self.epochs)

    def stop(self) -> None:
        self._set_limits(0, self.trainer.max_epochs)
        self.trainer.should_stop = True

    def restart(self, weights: dict[str, Any] | None) -> None:
        """With a fresh optimizer, schedule and callbacks; and with these weights, if given."""
        trainer, module = self.trainer, self.trainer.lightning_module
        if weights is not None:
            module.load_state_dict(deepcopy(weights))
        module.zero_grad()
        for each in self.adapters:
            each.start_cycle(weights is not None)
        internals.forget_metrics(trainer)
        trainer.precision_plugin.load_state_dict(self._precision)
        # The loader first: a schedule such as OneCycle is sized by its length.
        internals.rebuild_train_loader(trainer)
        earlier = {*trainer.optimizers}
        trainer.strategy.setup_optimizers(trainer)
        for optimizer in earlier - {*trainer.optimizers}:
            optimizer.register_step_pre_hook(_refuse_old_optimizer)

    def validate_early_end(self) -> None:
        """After the hooks of the epoch at which early stopping has ended the cycle."""
        trained, every = self.epoch(), self.trainer.check_val_every_n_epoch or 1
        if self.trainer.enable_validation and trained < self.epochs and trained % every:
            internals.validate_now(self.trainer)
            self.early_stops.withdraw_signal()

    def end_training(self, ranks: Ranks) -> None:
        for each in self.adapters:
            each.end_training()
        ranks.copy_parameters_from_first(self.trainer.lightning_module)

    @contextmanager
    def final_weights(self) -> Iterator[None]:
        """The module is as it would be returned if the fit ended here."""
        with ExitStack() as stack:
            for each in self.adapters:
                stack.enter_context(each.final_weights())
            yield

    def _validates(self) -> bool:
        return (self.epoch() + 1) % (self.trainer.check_val_every_n_epoch or 1) == 0

    def _set_limits(self, least: int, most: int) -> None:
        self._limits.close()
        self._limits.enter_context(internals.epoch_limits(self.trainer, least, most))
