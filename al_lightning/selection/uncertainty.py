"""The three classic readings of one prediction's uncertainty."""

from dataclasses import dataclass

import torch
from torch import Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Pointwise
from al_lightning.core.task import sample_mean


@dataclass(frozen=True)
class LeastConfidence(Pointwise):
    """One minus the top probability."""

    needs = ("logits",)

    def score(self, scan: Scan) -> Tensor:
        return sample_mean(-scan.log_probabilities().amax(1).expm1())


@dataclass(frozen=True)
class Margin(Pointwise):
    """One minus the gap between the top two probabilities."""

    needs = ("logits",)

    def score(self, scan: Scan) -> Tensor:
        first, second = scan.log_probabilities().topk(2, dim=1).values.unbind(1)
        return sample_mean(second.exp() - first.expm1())


@dataclass(frozen=True)
class Entropy(Pointwise):
    """The entropy of the predicted distribution, in nats."""

    needs = ("logits",)

    def score(self, scan: Scan) -> Tensor:
        return sample_mean(torch.special.entr(scan.log_probabilities().exp()).sum(1))
