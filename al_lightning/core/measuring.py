"""Metrics over a held-out set, of which some or all labels may be hidden."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from al_lightning.core.task import Multiclass, Task

_IGNORED = -100


class _Known(NamedTuple):
    """The samples that have a label. `hidden` marks their pixels or tags that have none."""

    outputs: Tensor
    labels: Tensor
    hidden: Tensor | None = None

    def marked(self, ignore_index: int | None) -> tuple[Tensor, Tensor]:
        """With this number for what is hidden; given none, with that taken out."""
        outputs, labels, hidden = self
        if hidden is None:
            return outputs, labels
        if ignore_index is not None:
            return outputs, labels.masked_fill(hidden, ignore_index)
        if outputs.shape == labels.shape:
            return outputs[~hidden], labels[~hidden]
        # As one image of a single column, for metrics that count the axes.
        column = (-1, *[1] * (labels.ndim - 2))
        pixels = outputs.movedim(1, 0)[:, ~hidden]
        return pixels.reshape(1, len(pixels), *column), labels[~hidden].reshape(1, *column)


class _Tally(Metric):
    """The number of labeled samples and the sum of their losses, over all ranks."""

    samples: Tensor
    loss: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("samples", torch.tensor(0), "sum")
        self.add_state("loss", torch.tensor(0.0, dtype=torch.float32), "sum")

    def update(self, samples: int, mean_loss: Tensor | float) -> None:
        self.samples += samples
        self.loss += samples * mean_loss

    def compute(self) -> tuple[Tensor, Tensor]:
        return self.samples, self.loss / self.samples


class Measurement:
    """One pass over one set. Under DDP, every rank must call `compute`.

    Args:
        metrics: fresh ones, which it takes over.
        ignored: a label that counts as hidden, besides those that the task knows.
        with_loss: whether to report the task's loss too.
    """

    def __init__(
        self,
        task: Task,
        metrics: MetricCollection,
        device: torch.device,
        ignored: int | None = None,
        with_loss: bool = False,
    ) -> None:
        self.task, self.metrics, self.ignored = task, metrics.to(device), ignored
        self._each = [*self.metrics.values()]
        self._with_loss, self._tally = with_loss, _Tally().to(device)
        self._tally.update(0, 0.0)
        self._only_minus_ones = True

    def update(self, outputs: Tensor, labels: Any) -> None:
        if (known := self._known(outputs, labels)) is None:
            return
        for metric in self._each:
            settings = vars(metric)  # a wrapper shows its inner metric's, but cannot change them
            if known.hidden is not None and settings.get("ignore_index", 0) is None:
                settings["ignore_index"] = _IGNORED
            metric.update(*known.marked(settings.get("ignore_index")))
        ignore_index = self.task.ignore_index if isinstance(self.task, Multiclass) else None
        loss = self.task.loss(*known.marked(ignore_index)) if self._with_loss else 0.0
        self._tally.update(len(known.outputs), loss)
        # A regression target may be -1, but a set that has no other is hidden like any such set.
        if self._only_minus_ones:
            signed = isinstance(labels, Tensor) and labels.is_signed()
            self._only_minus_ones = signed and bool((labels == -1).all())

    def compute(self, fewest_labels: int = 1) -> dict[str, Tensor]:
        """The metrics by name, or none if too few samples had a label."""
        if self._only_minus_ones:
            self._tally.samples.zero_()
        samples, loss = self._tally.compute()
        if samples < fewest_labels:
            return {}
        return ({"loss": loss} if self._with_loss else {}) | self.metrics.compute()

    def _known(self, outputs: Tensor, labels: Any) -> _Known | None:
        if labels is None:
            return None
        if not isinstance(labels, Tensor):
            return _Known(outputs, self.task.align(outputs, labels))
        labels = labels.as_subclass(Tensor)
        numbers = labels if labels.is_floating_point() else labels.long()
        hidden = self.task.hidden(outputs, numbers)
        if self.ignored is not None:
            hidden = hidden | (numbers == self.ignored)
        if not hidden.any():
            return _Known(outputs, self.task.align(outputs, labels))
        if hidden.all():
            return None
        labels = self.task.align(outputs, numbers.masked_fill(hidden, 0))
        hidden = hidden.reshape(labels.shape)
        rows = ~hidden.reshape(len(hidden), -1).all(1)
        return _Known(outputs[rows], labels[rows], hidden[rows] if hidden[rows].any() else None)
