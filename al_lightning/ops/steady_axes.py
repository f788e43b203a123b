"""The axes on which neighbours agree. Classes vary along them; pose and background less so."""

from typing import NamedTuple, Self

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from al_lightning.ops.distances import off_mps, unit_length
from al_lightning.ops.graph import Graph

STEADY_AXES, NEIGHBOURS = 128, 10
_ROUNDING = 1e-6


class SteadyAxes(NamedTuple):
    """Found from a pool's features alone.

    Attributes:
        centre: of the features, once they are of unit length.
        axes: their principal axes.
        steady: whitens those, and turns them to the axes on which neighbours agree most.
        agreement: on each of these, up to 1.
    """

    centre: Tensor
    axes: Tensor
    steady: Tensor
    agreement: Tensor

    @classmethod
    def of(cls, features: Tensor, generator: Generator, most: int, caution: float = 0) -> Self:
        """From `most` principal axes. With `caution`, the weak ones of a small pool count less."""
        points = unit_length(features)
        points -= (centre := points.mean(0))
        if len(points) > 1 and points.norm(dim=1).max() < _ROUNDING:
            raise ValueError(
                f"The features of all {len(points):,} samples are the same, or differ only by a "
                "factor, so there is nothing to tell them apart by. Check that the samples are "
                "not blank, and that the encoder suits them."
            )
        variances, axes = _principal(points.T @ points / len(points), most)
        points = points @ axes
        graph = Graph.of(
            F.normalize(points[:, :STEADY_AXES]), neighbours_in(len(points)), generator
        )
        floor = caution * variances.sum() / len(points) + 1e-3 * variances[0]
        whitening = (variances + floor).clamp_min(1e-30).rsqrt()
        points = points * whitening
        agreement, turn = _principal(points.T @ graph.smooth(points, 3) / len(points), STEADY_AXES)
        agreement = (agreement / agreement[0].clamp_min(1e-30)).clamp_min(1e-4)
        return cls(centre, axes, whitening[:, None] * turn, agreement)


def neighbours_in(size: int) -> int:
    """In a tiny pool, more would join every class to the others."""
    return min(NEIGHBOURS, max(1, size // 4))


def drawn_together(features: Tensor, seed: int) -> Tensor:
    """Unit rows on the steady axes, averaged over their near and their wider neighbourhoods."""
    centre, axes, steady, agreement = SteadyAxes.of(
        features, generator := Generator().manual_seed(seed), 256
    )
    points = F.normalize((unit_length(features) - centre) @ (axes @ steady * agreement**1.25))
    near = (graph := Graph.of(points, neighbours_in(len(points)), generator)).smooth(points, 2)
    return F.normalize(F.normalize(near) + F.normalize(graph.smooth(near, 6)))


def _principal(matrix: Tensor, most: int) -> tuple[Tensor, Tensor]:
    # In float32 it fails to converge on some matrices of low rank.
    solved = torch.linalg.eigh(off_mps(matrix + matrix.T).double() / 2)
    values, vectors = (each.float().to(matrix.device) for each in solved)
    return values.flip(0)[:most].clamp_min(0), vectors.flip(1)[:, :most].contiguous()
