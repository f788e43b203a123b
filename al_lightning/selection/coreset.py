"""Core-set selection (Sener and Savarese, ICLR 2018)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Random, Selector
from al_lightning.ops.cover import farthest_first
from al_lightning.ops.distances import centred, rescale_


@dataclass(frozen=True)
class CoreSet(Selector):
    """Picks the sample farthest from all that are labeled or picked, again and again.

    With nothing labeled, the first pick is random. It seeks outliers, so it suits large budgets.
    """

    needs = ("features",)

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        points = rescale_(centred(scan["features"]))
        if scan.labeled.any():
            return farthest_first(points, count, scan.labeled)
        first = Random().pick(scan, 1, generator)
        rest = farthest_first(points, count - 1, scan.labeled.index_fill(0, first, True))
        return torch.cat([first, rest])
