"""Every reach into the parts of Lightning that have no public interface."""

from al_lightning.core.internals.callbacks import (
    around_stopping_check,
    averaged_model,
    is_the_tuners,
    keeps_masks,
    order_parameters,
    pruning_epochs,
    tuned_names,
)
from al_lightning.core.internals.checkpoints import resume_from, whole_checkpoint
from al_lightning.core.internals.loop import (
    around_epoch_end,
    around_optimizers,
    built_by_cli,
    close_restored_epoch,
    end_fit,
    epoch_limits,
    epochs_trained,
    inference,
    inference_alone,
    ran_all_batches,
    rebuild_train_loader,
    short_epochs,
    trains_in_child_processes,
)
from al_lightning.core.internals.patching import replaced, wrapped
from al_lightning.core.internals.validation import (
    forget_metrics,
    logger_step,
    names_logged_in_validation,
    validation_after_last_batch,
    validation_epochs,
)

__all__ = [
    "around_epoch_end",
    "around_optimizers",
    "around_stopping_check",
    "averaged_model",
    "built_by_cli",
    "close_restored_epoch",
    "end_fit",
    "epoch_limits",
    "epochs_trained",
    "forget_metrics",
    "inference",
    "inference_alone",
    "is_the_tuners",
    "keeps_masks",
    "logger_step",
    "names_logged_in_validation",
    "order_parameters",
    "pruning_epochs",
    "ran_all_batches",
    "rebuild_train_loader",
    "replaced",
    "resume_from",
    "short_epochs",
    "trains_in_child_processes",
    "tuned_names",
    "validation_after_last_batch",
    "validation_epochs",
    "whole_checkpoint",
    "wrapped",
]
