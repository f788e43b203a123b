"""MaxHerding (Bae, Noh and Sutherland, ECCV 2024) and its uncertainty-weighted form."""

from dataclasses import dataclass

from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector
from al_lightning.ops.cover import kernel_cover
from al_lightning.ops.distances import centred, squared_norms
from al_lightning.ops.neighbours import nearest_neighbours
from al_lightning.selection.settings import require_positive, tempered
from al_lightning.selection.uncertainty import Margin

_NEAR_COPY = 0.05  # of a typical point's distance from the middle of the pool


@dataclass(frozen=True)
class MaxHerding(Selector):
    """Picks so that every sample has a labeled one nearby, under the kernel exp(-d² / sigma²).

    Args:
        sigma: the width of the kernel.
        normalize: scale the features to unit length first.
        exact: force the exact greedy method or the regional one. By default the size decides.
    """

    sigma: float = 1.0
    normalize: bool = True
    exact: bool | None = None

    needs = ("features",)

    def __post_init__(self) -> None:
        require_positive(self, "sigma")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        points = centred(scan["features"], unit_length=self.normalize)
        return kernel_cover(
            points, count, scan.labeled, generator, sigma=self.sigma, exact=self.exact
        )


@dataclass(frozen=True)
class UncertaintyHerding(Selector):
    """MaxHerding that values each covered sample by its margin uncertainty.

    From Bae, Oliveira and Sutherland, ICLR 2025. The kernel narrows as labels arrive, which moves
    it from coverage towards margin sampling.

    Args:
        sigma: the width of the kernel. By default, the smallest distance between two labeled
            samples that are not near copies.
        temperature: divides the logits. The authors calibrate it on a second, held-out fit.
        normalize: scale the features to unit length first.
        exact: force the exact greedy method or the regional one. By default the size decides.
    """

    sigma: float | None = None
    temperature: float = 1.0
    normalize: bool = True
    exact: bool | None = None

    needs = ("features", "logits")

    def __post_init__(self) -> None:
        require_positive(self, "sigma", "temperature")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        points = centred(scan["features"], unit_length=self.normalize)
        return kernel_cover(
            points,
            count,
            scan.labeled,
            generator,
            sigma=self.sigma or self._labeled_spacing(points, scan.labeled, generator),
            weights=Margin().score(tempered(scan, self.temperature)),
            exact=self.exact,
        )

    def _labeled_spacing(self, points: Tensor, labeled: Tensor, generator: Generator) -> float:
        known = points[labeled].unique(dim=0)
        if len(known) < 2:
            return 1.0
        gaps = nearest_neighbours(known, 1, generator, exact=self.exact).distances.sqrt()
        floor = _NEAR_COPY * float(squared_norms(points).mean().sqrt())
        gaps = gaps[gaps > floor]
        return float(gaps.min()) if len(gaps) else floor
