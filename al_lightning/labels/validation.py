"""A random sample, paid out of the budget, that tells whether more labels still help."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from sqlite3 import Connection
from statistics import stdev
from typing import Any, NamedTuple

from al_lightning.labels.classes import Classes
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import read_settings, write_settings

_FEWEST, _Z, _WORTHWHILE = 20, 1.96, 0.02


class Point(NamedTuple):
    """A model's accuracy on the validation sample, with its 95% Wilson interval."""

    labels: int
    accuracy: float
    low: float
    high: float
    right: dict[int, bool]


def record_model(db: Connection, labels: int, checksum: int, classes: Mapping[str, Any]) -> None:
    """Note a model's classes, by key. It ends the curve, as those with more labels are outdated."""
    db.execute("DELETE FROM models WHERE labels >= ?", (labels,))
    db.execute("INSERT INTO models VALUES (?, ?)", (labels, json.dumps(classes)))
    write_settings(db, trained_on=checksum)


def read_models(db: Connection, fewest_labels: int = 0) -> Iterator[tuple[int, dict[str, Any]]]:
    rows = db.execute("SELECT * FROM models WHERE labels >= ? ORDER BY labels", (fewest_labels,))
    return ((labels, json.loads(predictions)) for labels, predictions in rows)


def learning_curve(db: Connection, fewest_labels: int = 0) -> list[Point]:
    classes, points = Classes.load(db), []
    truth = db.execute(
        "SELECT id, label, key, first_key, mark FROM samples WHERE validation AND state = 'labeled'"
    ).fetchall()
    current = cache(classes.current)
    for labels, predicted in read_models(db, fewest_labels):
        if right := {
            row: current(guess) == label
            for row, label, *known_by in truth
            for guess in [predicted[each] for each in known_by if each in predicted][:1]
        }:
            count, share = len(right), sum(right.values()) / len(right)
            points.append(Point(labels, share, *_wilson_interval(share, count), right))
    return points


def advice(db: Connection, recorded: Sequence[Sample]) -> str:
    """The verdict on the last model, and whether the labels have changed since it was trained."""
    training = [each for each in recorded if each.in_use and not each.validation]
    (last,) = db.execute("SELECT MAX(labels) FROM models").fetchone()
    checksum, curve = sum(each.checksum for each in training), learning_curve(db)
    if last in (None, len(training)) and read_settings(db).get("trained_on", checksum) == checksum:
        return verdict(curve if curve and curve[-1].labels == last else [])
    return (
        f"The last model was trained on {last} labels, and the labels have changed since. Train "
        f"on today's {len(training)}, as `al-lightning next` does, to see whether to go on."
    )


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
