"""How classes lie among the features: what is assumed of embeddings, and found out for tables."""

import math
from typing import NamedTuple

from torch import Tensor

from al_lightning.recipes.ridge import Ridge
from al_lightning.recipes.views import USUAL_KERNEL, kernel

_USUAL_LABELS_A_CLASS, _MOST_WEIGHED = 6, 600


class Style(NamedTuple):
    """Settings of a fit.

    Attributes:
        kernel: a share and a rate for each view.
        ridge: how much noise a label has.
        trust: how much the unlabeled samples have to say, from 0 to 1.
    """

    kernel: tuple[tuple[float, float], ...]
    ridge: float
    trust: float


def plenty_of(targets: Tensor) -> float:
    """1 at a usual number of labels a class, and growing as its root."""
    return math.sqrt(max(targets.shape[0] / targets.shape[1], 1) / _USUAL_LABELS_A_CLASS)


def for_embeddings(targets: Tensor) -> Style:
    """Classes form clusters. Later picks are the doubtful ones, so each of many says less."""
    return Style(USUAL_KERNEL, 0.08 * plenty_of(targets), 1)


def for_measurements(views: Tensor, targets: Tensor) -> Style:
    """The style that makes the labels likeliest.

    A table's clusters often have nothing to do with its classes, and its labels are seldom sure.
    So a smooth and noisy style stands until the labels speak clearly against it.
    """
    head_starts = {
        _plain(0.5, ridge=0.5, trust=0): 4,
        _plain(2, ridge=0.15, trust=0.3): 0,
        _plain(8, ridge=0.03, trust=0.3): 0,
        for_embeddings(targets): 0,
    }
    some = slice(None, None, 1 + len(views) // _MOST_WEIGHED)
    views, targets = views[some], targets[some] - 1 / targets.shape[1]

    def evidence(style: Style) -> float:
        among = kernel(views, views, views.new_tensor(style.kernel))
        return Ridge(among, style.ridge).evidence(targets) + head_starts[style]

    return max(head_starts, key=evidence)


def _plain(rate: float, ridge: float, trust: float) -> Style:
    return Style(((0, 0), (0, 0), (1, rate)), ridge, trust)
