"""Metrics for predictions that are partly known classes and partly unnamed groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import mutual_info_score
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from al_lightning.core.task import Multiclass


class OpenWorldMetrics(Metric):
    """The ORCA paper's figures, and two that do not match groups to classes.

    - `seen_accuracy`: plain accuracy on the classes below `seen_classes`.
    - `novel_accuracy`, `novel_nmi`: on the other classes, under the best one-to-one matching. As in
      the paper, a seen head may be matched too.
    - `all_accuracy`: one matching over all samples.
    - `novel_detected`: the share of novel samples that were not put in a seen class.
    - `accuracy`: with no matching, which rises as groups are named.

    A figure with no samples is left out.

    Args:
        seen_classes: how many classes were known at the start.
        size: a bound on all class and head numbers.
    """

    full_state_update = False
    counts: Tensor

    def __init__(self, seen_classes: int, size: int = 256, **options: Any) -> None:
        super().__init__(**options)
        self.seen_classes = seen_classes
        self.add_state("counts", torch.zeros(size, size, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, preds: Tensor, target: Tensor) -> None:
        heads = preds.argmax(1) if preds.ndim == 2 else preds
        self.counts.index_put_((target, heads), torch.ones_like(heads), accumulate=True)

    def compute(self) -> dict[str, Tensor]:
        counts = self.counts.cpu().numpy()
        seen, novel = np.split(counts, [self.seen_classes])
        values = {"all_accuracy": _matched(counts)}
        if seen.any():
            values["seen_accuracy"] = seen.trace() / seen.sum()
            values["accuracy"] = counts.trace() / counts.sum()
        if novel.any():
            values["novel_accuracy"], values["novel_nmi"] = _matched(novel), _nmi(novel)
            values["novel_detected"] = novel[:, self.seen_classes :].sum() / novel.sum()
        return {
            name: torch.tensor(float(value), device=self.device) for name, value in values.items()
        }


def _matched(counts: Any) -> float:
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / max(counts.sum(), 1)


def _nmi(counts: Any) -> float:
    def information(table: Any) -> float:
        return mutual_info_score(None, None, contingency=table)

    mean_entropy = np.mean([information(np.diag(counts.sum(axis))) for axis in (0, 1)])
    return information(counts) / mean_entropy if mean_entropy > 1e-12 else 1.0


@dataclass(frozen=True)
class OpenWorld(Multiclass):
    """Classification in which labels may name classes that the network has no head for."""

    seen_classes: int = 0
    size: int = 256

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Zero for classes that were not seen, as their heads have no fixed meaning."""
        return super().losses(outputs, labels.where(labels < self.seen_classes, self.ignore_index))

    def metrics(self, outputs: Tensor) -> MetricCollection:
        return MetricCollection([OpenWorldMetrics(self.seen_classes, self.size)])
