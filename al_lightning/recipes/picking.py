"""What the default model asks to have labeled."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector, shuffled
from al_lightning.ops.cover import farthest_first, kernel_cover
from al_lightning.ops.distances import centred
from al_lightning.recipes.fitting import Fit
from al_lightning.recipes.geometry import Geometry
from al_lightning.selection.herding import MaxHerding, UncertaintyHerding
from al_lightning.selection.settings import tempered
from al_lightning.selection.uncertainty import Margin

_OUTSIDERS, _OUTSIDERS_A_PICK, _ROWS_AT_ONCE = 1000, 3, 4096

_TEMPERATURE, _NARROWING, _USUAL_LABELS = 1.4, 0.15, 160
_LONG_SEARCH = 300

FIRST = MaxHerding(sigma=0.7, exact=False)


@dataclass(frozen=True)
class SeekingHerding(Selector):
    """`UncertaintyHerding` that narrows as labels come, and seeks out rare classes.

    Args:
        sigma: the width of the kernel at a usual number of labels.
    """

    sigma: float

    needs = ("features", "logits")
    variant_of = UncertaintyHerding

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        points, logits = centred(scan["features"], unit_length=True), scan["logits"]
        guesses, labels = logits[~scan.labeled].argmax(1), int(scan.labeled.sum())
        shares = guesses.bincount(minlength=logits.shape[1]) / len(guesses)
        far = farthest_first(points, _to_seek(shares, labels, count), scan.labeled)
        covering = kernel_cover(
            points,
            count - len(far),
            scan.labeled.index_fill(0, far, True),
            generator,
            sigma=self.sigma * (_USUAL_LABELS / (labels + count)) ** _NARROWING,
            weights=_worth(tempered(scan, _TEMPERATURE), shares),
            exact=False,
        )
        return torch.cat([covering, far])


def later(has_hints: bool) -> Selector:
    """Covering the pool matters less once hints have done so."""
    return SeekingHerding(0.3 if has_hints else 0.55)


def _to_seek(shares: Tensor, labels: int, count: int) -> int:
    """How many picks go to outliers, where a class that herding has missed is likeliest to be."""
    if labels < 2 * len(shares):
        return 0
    # After a long search, the class may well be absent.
    patience = min(1, (_LONG_SEARCH + 2 * len(shares)) / (labels + count))
    part = min(2 * float((shares == 0).float().mean()), 0.5) * patience
    return int(part * (labels + count)) - int(part * labels)


def _worth(scan: Scan, shares: Tensor) -> Tensor:
    """Doubt, which counts for more where a rare class is in question."""
    rarity = (2 * len(shares) * shares.clamp_min(0.002)).reciprocal().clamp_min(1)
    return Margin().score(scan) * (scan["logits"].softmax(1) @ rarity.where(shares > 0, 1))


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
