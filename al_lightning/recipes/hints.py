"""Knowledge that cost no label: class names, a zero-shot model's guesses, or another domain.

Each is a function from views to class scores. The labels say how much it is worth.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.ops.distances import off_mps, unit_length
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.ridge import Ridge, fair_part
from al_lightning.recipes.views import Space, kernel, parts_of

MOST_SOURCE_ROWS = 4096
_RIDGE, _PLAIN_SHARE, _MOST_COMPARED = 0.06, 0.11, 2000
_FIRST_WORTH, _INERTIA, _CLASS_INERTIA, _MOST_WORTH = 1.3, 2.0, 2.5, 3.0


class Hint(NamedTuple):
    """Scores are a kernel regression of `targets`, plus a linear function of the plain view."""

    basis: Tensor
    targets: Tensor
    weights: Tensor
    linear: Tensor
    offsets: Tensor

    @classmethod
    def of_guesses(cls, views: Tensor, probabilities: Tensor) -> Self:
        weights = Ridge(kernel(views, views), _RIDGE).weights(_centred(probabilities))
        linear = views.new_zeros(parts_of(views).plain.shape[1], weights.shape[1])
        return cls(views, probabilities, weights, linear, linear[0])

    @classmethod
    def of_source(cls, space: Space, features: Tensor, classes: Tensor, class_count: int) -> Self:
        """From labeled samples of another domain. Those of class -1 are left out."""
        if int(classes.max()) >= class_count:
            raise ValueError(f"The source has more classes than the {class_count} of the model.")
        kept = fair_part(classes, MOST_SOURCE_ROWS)
        views = space.of_another_domain(features[kept.to(features.device)])
        return cls.of_guesses(views, F.one_hot(classes[kept], class_count).to(views))

    @classmethod
    def of_names(cls, pool: Geometry, features: Tensor, classes: Tensor, class_count: int) -> Self:
        """From the features of a phrase for each of these classes."""
        hint = cls.of_source(pool.space, features, classes, class_count)
        linear = _centred(parts_of(hint.basis).plain.T @ hint.targets)
        hint = hint._replace(linear=_PLAIN_SHARE * linear)
        # Centring hides that most of the pool may lie near one name. This brings it back.
        some = pool.anchors[:: 1 + len(pool.anchors) // _MOST_COMPARED]
        rows = pool.features[some.to(pool.features.device)]
        cosines = _centred(unit_length(rows.to(linear)) @ unit_length(features.to(linear)).T)
        scale = hint.scores(pool.views(some)).std(0).norm() / cosines.std(0).norm().clamp_min(1e-9)
        return hint._replace(offsets=(scale * cosines.mean(0) @ hint.targets).nan_to_num())

    def under(self, terms: Tensor, ridge: float) -> Self:
        """The same, fitted with another kernel."""
        among = kernel(self.basis, self.basis, terms)
        return self._replace(weights=Ridge(among, ridge).weights(_centred(self.targets)))

    def times(self, factors: Tensor) -> Self:
        scaled = ("weights", "linear", "offsets")
        return self._replace(**{name: getattr(self, name) * factors for name in scaled})

    def scores(self, views: Tensor, terms: Tensor | None = None) -> Tensor:
        straight = parts_of(views).plain @ self.linear + self.offsets
        return kernel(views, self.basis, terms) @ self.weights + straight


def _centred(scores: Tensor) -> Tensor:
    return scores - scores.mean(1, keepdim=True)


def worth_of(scores: Sequence[Tensor], targets: Tensor, ridge: Ridge) -> Tensor:
    """A factor for each hint and class, from the hints' scores for the labeled samples.

    This is generalised least squares: a hint gains weight only for what it explains beyond what
    the other labels would. A class's factors are drawn towards those of all classes.
    """
    stacked, solved = (
        off_mps(torch.stack(each)) for each in ([*scores], [*map(ridge.weights, scores)])
    )
    overlaps = torch.einsum("hlc,glc->chg", solved, stacked)
    fits = torch.einsum("hlc,lc->ch", solved, off_mps(targets))
    one = torch.eye(len(scores)).to(fits)
    prior = _INERTIA * _FIRST_WORTH / len(scores)
    shared = torch.linalg.solve(overlaps.sum(0) + _INERTIA * one, fits.sum(0) + prior)
    pulled = (fits + _CLASS_INERTIA * shared)[..., None]
    own = torch.linalg.solve(overlaps + _CLASS_INERTIA * one, pulled)[..., 0]
    return own.T.clamp(0, _MOST_WORTH).to(targets.device)
