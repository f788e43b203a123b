"""Choosing among trained models with no labels, by how little their outputs still move.

From the journal version of the TOD paper (Huang et al., TNNLS 2022). Both functions take logits
of shape (models, samples, classes): each model's, and its own from one epoch earlier. A model whose
learning rate had reached zero hardly moves and wins whatever its quality, so compare models with
the same schedule.
"""

import torch
from torch import Tensor

from al_lightning.core.task import Task, as_task
from al_lightning.selection.discrepancy import output_discrepancy


def rank_models(logits: Tensor, earlier: Tensor, task: Task | str = "multiclass") -> Tensor:
    """The models' numbers, likely best first."""
    return _discrepancies(logits, earlier, task).mean(1).argsort()


def steadiest_logits(logits: Tensor, earlier: Tensor, task: Task | str = "multiclass") -> Tensor:
    """For each sample, the logits of the model that moved least on it."""
    models = _discrepancies(logits, earlier, task).argmin(0)
    return logits[models, torch.arange(len(models), device=models.device)]


def _discrepancies(logits: Tensor, earlier: Tensor, task: Task | str) -> Tensor:
    if logits.shape != earlier.shape or logits.ndim < 3:
        raise ValueError(
            "Both must have shape (models, samples, classes), not "
            f"{tuple(logits.shape)} and {tuple(earlier.shape)}."
        )
    moved = output_discrepancy(
        logits.flatten(0, 1).float(), earlier.flatten(0, 1).float(), as_task(task)
    )
    if not moved.isfinite().all():
        raise ValueError("The logits hold NaN or infinite values.")
    return moved.view(logits.shape[:2])
