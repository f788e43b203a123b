"""Fitting the default model to the labels so far. It takes a few matrix products, and no steps."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.ops.distances import off_mps
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.head import DISCRIMINANT_RATE, Head, opinions_of
from al_lightning.recipes.hints import Hint, worth_of
from al_lightning.recipes.ridge import Ridge, fair_part
from al_lightning.recipes.styles import for_embeddings, for_measurements, plenty_of
from al_lightning.recipes.views import for_neighbours, kernel, likeness, parts_of

MOST_LABELS = 8192
_GUESSING_TEMPERATURE, _OPINIONS_SHARPEN = 0.045, 0.3
_DIRECTIONS_SHARE, _ROWS_AT_ONCE = 0.35, 256
_SHRINKAGE, _SOFTENING, _LABEL_COUNTS = 0.25, 1.4, 3.7
_BALANCING = 1.3


class Known(NamedTuple):
    """The labels so far.

    Attributes:
        rows, classes: of the labeled samples.
        hidden: the rows that are kept for measuring. No guess for them shapes the model.
    """

    rows: Tensor
    classes: Tensor
    class_count: int
    hidden: Tensor

    @classmethod
    def nothing(cls, class_count: int) -> Self:
        none = torch.empty(0, dtype=torch.int64)
        return cls(none, none, class_count, none)


class Fit(NamedTuple):
    head: Head
    logits: Tensor
    """Of the anchors, each without its own vote."""


@torch.no_grad()
def fit_head(geometry: Geometry, known: Known, hints: Sequence[Hint] = ()) -> Fit:
    """Kernel ridge regression of the labels, on top of what the pool and the hints suggest.

    The hints and a first regression give guesses for all the anchors. From those come two more
    opinions: the neighbours' votes, and a linear discriminant. The labels are then fitted again, to
    what these opinions leave unexplained, and the better guesses go round once more.

    Args:
        geometry: of the pool. The work runs on its device.
        known: the labels.
        hints: any other knowledge.
    """
    if known.class_count < 2:
        raise ValueError(f"There must be at least 2 classes, not {known.class_count}.")
    pool = _Pool(geometry, known, bool(hints))
    basis, targets = pool.views[pool.basis], pool.targets
    style = for_embeddings(targets)
    if geometry.measured:
        known_views = torch.cat([basis, *(hint.basis for hint in hints)])
        style = for_measurements(known_views, torch.cat([targets, *(h.targets for h in hints)]))
        hints = [hint.under(basis.new_tensor(style.kernel), style.ridge) for hint in hints]
    alike = pool.kernel(terms := basis.new_tensor(style.kernel))
    ridge = Ridge(among := alike.among_labeled(pool.basis), style.ridge)
    hinted, hints = _weighed(hints, pool, terms, ridge)
    scores = hinted + alike.times(ridge.weights(targets - hinted[pool.basis]))
    # Not from a later fit: there, each label has swayed its own neighbours' votes.
    temperature = _temperature(targets - ridge.left_out(targets - hinted[pool.basis]), targets)
    temperature *= 1 + _OPINIONS_SHARPEN * style.trust

    prior = hinted + style.trust * pool.opinions(scores).scores
    opinions = pool.opinions(prior + alike.times(ridge.weights(targets - prior[pool.basis])))

    prior, directions = hinted + style.trust * opinions.scores, F.normalize(opinions.coordinates)
    share = style.trust / (1 + plenty_of(targets) / _DIRECTIONS_SHARE)
    aligned = partial(likeness, others=directions[pool.basis], rate=DISCRIMINANT_RATE)
    among.lerp_(aligned(directions[pool.basis]), share)
    weights = Ridge(among, style.ridge).weights(targets - prior[pool.basis])
    by_direction = torch.cat([aligned(some) @ weights for some in directions.split(_ROWS_AT_ONCE)])
    bias = _bias(pool.log_shares(opinions.class_shares + 0.01 / known.class_count))
    scores = prior + alike.times(weights).lerp(by_direction, share) + bias

    head = Head(
        geometry.space,
        anchors=for_neighbours(geometry.anchor_views),
        guesses=opinions.guesses[: len(geometry.anchors)],
        discriminant=opinions.discriminant,
        offsets=opinions.offsets,
        trust=bias.new_tensor(style.trust),
        kernel=terms,
        basis=torch.cat([basis, *(hint.basis for hint in hints)]),
        weights=torch.cat([(1 - share) * weights, *(hint.weights for hint in hints)]),
        directions=directions[pool.basis],
        direction_weights=share * weights,
        linear=sum((hint.linear for hint in hints), torch.zeros_like(opinions.discriminant)),
        bias=sum((hint.offsets for hint in hints), bias),
        temperature=bias.new_tensor(temperature),
    )
    return Fit(head.eval(), scores[: len(geometry.anchors)] / temperature)


class _Opinions(NamedTuple):
    """What the guesses for the anchors say of each sample."""

    scores: Tensor
    guesses: Tensor
    class_shares: Tensor
    discriminant: Tensor
    offsets: Tensor
    coordinates: Tensor


class _Kernel(NamedTuple):
    """From each labeled sample to the anchors, and to the labeled samples that are not anchors."""

    anchors: Tensor
    others: Tensor

    def times(self, weights: Tensor) -> Tensor:
        return torch.cat([weights.T @ part for part in self], 1).T.contiguous()

    def among_labeled(self, places: Tensor) -> Tensor:
        inside = places < self.anchors.shape[1]
        among = self.anchors.new_empty(len(places), len(places))
        among[inside], among[~inside] = self.anchors[:, places[inside]].T, self.others.T
        return among


class _Pool:
    """The anchors, and after them the labeled samples that are not anchors."""

    def __init__(self, geometry: Geometry, known: Known, has_hints: bool) -> None:
        device, count = geometry.device, len(geometry.anchors)
        rows, order = known.rows.to(device).sort()
        classes = known.classes.to(device)[order]
        labels = F.one_hot(classes, known.class_count).to(geometry.anchor_views)
        places, kept = geometry.places(rows), fair_part(classes, MOST_LABELS)
        self.labeled, self.labels = places[places >= 0], labels[places >= 0]
        self.geometry, self.rows = geometry, rows[kept]
        self.basis, self.targets = places[kept], labels[kept]

        outside = self.basis < 0
        others = self.rows[outside]
        self.basis[outside] = torch.arange(count, count + len(others), device=device)
        self.views = torch.cat([geometry.anchor_views, geometry.views(others)])
        self.neighbours = geometry.others(torch.cat([geometry.anchors, others]))

        self.shown = (~torch.isin(geometry.anchors, known.hidden.to(device))).nonzero().flatten()
        # A pool of few classes is often lopsided, and until labels come nothing would correct that.
        self.balancing = _BALANCING * (1 if len(rows) else 1 - 2 / known.class_count)
        self.seen = labels.any(0) | has_hints
        self.plain = parts_of(self.views).plain
        self.points = self.plain[self.shown]
        self.scatter = self.points.T @ self.points

    def kernel(self, terms: Tensor) -> _Kernel:
        others = kernel(self.views[self.basis], self.views[len(self.geometry.anchors) :], terms)
        return _Kernel(self.geometry.kernel_to_anchors(self.rows, terms), others)

    def opinions(self, scores: Tensor) -> _Opinions:
        guesses = self._guesses(scores)
        votes = F.embedding_bag(self.neighbours, guesses, mode="sum")
        sizes = guesses.sum(0) + 1e-4
        discriminant, offsets = self._discriminant(guesses[self.shown], sizes)
        coordinates = self.plain @ discriminant
        scores = opinions_of(votes, coordinates + offsets)
        return _Opinions(scores, guesses, sizes / sizes.sum(), discriminant, offsets, coordinates)

    def log_shares(self, shares: Tensor) -> Tensor:
        """A class of which nothing is known may be absent, so it does not count as rare."""
        logs = shares.log()
        return logs.where(self.seen, logs.max())

    def _guesses(self, scores: Tensor) -> Tensor:
        """Probabilities, with close calls given to the smaller class. Hidden rows have zeros."""
        logits = scores[self.shown] / _GUESSING_TEMPERATURE
        shares = logits.softmax(1).sum(0) / max(len(logits), 1) + 1e-3 / scores.shape[1]
        guesses = torch.zeros_like(scores)
        guesses[self.shown] = (logits - self.balancing * self.log_shares(shares)).softmax(1)
        guesses[self.labeled] = self.labels
        return guesses

    def _discriminant(self, guesses: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
        """Linear discriminant analysis. All the anchors give the spread within classes."""
        sums = guesses.T @ self.points
        within = (self.scatter - sums.T @ (sums / sizes[:, None])) / max(len(guesses), 1)
        within.diagonal().add_(_SHRINKAGE * within.diagonal().mean().abs() + 1e-4 / len(within))
        sums += (_LABEL_COUNTS - 1) * self.targets.T @ self.plain[self.basis]
        means = sums / (sizes + (_LABEL_COUNTS - 1) * self.targets.sum(0))[:, None]
        weights = torch.linalg.solve(off_mps(within), off_mps(means.T)).to(means) / _SOFTENING
        return weights, -(means.T * weights).sum(0) / 2


def _bias(log_shares: Tensor) -> Tensor:
    """A little for each smaller class, and more for a rare one, which would be written off."""
    rarity = -(log_shares + math.log(2.5 * len(log_shares)))
    return -0.06 * log_shares + (0.12 * rarity).clamp(0, 0.2)


def _temperature(scores: Tensor, targets: Tensor) -> float:
    """The one under which these scores best foretell the labels, drawn towards a usual one."""
    steps = torch.linspace(-1.5, 1.5, 25).tolist()
    usual = 0.1 + 0.7 / scores.shape[1]

    def cost(step: float) -> float:
        surprise = -((scores / (usual * math.exp(step))).log_softmax(1) * targets).sum()
        return float(surprise) + (4 + len(scores) ** 0.5) * step**2

    return usual * math.exp(min(steps, key=cost))


def _weighed(
    hints: Sequence[Hint], pool: _Pool, terms: Tensor, ridge: Ridge
) -> tuple[Tensor, list[Hint]]:
    """The hints' summed scores, and the hints, each scaled by what the labels say it is worth."""
    total = pool.views.new_zeros(len(pool.views), pool.targets.shape[1])
    if not hints:
        return total, []
    scores = [hint.scores(pool.views, terms) for hint in hints]
    worth = worth_of([each[pool.basis] for each in scores], pool.targets, ridge)
    return sum(map(torch.mul, scores, worth), total), [*map(Hint.times, hints, worth)]
