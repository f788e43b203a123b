"""What the default model asks to have labeled."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector, shuffled
from al_lightning.recipes.fitting import Fit
from al_lightning.recipes.geometry import Geometry
from al_lightning.selection.herding import MaxHerding, UncertaintyHerding

_OUTSIDERS, _OUTSIDERS_A_PICK, _ROWS_AT_ONCE = 1000, 3, 4096
_TEMPERATURE, _NARROWING = 1.4, 0.15


@dataclass(frozen=True)
class NarrowingHerding(Selector):
    """`UncertaintyHerding` under a kernel that narrows with the number of labels.

    Args:
        sigma: the width of the kernel at 160 labels.
    """

    sigma: float

    needs = ("features", "logits")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        sigma = self.sigma * (160 / (int(scan.labeled.sum()) + count)) ** _NARROWING
        return UncertaintyHerding(sigma, _TEMPERATURE, exact=False).pick(scan, count, generator)


FIRST = MaxHerding(sigma=0.7, exact=False)


def later(has_hints: bool) -> Selector:
    """Covering the pool matters less if hints have done so."""
    return NarrowingHerding(0.3 if has_hints else 0.55)


class Candidates(NamedTuple):
    rows: Tensor
    features: Tensor
    logits: Tensor | None


def candidates(
    geometry: Geometry, fit: Fit | None, covered: Tensor, hidden: Tensor, count: int, seed: int
) -> Candidates:
    """The anchors, the covered rows, and of all other rows those that look most doubtful.

    Args:
        geometry: of the pool.
        fit: the model, if there is one. Without it, the other rows are random ones.
        covered: the rows that have a label, or will not get one.
        hidden: the rows that must take no part.
        count: how many picks are wanted.
        seed: of the random rows.
    """
    covered, hidden = covered.to(geometry.device), hidden.to(geometry.device)
    outside = torch.ones(len(geometry.features), dtype=torch.bool, device=geometry.device)
    outside[torch.cat([geometry.anchors, covered, hidden])] = False
    others = shuffled(outside.nonzero().flatten(), Generator().manual_seed(seed))
    if fit and len(others):
        blocks = geometry.features.split(_ROWS_AT_ONCE)
        margins = torch.cat(
            [-fit.head.rough(block).topk(2).values.diff()[:, 0] for block in blocks]
        )
        others = others[margins[others].argsort(stable=True)]
    others = others[: _OUTSIDERS + _OUTSIDERS_A_PICK * count]
    rows = torch.cat([geometry.anchors, others, covered[geometry.places(covered) < 0].unique()])
    shown = ~torch.isin(rows, hidden)
    features = geometry.for_selection(rows[shown])
    if fit is None:
        return Candidates(rows[shown], features, None)
    # A covered row cannot be picked, so its logits do not matter.
    logits = torch.cat([fit.logits, fit.head.of_pool(geometry, others)])
    return Candidates(
        rows[shown], features, F.pad(logits, (0, 0, 0, len(rows) - len(logits)))[shown]
    )
