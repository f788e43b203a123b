"""When Lightning validates, and what it has logged."""

from collections.abc import Callable
from typing import Any

from al_lightning.core.internals.patching import Patch, replaced, wrapped


def validation_epochs(trainer: Any, is_due: Callable[[], bool]) -> Patch:
    """Have `is_due` stand in for `check_val_every_n_epoch`."""
    loop = trainer.fit_loop.epoch_loop
    return replaced(loop, "_should_check_val_epoch", lambda: trainer.enable_validation and is_due())


def validation_after_last_batch(trainer: Any, is_due: Callable[[], bool]) -> Patch:
    """Also validate at the end of each epoch for which `is_due` holds."""

    def should_validate(original: Any, *arguments: Any) -> bool:
        wanted = trainer.enable_validation and trainer.is_last_batch and is_due()
        return bool(wanted or original(*arguments))

    return wrapped(trainer.fit_loop.epoch_loop, "_should_check_val_fx", should_validate)


def validate_now(trainer: Any) -> None:
    """Between two epochs."""
    trainer.validating = True
    trainer.fit_loop.epoch_loop.val_loop.run()
    trainer.training = True


def forget_metrics(trainer: Any) -> None:
    """As if nothing had been logged or validated yet."""
    trainer.fit_loop.epoch_loop._results.clear()
    trainer._logger_connector.reset_metrics()
    trainer.fit_loop.epoch_loop.val_loop._has_run = False


def names_logged_in_validation(trainer: Any) -> set[str]:
    """Try one batch, as the sanity check would later."""

    def note_then_reset(original: Any) -> None:
        names.update(trainer.callback_metrics)
        original()

    names: set[str] = set()
    quiet = [each for each in trainer.callbacks if each is not trainer.progress_bar_callback]
    with (
        wrapped(trainer._logger_connector, "reset_metrics", note_then_reset),
        replaced(trainer, "num_sanity_val_steps", 1),
        replaced(trainer, "callbacks", quiet),
    ):
        trainer._run_sanity_check()
    trainer.fit_loop.epoch_loop.val_loop._combined_loader = None
    return names


def logger_step(trainer: Any) -> int:
    """The step that Lightning gives its loggers. With two optimizers, `global_step` runs ahead."""
    return trainer.fit_loop.epoch_loop._batches_that_stepped
