"""What a network's outputs mean: their loss, their metrics and their reading as probabilities."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

if TYPE_CHECKING:
    from torchmetrics import MetricCollection

_NAME_THE_TASK = (
    "If this is not classification, pass task='binary', 'multilabel' or 'regression' "
    "to the datamodule."
)
_UNLABELED_PIXEL = 255


def sample_mean(values: Tensor) -> Tensor:
    """Average over everything but the first axis: over pixels, tokens or labels."""
    return values.flatten(1).mean(1) if values.ndim > 1 else values


class Task(ABC):
    @abstractmethod
    def class_logits(self, outputs: Tensor) -> Tensor:
        """Logits with the competing classes on axis 1. Later axes are separate decisions."""

    def predictions(self, outputs: Tensor) -> Tensor:
        """The values in which two models' outputs are compared."""
        return self.class_logits(outputs).softmax(1)

    @abstractmethod
    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The supervised loss of each sample."""

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.losses(outputs, labels).mean()

    @abstractmethod
    def metrics(self, outputs: Tensor) -> "MetricCollection":
        """Fresh metrics for a network with outputs of this shape."""

    def align(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The labels in the shape and type that the loss and the metrics take."""
        _check_is_tensor(labels)
        if labels.numel() != outputs.numel():
            raise ValueError(
                f"Labels of shape {tuple(labels.shape)} do not fit outputs of shape "
                f"{tuple(outputs.shape)}."
            )
        return labels.reshape_as(outputs)

    def check(self, outputs: Tensor) -> None:
        """Refuse, or warn of, outputs that this task would misread."""
        return

    def logits_from(self, probabilities: Tensor) -> Tensor:
        """The outputs that this task reads, for a network that ends in a softmax or a sigmoid."""
        return probabilities

    def hidden(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Which entries of the labels only stand in for one that is not known."""
        return labels.isnan()


@dataclass(frozen=True)
class Multiclass(Task):
    """One class for each sample, or for each pixel when outputs are (N, classes, H, W)."""

    ignore_index: int = -100

    def class_logits(self, outputs: Tensor) -> Tensor:
        return outputs

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        labels = self.align(outputs, labels)
        each = F.cross_entropy(outputs, labels, ignore_index=self.ignore_index, reduction="none")
        if each.ndim == 1:
            return each
        counted = (labels != self.ignore_index).flatten(1).sum(1)
        return each.flatten(1).sum(1) / counted.clamp_min(1)

    def metrics(self, outputs: Tensor) -> "MetricCollection":
        # torchmetrics imports plotting and SciPy, which `select` has no use for.
        from torchmetrics import MetricCollection
        from torchmetrics.classification import MulticlassAccuracy, MulticlassJaccardIndex

        classes, ignored = outputs.shape[1], self.ignore_index
        metrics = MetricCollection(
            {"accuracy": MulticlassAccuracy(classes, average="micro", ignore_index=ignored)}
        )
        if outputs.ndim > 2:
            metrics.add_metrics({"miou": MulticlassJaccardIndex(classes, ignore_index=ignored)})
        return metrics

    def align(self, outputs: Tensor, labels: Tensor) -> Tensor:
        _check_is_tensor(labels)
        shape = (len(outputs), *outputs.shape[2:])
        if labels.ndim > 2 and labels.shape == outputs.shape and (labels.sum(1) == 1).all():
            return labels.float().argmax(1)  # one-hot masks
        if labels.numel() != torch.Size(shape).numel() or not _are_whole(labels):
            raise ValueError(
                f"Outputs of shape {tuple(outputs.shape)} need whole class numbers of shape "
                f"{shape}, but the labels are {labels.dtype} of shape {tuple(labels.shape)}. "
                + _NAME_THE_TASK
            )
        return labels.reshape(shape).long()

    def logits_from(self, probabilities: Tensor) -> Tensor:
        return _finite_log(probabilities)

    def hidden(self, outputs: Tensor, labels: Tensor) -> Tensor:
        hidden = labels.isnan() | (labels < 0) | (labels == self.ignore_index)
        if outputs.ndim > 2 and outputs.shape[1] <= _UNLABELED_PIXEL:
            hidden |= labels == _UNLABELED_PIXEL
        return hidden

    def check(self, outputs: Tensor) -> None:
        if outputs.ndim < 2 or outputs.shape[1] < 2:
            raise ValueError(
                "Logits need a column for each of two or more classes, but have shape "
                f"{tuple(outputs.shape)}. " + _NAME_THE_TASK
            )
        head = outputs[:64].detach().float()
        if len(head) and head.min() >= 0 and (head.sum(1) - 1).abs().max() < 1e-2:
            warnings.warn(
                "These outputs look like probabilities, and softmax will be applied to them "
                "again. Return logits: remove the last softmax, or take the logarithm.",
                stacklevel=2,
            )


@dataclass(frozen=True)
class Multilabel(Task):
    """A yes-or-no decision for each output logit."""

    def class_logits(self, outputs: Tensor) -> Tensor:
        return torch.stack([torch.zeros_like(outputs), outputs], dim=1)

    def logits_from(self, probabilities: Tensor) -> Tensor:
        return _finite_log(probabilities) - _finite_log(1 - probabilities)

    def hidden(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return labels.isnan() | (labels < 0)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = self.align(outputs, labels).to(outputs.dtype)
        return sample_mean(F.binary_cross_entropy_with_logits(outputs, wanted, reduction="none"))

    def metrics(self, outputs: Tensor) -> "MetricCollection":
        from torchmetrics import MetricCollection
        from torchmetrics.classification import BinaryAccuracy, BinaryF1Score
        from torchmetrics.wrappers import LambdaInputTransformer

        # Left alone, torchmetrics takes a batch of logits between 0 and 1 for probabilities.
        return MetricCollection(
            {
                name: LambdaInputTransformer(metric, torch.sigmoid)
                for name, metric in [("accuracy", BinaryAccuracy()), ("f1", BinaryF1Score())]
            },
            compute_groups=False,
        )


@dataclass(frozen=True)
class Regression(Task):
    """Real-valued outputs, under a squared error."""

    def class_logits(self, outputs: Tensor) -> Tensor:
        raise ValueError(
            "This selector or method needs class probabilities, which regression does not have. "
            "COD, EMAOD and the selectors that use only features work on any task."
        )

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.unsqueeze(1)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return sample_mean((outputs - self.align(outputs, labels)).square())

    def metrics(self, outputs: Tensor) -> "MetricCollection":
        from torchmetrics import MeanAbsoluteError, MeanSquaredError, MetricCollection

        return MetricCollection(
            {"rmse": MeanSquaredError(squared=False), "mae": MeanAbsoluteError()},
            compute_groups=False,
        )


def _finite_log(probabilities: Tensor) -> Tensor:
    """A sure network gives exact zeros, and an infinite logit would pass for divergence."""
    return probabilities.clamp_min(torch.finfo(probabilities.dtype).tiny).log()


def _check_is_tensor(labels: object) -> None:
    if not isinstance(labels, Tensor):
        raise ValueError(f"The labels of a batch must be a tensor, not a {type(labels).__name__}.")


def _are_whole(labels: Tensor) -> bool:
    unchecked = not labels.is_floating_point() or torch.compiler.is_compiling()
    return unchecked or bool((labels == labels.round()).all())


_TASKS: dict[str, Task] = {
    "multiclass": Multiclass(),
    "segmentation": Multiclass(ignore_index=_UNLABELED_PIXEL),
    "binary": Multilabel(),
    "multilabel": Multilabel(),
    "regression": Regression(),
}


def as_task(task: Task | str) -> Task:
    if isinstance(task, Task):
        return task
    if task not in _TASKS:
        raise ValueError(f"Unknown task {task!r}; choose from {', '.join(_TASKS)}.")
    return _TASKS[task]
