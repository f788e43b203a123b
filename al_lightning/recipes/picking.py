"""What the default model asks to have labeled."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from al_lightning.core.selector import Selector, shuffled
from al_lightning.recipes.fitting import Fit
from al_lightning.recipes.geometry import Geometry
from al_lightning.selection.herding import MaxHerding, UncertaintyHerding

_OUTSIDERS, _OUTSIDERS_A_PICK, _ROWS_AT_ONCE = 1000, 3, 4096

FIRST = MaxHerding(sigma=0.7, exact=False)


def later(has_hints: bool) -> Selector:
    """Covering the pool matters less once hints have done so, and the kernel can be narrower."""
    sigma = 0.642 if has_hints else 1.178
    return UncertaintyHerding(sigma, temperature=1.4, exact=False, narrowing=0.15)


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
