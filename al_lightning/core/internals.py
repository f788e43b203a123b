"""Every reach into the parts of Lightning that have no public interface."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from al_lightning.core.namespaces import namespace_of, pl

_MISSING = object()


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = vars(owner).get(name, _MISSING)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is _MISSING:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


def epoch_limit(trainer: Any, epochs: int) -> Any:
    """A context in which `trainer.max_epochs` reads `epochs`; the property has no setter."""
    return _replaced(trainer.fit_loop, "max_epochs", epochs)


def add_hooks(
    trainer: Any,
    before_optimizers: Callable[[], None],
    after_optimizers: Callable[[], None],
    after_epoch: Callable[[], None],
    epochs: int,
) -> ExitStack:
    """Add three hooks that Lightning lacks, until the returned stack is closed.

    Args:
        trainer: a Trainer in its `setup` phase.
        before_optimizers: runs once, when checkpoints are loaded and the module is on its device,
            but no loader has been built.
        after_optimizers: runs whenever they have been made, before a checkpoint's state enters.
        after_epoch: runs when an epoch is wholly over. `on_train_epoch_end` is too early, as the
            module's own hook, early stopping and checkpointing all come after it.
        epochs: what `max_epochs` reads in `configure_optimizers`, so that schedules fit a cycle.
    """
    setup_optimizers, end_epoch = trainer.strategy.setup_optimizers, trainer.fit_loop.on_advance_end
    pending = [before_optimizers]

    def setup_for_one_cycle(trainer: Any) -> None:
        if pending:
            pending.pop()()
        with epoch_limit(trainer, epochs):
            setup_optimizers(trainer)
        after_optimizers()

    def end_epoch_then_notify() -> None:
        end_epoch()
        after_epoch()

    hooks = ExitStack()
    hooks.enter_context(_replaced(trainer.strategy, "setup_optimizers", setup_for_one_cycle))
    hooks.enter_context(_replaced(trainer.fit_loop, "on_advance_end", end_epoch_then_notify))
    return hooks


def rebuild_train_loader(trainer: Any) -> None:
    trainer.fit_loop._combined_loader = None
    trainer.fit_loop.setup_data()


def resume_from(trainer: Any, checkpoint: dict[str, Any]) -> None:
    """From `setup`, have the fit restore this checkpoint unless it was given a `ckpt_path`."""
    trainer._checkpoint_connector._loaded_checkpoint = checkpoint


def end_fit(trainer: Any) -> NoReturn:
    """Before training has begun, have `fit` tear down and return as if it had finished."""
    raise namespace_of(trainer).utilities.exceptions._TunerExitException


def epochs_trained(trainer: Any) -> int:
    """How many epochs have run all their batches, whether or not their last hooks have run."""
    epochs, batches = trainer.fit_loop.epoch_progress, trainer.fit_loop.epoch_loop.batch_progress
    in_epoch = epochs.current.started > epochs.current.processed
    ran_all = batches.current.processed >= trainer.num_training_batches
    return epochs.current.processed + (in_epoch and ran_all)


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
    detached = getattr(module, "_trainer", _MISSING) is None
    stand_in = _replaced(module, "_trainer", SimpleNamespace(**stages, predicting=True))
    with torch.no_grad(), stand_in if detached else nullcontext():
        yield
