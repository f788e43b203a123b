"""FixMatch (Sohn et al., NeurIPS 2020)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.averaged import WithTeacher
from al_lightning.methods.options import PseudoLabelingOptions, TeacherOptions


def pseudo_label_loss(strong: Tensor, pseudo_labels: Tensor, kept: Tensor) -> Tensor:
    """Cross-entropy on the kept samples, divided by all, so that it grows with confidence."""
    return (F.cross_entropy(strong, pseudo_labels, reduction="none") * kept).mean()


class PseudoLabeling(WithTeacher):
    """Trains a strong view on the class of the weak one. Calls the weight-averaged network.

    Args:
        network: maps a batch of inputs to logits.
        weight: of the pseudo-label term.
    """

    unlabeled_views = ("weak", "strong")
    teacher_runs_in_training = False

    def __init__(
        self, network: nn.Module, *, weight: float = 1.0, **options: Unpack[TeacherOptions]
    ) -> None:
        super().__init__(network, **options)
        self.weight = weight

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.task.class_logits(torch.empty(0))  # a task with no classes is refused before training

    def forward(self, inputs: Any) -> Tensor:
        return self.teacher(inputs)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, *unlabeled = self.student(*batch.labeled, *batch.unlabeled)
        # A row for each decision, so that pixels and multiple labels need no code of their own.
        weak, strong = (
            self.task.class_logits(each.float()).movedim(1, -1).flatten(0, -2) for each in unlabeled
        )
        terms = self.unlabeled_losses(weak.detach().softmax(1), strong)
        return {"supervised": self.task.loss(logits, batch.labels), **terms}

    def unlabeled_losses(self, weak: Tensor, strong: Tensor) -> dict[str, Tensor]:
        """From the weak view's probabilities and the strong view's logits."""
        raise NotImplementedError


class FixMatch(PseudoLabeling):
    """Keeps the pseudo-labels that reach a fixed confidence.

    Args:
        network: maps a batch of inputs to logits.
        threshold: that confidence.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        threshold: float = 0.95,
        **options: Unpack[PseudoLabelingOptions],
    ) -> None:
        super().__init__(network, **options)
        self.threshold = threshold

    def unlabeled_losses(self, weak: Tensor, strong: Tensor) -> dict[str, Tensor]:
        confidence, classes = weak.max(1)
        kept = confidence >= self.threshold
        return {"pseudo_label": self.weight * pseudo_label_loss(strong, classes, kept)}
