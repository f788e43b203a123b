"""Unsupervised selective labeling (Wang, Lian and Yu, ECCV 2022)."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict, Unpack

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector
from al_lightning.ops.distances import (
    centred,
    row_blocks,
    squared_distances,
    squared_norms,
)
from al_lightning.ops.groups import group_argmax
from al_lightning.ops.kmeans import kmeans
from al_lightning.ops.neighbours import nearest_neighbours
from al_lightning.selection.settings import require_positive

_COLUMNS = ("neighbours", "passes", "strength", "power", "momentum", "horizon", "radius")
_PRESETS: dict[str, tuple[Any, ...]] = {
    "cifar10": (400, 10, 0.5, 0.5, 0.9, None, 4.0),
    "cifar100": (400, 10, 1.0, 1.0, 0.9, None, 1.0),
    "imagenet-moco": (20, 2, 1.5, 0.5, 0.0, 128, None),
    "imagenet-clip": (20, 2, 0.05, 1.0, 0.0, 32, None),
}
_MOST_NEIGHBOURS = 100
_ZERO = 1e-6  # of the mean squared norm: a smaller squared distance is only rounding


class Settings(TypedDict, total=False):
    neighbours: int | None
    passes: int
    strength: float
    power: float
    momentum: float
    horizon: int | None
    radius: float | None
    normalize: bool
    exact: bool | None


@dataclass(frozen=True)
class USL(Selector):
    """Picks a dense sample from each cluster, and pushes different clusters' picks apart.

    A sample's score is its density, less `strength` times the sum of d² ** -`power` over the picks
    of other clusters. With `power=1` both terms have the same unit, so one strength suits any
    encoder. In later rounds, clusters that hold a label get no pick, and labeled samples repel.

    Args:
        neighbours: density is one over the mean squared distance to this many, itself included.
            By default, the mean size of a cluster, but no more than 100.
        passes: how many times every cluster picks. With 1, nothing repels.
        strength: the paper's λ.
        power: the paper's α.
        momentum: the share of the repulsion that is kept from the pass before.
        horizon: only this many of a sample's nearest picks repel it; None for all.
        radius: only picks within this squared distance repel; None for all.
        normalize: scale the features to unit length first.
        exact: force exact or approximate neighbours. By default the size decides.
    """

    neighbours: int | None = None
    passes: int = 3
    strength: float = 0.5
    power: float = 1.0
    momentum: float = 0.5
    horizon: int | None = 4
    radius: float | None = None
    normalize: bool = True
    exact: bool | None = None

    needs = ("features",)

    def __post_init__(self) -> None:
        require_positive(self, "passes", "power", "horizon", "radius")
        if self.neighbours is not None and self.neighbours < 2:
            raise ValueError(f"USL needs at least 2 neighbours, not {self.neighbours}.")
        if not 0 <= self.strength < torch.inf:
            raise ValueError(f"USL needs strength of 0 or more, not {self.strength}.")
        if not 0 <= self.momentum < 1:
            raise ValueError(f"USL needs momentum from 0 to below 1, not {self.momentum}.")

    @classmethod
    def preset(cls, name: str, **changes: Unpack[Settings]) -> Self:
        """The authors' settings: "cifar10", "cifar100", "imagenet-moco" or "imagenet-clip"."""
        if name not in _PRESETS:
            raise ValueError(f"Unknown preset {name!r}; choose from {', '.join(_PRESETS)}.")
        return replace(cls(**dict(zip(_COLUMNS, _PRESETS[name], strict=True))), **changes)

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        if count == len(scan.unlabeled_rows):
            return scan.unlabeled_rows
        points = centred(scan["features"], unit_length=self.normalize)
        total = int(scan.labeled.sum()) + count
        clusters = kmeans(points, total, generator).clusters
        k = self.neighbours or max(2, min(_MOST_NEIGHBOURS, len(points) // total))
        density = self.density(points, k, generator)
        return self.pick_from_clusters(points, density, clusters, scan.labeled, count)

    def density(self, points: Tensor, k: int, generator: Generator) -> Tensor:
        """One over the mean squared distance to the `k` nearest points, itself included."""
        k = min(k, len(points))
        distances = nearest_neighbours(points, k - 1, generator, exact=self.exact).distances
        return 1 / (distances.sum(1) / k).clamp_min(_resolution(points))

    def pick_from_clusters(
        self, points: Tensor, density: Tensor, clusters: Tensor, labeled: Tensor, count: int
    ) -> Tensor:
        """The regularized picks of the `count` largest clusters that hold no label."""
        sizes = clusters.bincount().index_fill_(0, clusters[labeled], 0)
        chosen = sizes.argsort(descending=True, stable=True)[:count]
        chosen = chosen[sizes[chosen] > 0]
        fixed = labeled.nonzero().flatten()
        repulsion = torch.zeros_like(density)
        picks = group_argmax(density, clusters, len(sizes))[chosen]
        for _ in range(self.passes - 1):
            latest = self._repulsion(points, clusters, torch.cat([fixed, picks]))
            repulsion.lerp_(latest, 1 - self.momentum)
            picks = group_argmax(density - self.strength * repulsion, clusters, len(sizes))[chosen]
        # Copies can leave too few clusters.
        spare = (~labeled).index_fill_(0, picks, False).nonzero().flatten()
        scores = (density - self.strength * repulsion)[spare]
        return torch.cat([picks, spare[scores.topk(count - len(picks)).indices]])

    def _repulsion(self, points: Tensor, clusters: Tensor, picks: Tensor) -> Tensor:
        sources, floor, sums = points[picks], _resolution(points), []
        for rows in row_blocks(points, max(sources.shape)):
            distances = squared_distances(points[rows], sources)
            owners = clusters[picks]
            if self.horizon is not None and self.horizon < len(picks):
                distances, columns = distances.topk(self.horizon, largest=False, sorted=False)
                owners = owners[columns]
            repels = owners != clusters[rows, None]
            if self.radius is not None:
                repels &= distances < self.radius
            sums.append(distances.clamp_min_(floor).pow_(-self.power).where(repels, 0).sum(1))
        return torch.cat(sums)


def _resolution(points: Tensor) -> float:
    return _ZERO * float(squared_norms(points).mean()) or 1.0
