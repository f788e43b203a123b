"""The fit loop: hooks that it lacks, its counters and its limits."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from al_lightning.core.internals.patching import Patch, replaced, wrapped
from al_lightning.core.namespaces import namespace_of, pl


@contextmanager
def epoch_limits(trainer: Any, least: int | None, most: int) -> Iterator[None]:
    """A context in which `min_epochs` and `max_epochs` read these; they have no setters."""
    loop = trainer.fit_loop
    with replaced(loop, "min_epochs", least), replaced(loop, "max_epochs", most):
        yield


def around_optimizers(trainer: Any, wrapper: Callable[..., None]) -> Patch:
    """They are first made when checkpoints are loaded and the module is on its device, but before
    any loader is built, and before a checkpoint's state enters them."""
    return wrapped(trainer.strategy, "setup_optimizers", wrapper)


def around_epoch_end(trainer: Any, wrapper: Callable[..., None]) -> Patch:
    """All hooks at an epoch's end. The module's own, early stopping and checkpointing all come
    after a callback's `on_train_epoch_end`."""
    return wrapped(trainer.fit_loop, "on_advance_end", wrapper)


def scheduler_epochs(trainer: Any, epoch: Callable[[], int]) -> Patch:
    """Have a scheduler's `frequency` count these epochs."""

    def update(original: Any, interval: str, **options: Any) -> None:
        with ExitStack() as stack:
            for each in trainer.lr_scheduler_configs if interval == "epoch" else ():
                due = (epoch() + 1) % each.frequency == 0
                stack.enter_context(replaced(each, "frequency", 1 if due else sys.maxsize))
            original(interval, **options)

    return wrapped(trainer.fit_loop.epoch_loop, "_update_learning_rates", update)


def repeat_train_start(trainer: Any) -> None:
    """The module's `on_train_start`."""
    calls = import_module(f"{namespace_of(trainer).__name__}.trainer.call")
    calls._call_lightning_module_hook(trainer, "on_train_start")


def short_epochs(trainer: Any) -> Patch:
    """Let limits that were set for a whole dataset hold for a few labels.

    A share of the batches is at least one, and validation comes at least once in an epoch.
    """
    loop = trainer.fit_loop

    def setup_data(original: Any) -> None:
        if loop._combined_loader is not None and not loop._should_reload_train_dl:
            return
        limit, within_epochs = trainer.limit_train_batches, trainer.check_val_every_n_epoch
        if isinstance(limit, float) and 0 < limit < 1:
            limit = max(int(limit * len(trainer.datamodule.train_dataloader())), 1)
        with (
            replaced(trainer, "limit_train_batches", limit),
            replaced(trainer, "check_val_every_n_epoch", None),
        ):
            original()
        if within_epochs and getattr(trainer, "val_check_batch", None):
            trainer.val_check_batch = min(trainer.val_check_batch, trainer.num_training_batches)

    return wrapped(loop, "setup_data", setup_data)


def rebuild_train_loader(trainer: Any) -> None:
    trainer.fit_loop._combined_loader = None
    trainer.fit_loop.setup_data()


def end_fit(trainer: Any) -> NoReturn:
    """Before training has begun, have `fit` tear down and return as if it had finished."""
    raise namespace_of(trainer).utilities.exceptions._TunerExitException


def ran_all_batches(trainer: Any) -> bool:
    """Of the current epoch."""
    batches = trainer.fit_loop.epoch_loop.batch_progress
    return batches.current.processed >= trainer.num_training_batches


def epochs_trained(trainer: Any) -> int:
    """How many epochs have run all their batches, whether or not their last hooks have run."""
    epochs = trainer.fit_loop.epoch_progress.current
    return epochs.processed + (epochs.started > epochs.processed and ran_all_batches(trainer))


def close_restored_epoch(trainer: Any) -> None:
    """Count the epoch in which a checkpoint was saved as over, so that the next starts afresh."""
    loop = trainer.fit_loop
    for tracker in (loop.epoch_progress.total, loop.epoch_progress.current):
        tracker.ready = tracker.processed = tracker.completed = tracker.started
    loop.restarting = False
    for each in (loop, loop.epoch_loop, loop.epoch_loop.val_loop):
        each.reset_restart_stage()


def trains_in_child_processes(trainer: Any) -> bool:
    """Whether the launcher is spawn or fork, from which only the weights come back."""
    return getattr(trainer.strategy, "_start_method", "popen") != "popen"


def built_by_cli() -> bool:
    """Whether LightningCLI is constructing a module, whose hyperparameters are then its config."""
    return pl.core.mixins.hparams_mixin._given_hyperparameters.get() is not None


@contextmanager
def inference(trainer: Any) -> Iterator[None]:
    """No gradients, the Trainer's precision, and `trainer.training` off for hooks that augment.

    Compiled networks run uncompiled: each new batch size, tapped layer or set of earlier weights
    would compile them again.
    """
    stage, trainer.predicting = trainer.state.stage, True
    try:
        with (
            torch.no_grad(),
            trainer.precision_plugin.forward_context(),
            torch.compiler.set_stance("force_eager"),
        ):
            yield
    finally:
        trainer.state.stage = stage


@contextmanager
def inference_alone(module: Any) -> Iterator[None]:
    """No gradients, and for hooks that ask `self.trainer.training`, something that says no."""
    stages = dict.fromkeys(("training", "validating", "testing", "sanity_checking"), False)
    detached = getattr(module, "_trainer", True) is None
    stand_in = replaced(module, "_trainer", SimpleNamespace(**stages, predicting=True))
    with torch.no_grad(), stand_in if detached else nullcontext():
        yield
