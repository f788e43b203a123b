"""TypiClust (Hacohen, Dekel and Weinshall, ICML 2022)."""

from collections import deque
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector
from al_lightning.ops.distances import centred
from al_lightning.ops.groups import group_members
from al_lightning.ops.kmeans import kmeans
from al_lightning.ops.neighbours import nearest_neighbours
from al_lightning.selection.settings import require_positive

_TINY_CLUSTER = 5


@dataclass(frozen=True)
class TypiClust(Selector):
    """Visits clusters, the least labeled and then the largest first, and picks their densest.

    Clusters of five samples or fewer are left out until all the others are used up.

    Args:
        neighbours: how many measure a sample's density; at most half of its cluster.
        max_clusters: a cap on the clusters, which otherwise number the labels after this round.
        normalize: scale the features to unit length first.
        exact: force exact or approximate neighbours. By default a cluster's size decides.
    """

    neighbours: int = 20
    max_clusters: int = 500
    normalize: bool = True
    exact: bool | None = None

    needs = ("features",)

    def __post_init__(self) -> None:
        require_positive(self, "neighbours", "max_clusters")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        points = centred(scan["features"], unit_length=self.normalize)
        total = min(int(scan.labeled.sum()) + count, self.max_clusters)
        members = group_members(kmeans(points, total, generator).clusters, total)
        ranked = sorted(members, key=lambda rows: (int(scan.labeled[rows].sum()), -len(rows)))
        queue = deque(rows[~scan.labeled[rows]] for rows in ranked if len(rows) > _TINY_CLUSTER)
        reserve = [rows[~scan.labeled[rows]] for rows in ranked if len(rows) <= _TINY_CLUSTER]
        picks: list[Tensor] = []
        while len(picks) < count:
            queue = queue or deque(reserve)
            if len(rows := queue.popleft()):
                picks.append(rows[self._most_typical(points[rows], generator)])
                queue.append(rows[rows != picks[-1]])
        return torch.stack(picks)

    def _most_typical(self, points: Tensor, generator: Generator) -> int:
        if len(points) == 1:
            return 0
        k = min(self.neighbours, len(points) // 2)
        distances = nearest_neighbours(points, k, generator, exact=self.exact).distances
        return int(distances.sum(1).argmin())
