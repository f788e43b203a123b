"""A random sample, paid out of the budget, that tells whether more labels still help."""

import hashlib
import heapq
import math
from collections.abc import Iterable
from statistics import stdev
from typing import NamedTuple, TypeVar

from al_lightning.labels.ledger import Ledger
from al_lightning.labels.standing import Standing

K = TypeVar("K", bound=int | str)

FORESEEN = 3000
"""Each model's predictions are kept for this many samples, so later labels can score it too."""
_FEWEST, _Z, _WORTHWHILE = 20, 1.96, 0.02


def in_drawing_order(keys: Iterable[K], count: int) -> list[K]:
    """The first of a fixed random order, which new or removed samples do not disturb."""
    return heapq.nsmallest(
        count, keys, key=lambda key: hashlib.md5(repr(key).encode(), usedforsecurity=False).digest()
    )


class Point(NamedTuple):
    """A model's accuracy on the validation sample, with its 95% Wilson interval."""

    labels: int
    accuracy: float
    low: float
    high: float
    right: dict[int | str, bool]


def learning_curve(ledger: Ledger) -> list[Point]:
    standing = Standing(ledger)
    truth = {
        key: standing.labels[key].label for key in standing.validation & standing.labels.keys()
    }
    points = []
    for labels, predictions in ledger.predictions().items():
        if right := {
            key: predictions[key] == label for key, label in truth.items() if key in predictions
        }:
            count, share = len(right), sum(right.values()) / len(right)
            points.append(Point(labels, share, *_wilson_interval(share, count), right))
    return points


def _wilson_interval(share: float, count: int) -> tuple[float, float]:
    # SciPy has one, but importing it would make `status` several times slower.
    middle = share + _Z**2 / (2 * count)
    half = _Z * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    return (middle - half) / (1 + _Z**2 / count), (middle + half) / (1 + _Z**2 / count)


def verdict(curve: list[Point]) -> str:
    """Compares the last model with one that had about half its labels, sample by sample."""
    if not curve or len(curve[-1].right) < _FEWEST:
        have = len(curve[-1].right) if curve else 0
        return (
            f"Too early to tell if more labels help: a model must be scored on {_FEWEST} random "
            f"validation labels, and there are {have}."
        )
    last = curve[-1]
    now = (
        f"Accuracy is {last.accuracy:.0%} ({last.low:.0%} to {last.high:.0%}) "
        f"on {len(last.right)} random validation labels."
    )
    earlier = [each for each in curve if each.labels <= 0.75 * last.labels]
    if not earlier:
        return f"Too early to tell: there is no model with far fewer labels to compare with. {now}"
    before = min(earlier, key=lambda each: abs(each.labels - last.labels / 2))
    changes = [
        right - before.right[key] for key, right in last.right.items() if key in before.right
    ]
    gain = sum(changes) / max(len(changes), 1)
    # One made-up change each way keeps the interval open when the two models happen to agree.
    reach = _Z * stdev([*changes, 1, -1]) / math.sqrt(len(changes) + 2)
    if gain - reach > 0:
        advice = "Go on: more labels are still helping."
    elif gain + reach < _WORTHWHILE:
        advice = "You can stop: more labels have stopped helping."
    else:
        advice = "Unclear: the validation sample is too small to settle whether more labels help."
    return (
        f"{advice} From {before.labels} to {last.labels} training labels, accuracy changed by "
        f"{100 * gain:+.1f} ± {100 * reach:.1f} points. {now}"
    )
