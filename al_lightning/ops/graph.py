"""Averaging over the graph of nearest neighbours."""

from typing import NamedTuple, Self

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from al_lightning.ops.neighbours import EXACT_ROWS, nearest_neighbours


class Graph(NamedTuple):
    """Each point is joined to its nearest others, and to those that it is nearest to."""

    targets: Tensor
    """The far ends of all edges, grouped by their near end."""
    starts: Tensor

    @classmethod
    def of(cls, points: Tensor, neighbours: int, generator: Generator) -> Self:
        own = torch.arange(len(points), device=points.device)
        count = min(neighbours, len(points) - 1)
        exact = len(points) <= EXACT_ROWS
        rows = (
            nearest_neighbours(points, count, generator, exact=exact).rows
            if count
            else own[:, None]
        )
        own = own.repeat_interleave(rows.shape[1])
        near, far = torch.cat([own, rows.flatten()]), torch.cat([rows.flatten(), own])
        degrees = near.bincount()
        return cls(far[near.argsort(stable=True)], degrees.cumsum(0) - degrees)

    def smooth(self, values: Tensor, steps: int = 1) -> Tensor:
        """Replace each row by the mean of its neighbours' rows, `steps` times."""
        for _ in range(steps):
            values = F.embedding_bag(self.targets, values, self.starts, mode="mean")
        return values
