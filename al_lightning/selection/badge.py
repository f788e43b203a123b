"""BADGE: batch active learning by diverse gradient embeddings (Ash et al., ICLR 2020)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector
from al_lightning.core.task import Multiclass
from al_lightning.ops.distances import rescale_, row_blocks, squared_norms
from al_lightning.ops.draws import draw_distinct, draw_weighted

_PROPOSALS = 128


@dataclass(frozen=True)
class BADGE(Selector):
    """Spreads picks over the last layer's gradients, so they are both uncertain and unalike.

    The first pick has the longest gradient. Each later one is drawn in proportion to its squared
    distance from the nearest earlier pick, as in k-means++.
    """

    needs = ("features", "logits")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        rows = scan.unlabeled_rows
        gradients = _Gradients(_residuals(scan)[rows], scan["features"].index_select(0, rows))
        picks = new = gradients.norms.argmax()[None]
        gaps = torch.full_like(gradients.norms, torch.inf)
        while len(picks) < count:
            for block in row_blocks(gaps, len(new)):
                gaps[block].clamp_max_(gradients.distances(block, new).amin(1))
            if gaps.index_fill_(0, new, 0).any():
                new = _draw_several(gradients, gaps, count - len(picks), generator)
            else:  # only copies of the picks are left
                rest = draw_distinct(len(rows), count, generator, rows.device)
                new = rest[~torch.isin(rest, picks)][: count - len(picks)]
            picks = torch.cat([picks, new])
        return rows[picks]


class _Gradients:
    """Outer products of residuals and features, kept as their two factors."""

    def __init__(self, residuals: Tensor, features: Tensor) -> None:
        self.residuals, self.features = rescale_(residuals), rescale_(features)
        self.norms = squared_norms(residuals) * squared_norms(features)

    def distances(self, rows: Tensor | slice, columns: Tensor) -> Tensor:
        """Squared, from <a ⊗ h, b ⊗ g> = <a, b> <h, g>."""
        dots = self.residuals[rows] @ self.residuals[columns].T
        dots *= self.features[rows] @ self.features[columns].T
        return dots.mul_(-2).add_(self.norms[rows, None]).add_(self.norms[columns]).relu_()


def _residuals(scan: Scan) -> Tensor:
    """The loss gradient at the logits if the predictions were right, averaged over pixels."""
    log_probabilities = scan.log_probabilities()
    top = log_probabilities.argmax(1, keepdim=True)
    others = log_probabilities.exp().scatter_(1, top, 0)
    # The top probability less one would round to zero for a confident model.
    residuals = others.scatter_(1, top, -others.sum(1, keepdim=True))
    if residuals.ndim > 2 and isinstance(scan.task, Multiclass):
        return residuals.flatten(2).mean(2)
    return residuals.flatten(1)


def _draw_several(gradients: _Gradients, gaps: Tensor, most: int, generator: Generator) -> Tensor:
    """The next draws of k-means++, with no pass over the pool between them.

    All are proposed from the same gaps. Each is kept with the chance of its present gap over that
    old one, which makes the distribution exact.
    """
    proposals = draw_weighted(gaps, _PROPOSALS, generator)
    between = gradients.distances(proposals, proposals)
    between = between.masked_fill_(proposals[:, None] == proposals, 0).cpu()
    bars = torch.rand(_PROPOSALS, generator=generator) * gaps[proposals].cpu()
    too_close = (between <= bars[:, None]).tolist()
    kept: list[int] = []
    for proposal, clashes in enumerate(too_close):
        if not any(clashes[earlier] for earlier in kept):
            kept.append(proposal)
    return proposals[kept[:most]]
