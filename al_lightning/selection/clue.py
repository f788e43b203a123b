"""CLUE: clustering uncertainty-weighted embeddings (Prabhu et al., ICCV 2021)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector
from al_lightning.ops.distances import centred, nearest, rescale_
from al_lightning.ops.kmeans import kmeans
from al_lightning.selection.settings import require_positive, tempered
from al_lightning.selection.uncertainty import Entropy


@dataclass(frozen=True)
class CLUE(Selector):
    """Clusters the unlabeled samples, weighted by entropy, and picks the nearest to each centre.

    Args:
        temperature: divides the logits. The authors use 1 on digits and 0.1 on DomainNet.
    """

    temperature: float = 1.0

    needs = ("features", "logits")

    def __post_init__(self) -> None:
        require_positive(self, "temperature")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        rows = scan.unlabeled_rows
        points = rescale_(centred(scan["features"])[rows])
        weights = Entropy().score(tempered(scan, self.temperature))[rows]
        return rows[_nearest_distinct(kmeans(points, count, generator, weights=weights)[0], points)]


def _nearest_distinct(centres: Tensor, points: Tensor) -> Tensor:
    """A point for each centre. If its nearest is taken, a centre takes the nearest still free."""
    picks = nearest(centres, points)[1]
    free = torch.ones(len(points), dtype=torch.bool, device=points.device)
    for centre, row in enumerate(picks.tolist()):
        if not free[row]:
            distances = nearest(points, centres[centre, None])[0]
            picks[centre] = distances.masked_fill_(~free, torch.inf).argmin()
        free[picks[centre]] = False
    return picks
