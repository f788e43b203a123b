"""Weighted k-means."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from al_lightning.ops.distances import nearest, squared_distances
from al_lightning.ops.draws import draw_distinct, draw_weighted, usable_weights
from al_lightning.ops.groups import group_argmax, group_means

_OVERSHOOT = 1.8
_SEEDING_ROWS_PER_CENTRE = 24
_SEEDING_ROWS_AT_LEAST = 4096
_SEEDS_PER_ROUND = 16
_TRIALS_PER_SEED = 6
_ROUGH_ROWS_PER_CENTRE = 32
_ROUGH_STEPS = 6


class Clustering(NamedTuple):
    centres: Tensor
    clusters: Tensor
    """For each point, the row of its nearest centre."""
    distances: Tensor
    """For each point, the squared distance to that centre."""


def kmeans(
    points: Tensor,
    count: int,
    generator: Generator,
    *,
    weights: Tensor | None = None,
    steps: int = 100,
    tolerance: float = 1e-3,
) -> Clustering:
    """Cluster all the points. A cluster is empty only if too few points are distinct.

    Args:
        points: of shape (rows, width).
        count: how many clusters.
        generator: a CPU generator, for the starting centres.
        weights: how much each point counts; equal by default.
        steps: the most updates of the centres.
        tolerance: stop once a step lowers the inertia by no more than this share.
    """
    if not 1 <= count <= len(points):
        raise ValueError(f"Cannot make {count} clusters of {len(points)} points.")
    weights = points.new_ones(len(points)) if weights is None else usable_weights(weights)
    state = _assign(points, _starting_centres(points, count, weights, generator))
    settled = False
    for step in range(steps):
        means = group_means(points, state.clusters, weights, fallback=state.centres)
        if settled or step == steps - 1:
            return _assign(points, means)
        # Centres drift one way for many steps, so going past the mean gets there in fewer. Any
        # factor below 2 still lowers the inertia. The first step is a jump, not a drift.
        moved = _assign(points, state.centres.lerp(means, _OVERSHOOT) if step else means)
        before, after = state.distances @ weights, moved.distances @ weights
        settled = bool(after >= (1 - tolerance) * before) or moved.clusters.equal(state.clusters)
        state = moved
    return state


def rough_centres(points: Tensor, cell_rows: int, generator: Generator) -> Tensor:
    """Centres that cut the points into compact cells of about `cell_rows`, found on a sample."""
    count = max(1, len(points) // cell_rows)
    sample = draw_distinct(len(points), count * _ROUGH_ROWS_PER_CENTRE, generator, points.device)
    return kmeans(points[sample], count, generator, steps=_ROUGH_STEPS).centres


def _assign(points: Tensor, centres: Tensor) -> Clustering:
    """Give each point its nearest centre, after moving idle centres to the worst-served points."""
    distances, clusters = nearest(points, centres)
    idle = (clusters.bincount(minlength=len(centres)) == 0).nonzero().flatten()
    while len(idle):
        # One from each cluster, or the copies of a single far point would take them all.
        farthest = group_argmax(distances, clusters, len(centres))
        farthest = farthest[farthest < len(points)]
        homes = farthest[distances[farthest].argsort(descending=True)[: len(idle)]]
        centres = centres.index_copy(0, idle[: len(homes)], points[homes])
        distances, clusters = nearest(points, centres)
        still_idle = (clusters.bincount(minlength=len(centres)) == 0).nonzero().flatten()
        if len(still_idle) >= len(idle):
            break
        idle = still_idle
    return Clustering(centres, clusters, distances)


def _starting_centres(points: Tensor, count: int, weights: Tensor, generator: Generator) -> Tensor:
    """Greedy k-means++ on a sample. One matrix product tries the candidates for several seeds."""
    size = max(_SEEDING_ROWS_AT_LEAST, _SEEDING_ROWS_PER_CENTRE * count)
    rows = draw_distinct(len(points), size, generator, points.device)
    sample, weights = points[rows], usable_weights(weights[rows])
    seeds = [draw_weighted(weights, 1, generator)[0]]
    gaps = squared_distances(sample[seeds[0], None], sample)[0]
    while len(seeds) < count:
        batch = min(_SEEDS_PER_ROUND, len(seeds), count - len(seeds))
        candidates = draw_weighted(weights * gaps, batch * _TRIALS_PER_SEED, generator)
        outcomes = squared_distances(sample[candidates], sample)
        for _ in range(batch):
            best = (outcomes.clamp_max_(gaps) @ weights).argmin()
            seeds.append(candidates[best])
            gaps = outcomes[best].clone()
    return sample[torch.stack(seeds)]
