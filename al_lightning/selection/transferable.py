"""The query of Transferable Query Selection, after Fu, Cao, Wang and Long (CVPR 2021)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Pointwise


@dataclass(frozen=True)
class TransferableQuery(Pointwise):
    """Draws among the samples that are contested, uncertain and typical of the target domain.

    `committee_logits` has shape (samples, heads, classes). `domain_logit` is one number a sample.

    Args:
        committee: the weight of the heads' disagreement.
        uncertainty: the weight of their small margins.
        domainness: the weight of a Gaussian in the probability of being from the target.
        peak: the mean of that Gaussian.
        spread: its standard deviation.
        shortlist: the draw is among this many times the picks; 1 takes the highest scores.
    """

    committee: float = 1.0
    uncertainty: float = 1.0
    domainness: float = 1.0
    peak: float = 0.75
    spread: float = 0.4
    shortlist: float = 4.0

    needs = ("committee_logits", "domain_logit")

    def __post_init__(self) -> None:
        if min(self.committee, self.uncertainty, self.domainness) < 0:
            raise ValueError("The weights of the three scores cannot be negative.")
        if self.shortlist < 1 or self.spread <= 0:
            raise ValueError("shortlist must be at least 1, and spread must be positive.")

    def parts(self, scan: Scan) -> dict[str, Tensor]:
        logits = scan["committee_logits"]
        if logits.ndim != 3 or min(logits.shape[1:]) < 2 or scan["domain_logit"].ndim != 1:
            raise ValueError(
                "committee_logits must have shape (samples, 2 or more heads, classes), and "
                "domain_logit shape (samples,)."
            )
        probabilities = logits.softmax(2)
        first, second = probabilities.topk(2, dim=2).values.unbind(2)
        offset = (scan["domain_logit"].sigmoid() - self.peak) / self.spread
        # Written out, as `std` over a short middle axis takes ten times as long.
        deviations = probabilities - probabilities.mean(1, keepdim=True)
        return {
            "committee": (deviations.square().sum(1) / (logits.shape[1] - 1)).sqrt().mean(1),
            "uncertainty": (1 - first + second).mean(1),
            "domainness": (-offset.square() / 2).exp(),
        }

    def score(self, scan: Scan) -> Tensor:
        return torch.stack(
            [getattr(self, name) * part for name, part in self.parts(scan).items()]
        ).sum(0)

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        scores = self.scores_of(scan)
        scored = Scan({"score": scores}, scan.labeled)
        rows = super().pick(scored, round(self.shortlist * count), generator)
        weights = scores[rows].cpu().double().clamp_min(1e-300)  # all zero is then an even draw
        return rows[
            torch.multinomial(weights / weights.max(), count, generator=generator).to(rows.device)
        ]
