"""Knowledge that cost no label: class names, a zero-shot model's guesses, or another domain.

Each is a function from views to class scores. The labels say how much it is worth.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.ops.distances import off_mps
from al_lightning.recipes.ridge import Ridge, fair_part
from al_lightning.recipes.views import Space, kernel, parts_of

MOST_SOURCE_ROWS = 4096
_RIDGE, _PLAIN_SHARE = 0.06, 0.11
_FIRST_WORTH, _INERTIA, _CLASS_INERTIA, _MOST_WORTH = 1.3, 2.0, 2.5, 3.0


class Hint(NamedTuple):
    """Scores are a kernel regression on `basis`, plus a linear function of the plain view."""

    basis: Tensor
    weights: Tensor
    linear: Tensor

    @classmethod
    def of_guesses(cls, views: Tensor, probabilities: Tensor) -> Self:
        targets = probabilities - probabilities.mean(1, keepdim=True)
        linear = views.new_zeros(parts_of(views).plain.shape[1], targets.shape[1])
        return cls(views, Ridge(kernel(views, views), _RIDGE).weights(targets), linear)

    @classmethod
    def of_source(cls, space: Space, features: Tensor, classes: Tensor, class_count: int) -> Self:
        """From labeled samples of another domain. Those of class -1 are left out."""
        kept = fair_part(classes, MOST_SOURCE_ROWS)
        views = space.of_another_domain(features[kept.to(features.device)])
        return cls.of_guesses(views, F.one_hot(classes[kept], class_count).to(views))

    @classmethod
    def of_names(cls, space: Space, features: Tensor, classes: Tensor, class_count: int) -> Self:
        """From the features of a phrase for each of these classes."""
        hint = cls.of_source(space, features, classes, class_count)
        linear = parts_of(hint.basis).plain.T @ F.one_hot(classes, class_count).to(hint.basis)
        return hint._replace(linear=_PLAIN_SHARE * (linear - linear.mean(1, keepdim=True)))

    def scores(self, views: Tensor) -> Tensor:
        return kernel(views, self.basis) @ self.weights + parts_of(views).plain @ self.linear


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
