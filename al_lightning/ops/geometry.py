"""The shape of an unlabeled pool, from which a few labels can be spread."""

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.ops.distances import row_blocks, unit_length
from al_lightning.ops.draws import draw_distinct
from al_lightning.ops.graph import Graph

NEIGHBOURS = 10
SMOOTHING_STEPS = (2, 8)
_AXES, _STEADY_AXES = 256, 128
_MOST_BASIS_ROWS = 2048
_TEMPERATURE = 0.07
_ROUNDING = 1e-6


class Geometry:
    """Several views of each sample, from its own features out to its wider neighbourhood.

    Attributes:
        centre, projection: map unit-length features to axes that are weighted by how well
            neighbours agree on them. Classes vary along those axes; pose and background less so.
        points: the centred features on their principal axes.
        views: of shape (samples, views, axes), each of unit length.
    """

    def __init__(self, features: Tensor, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        points = unit_length(features)
        self.centre = points.mean(0)
        points -= self.centre
        if len(points) > 1 and points.norm(dim=1).max() < _ROUNDING:
            raise ValueError(
                f"The features of all {len(points):,} samples are the same, or differ only by a "
                "factor, so there is nothing to tell them apart by. Check that the samples are "
                "not blank, and that the encoder suits them."
            )
        # In a tiny pool, more would join every class to the others.
        neighbours = min(NEIGHBOURS, max(1, len(points) // 4))
        variances, axes = _principal(points.T @ points / len(points), _AXES)
        self.points = points = points @ axes
        graph = Graph.of(F.normalize(points[:, :_STEADY_AXES]), neighbours, generator)

        whitening = (variances + 1e-3 * variances[0]).clamp_min(1e-30).rsqrt()
        points = points * whitening
        agreement, steady = _principal(
            points.T @ graph.smooth(points, 3) / len(points), _STEADY_AXES
        )
        weights = (agreement / agreement[0].clamp_min(1e-30)).clamp_min(1e-4)
        self.projection = (axes * whitening) @ steady * weights**0.5
        broad = points @ steady * weights**0.5
        sharp = F.normalize(broad * weights**0.75)

        graph = Graph.of(sharp, neighbours, generator)
        self.views = sharp.new_empty(len(sharp), 2 + len(SMOOTHING_STEPS), sharp.shape[1])
        self.views[:, 0], self.views[:, 1], done = F.normalize(broad), sharp, 0
        for view, steps in enumerate(SMOOTHING_STEPS, 2):
            sharp, done = graph.smooth(sharp, steps - done), steps
            self.views[:, view] = F.normalize(sharp)

    @property
    def for_selection(self) -> Tensor:
        return F.normalize(self.views[:, 1] + self.views[:, 2])

    def spread(
        self, rows: Tensor, classes: Tensor, class_count: int, hidden: Tensor | None = None
    ) -> Tensor:
        """Class probabilities for every sample, from the classes of these rows.

        The guesses for the `hidden` rows shape none of the others.
        """
        scores = self.regress(rows, classes, class_count)
        second_opinion = self.discriminate((scores / _TEMPERATURE).softmax(1), hidden)
        return (scores.lerp(second_opinion, 1 / 3) / _TEMPERATURE).softmax(1)

    def discriminate(self, guesses: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Linear discriminant analysis of guessed classes: the whole pool gives the covariance."""
        points, scatter = self.points, self.points.T @ self.points
        if hidden is not None:
            guesses = guesses.index_fill(0, hidden, 0)
            scatter -= points[hidden].T @ points[hidden]
        sizes = guesses.sum(0).clamp_min(1e-6)
        means = guesses.T @ points / sizes[:, None]
        within = (scatter - (means.T * sizes) @ means) / sizes.sum()
        within.diagonal().add_(0.1 * within.diagonal().mean().abs() + 1e-9)
        weights = torch.linalg.solve(within, means.T)
        logits = points @ weights - (means.T * weights).sum(0) / 2 + sizes.log()
        return (logits / 2).softmax(1)  # halved, as it is always too sure of itself

    def regress(self, rows: Tensor, classes: Tensor, class_count: int) -> Tensor:
        """A score near 0 or 1 for each sample and class, by kernel ridge regression."""
        generator = torch.Generator().manual_seed(0)
        basis = self.views[rows[draw_distinct(len(rows), _MOST_BASIS_ROWS, generator, rows.device)]]
        known = _off_mps(_kernel(self.views[rows], basis)).double()
        among_basis, wanted = _off_mps(_kernel(basis, basis)), F.one_hot(classes, class_count)
        system = known.T @ known + 0.05 * among_basis + 1e-5 * torch.eye(len(basis)).to(known)
        weights = torch.linalg.solve(system, known.T @ _off_mps(wanted).double())
        weights = weights.float().to(basis.device)
        blocks = row_blocks(self.views, len(basis))
        return torch.cat([_kernel(self.views[block], basis) @ weights for block in blocks])


def _off_mps(matrix: Tensor) -> Tensor:
    """MPS has no float64, and in older versions of torch no eigenvalues. Other devices keep it."""
    return matrix.cpu() if matrix.is_mps else matrix


def _principal(matrix: Tensor, most: int) -> tuple[Tensor, Tensor]:
    # In float32 it fails to converge on some matrices of low rank.
    solved = torch.linalg.eigh(_off_mps(matrix + matrix.T).double() / 2)
    values, vectors = (each.float().to(matrix.device) for each in solved)
    return values.flip(0)[:most].clamp_min(0), vectors.flip(1)[:, :most]


def _kernel(views: Tensor, others: Tensor) -> Tensor:
    total = views.new_zeros(len(views), len(others))
    for view in range(views.shape[1]):
        total += (views[:, view] @ others[:, view].T).sub_(1).mul_(0.8).exp_()
    return total / views.shape[1]
