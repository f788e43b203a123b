"""Finding groups, and their number, in features of which some have a class."""

import math

import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from al_lightning.methods.open_world import OpenWorldMetrics
from al_lightning.ops.draws import draw_distinct, draw_weighted
from al_lightning.ops.groups import group_means
from al_lightning.ops.kmeans import kmeans

UNKNOWN = -1
_SPREAD_OF_EQUAL_CLASSES = 0.2


def anchored_kmeans(
    points: Tensor, classes: Tensor, count: int, generator: Generator, restarts: int = 5
) -> tuple[Tensor, Tensor]:
    """(centres, clusters) of unit vectors. A point with a class stays in that class's cluster."""
    known, ones = classes != UNKNOWN, torch.ones(len(points))
    anchors = group_means(
        points[known], classes[known], ones[known], torch.zeros(count, points.shape[1])
    )
    best: tuple[float, Tensor, Tensor] | None = None
    for _ in range(restarts):
        centres, clusters = _seeded(points, F.normalize(anchors), ~known, generator), classes
        for _ in range(30):
            before, clusters = clusters, classes.where(known, (points @ centres.T).argmax(1))
            centres = F.normalize(group_means(points, clusters, ones, centres))
            if (before != clusters).float().mean() < 2e-3:
                break
        fit = float((points * centres[clusters]).sum())
        if best is None or fit > best[0]:
            best = fit, centres, clusters
    assert best is not None
    return best[1:]


def _seeded(points: Tensor, centres: Tensor, free: Tensor, generator: Generator) -> Tensor:
    """Greedy k-means++ for the centres that no class has placed."""
    candidates = points[free] if free.any() else points
    placed = centres.any(1)
    gaps = 1 - F.pad(candidates @ centres[placed].T, (1, 0), value=-1).amax(1)
    for row in (~placed).nonzero().flatten():
        drawn = candidates[draw_weighted(gaps.clamp_min(0), 8, generator)]
        # A lone point is a noisy stand-in for a centre; the mean of those it would win is not.
        won = (1 - candidates @ drawn.T) <= gaps[:, None]
        drawn = F.normalize(won.T.to(points.dtype) @ candidates + drawn)
        after = (1 - candidates @ drawn.T).minimum(gaps[:, None])
        choice = after.sum(0).argmin()
        centres[row], gaps = drawn[choice], after[:, choice]
    return centres


def estimate_class_count(points: Tensor, classes: Tensor, most: int, generator: Generator) -> int:
    """After Han, Vedaldi and Zisserman (ICCV 2019).

    The estimate lies between the count at which plain k-means best recovers the known classes, and
    the count with the best silhouette. It leans to the second, as the first runs low: merging two
    unknown classes costs it nothing.
    """
    known = (classes != UNKNOWN).nonzero().flatten()
    if len(classes[known].unique()) < 2:
        raise ValueError("Estimating the number of classes needs labels of two: set total_classes.")
    fewest = int(classes.max()) + 1
    rows = draw_distinct(len(points), max(4000, 20 * most), generator, points.device)
    rows = torch.cat(
        [rows, known[draw_distinct(len(known), 200, generator, known.device)]]
    ).unique()
    points, classes = points[rows], classes[rows]
    known = classes != UNKNOWN
    counts = sorted({round(fewest * 1.08**step) for step in range(80)})
    counts = [count for count in counts if count <= min(most, len(points) // 2)] or [fewest]
    recoveries, silhouettes = [], []
    for count in counts:
        recovery = OpenWorldMetrics(0, count, sync_on_compute=False)
        recovery.update(kmeans(points, count, generator).clusters[known], classes[known])
        recoveries.append(float(recovery.compute()["all_accuracy"]))
        _, clusters = anchored_kmeans(points, classes, count, generator, restarts=2)
        silhouettes.append(float(_silhouette(points, clusters, count)))
        if len(silhouettes) > 8 and max(silhouettes[-8:]) < max(silhouettes):
            break
    by_recovery, by_silhouette = (
        max(zip(scores, counts, strict=False))[1] for scores in (recoveries, silhouettes)
    )
    return math.ceil((by_recovery + 2 * by_silhouette) / 3)


def _silhouette(points: Tensor, clusters: Tensor, count: int) -> Tensor:
    """Under cosine distance, the mean distance to a cluster follows from its mean alone."""
    means = group_means(
        points, clusters, torch.ones(len(points)), torch.zeros(count, points.shape[1])
    )
    distances, sizes = 1 - points @ means.T, clusters.bincount(minlength=count)[clusters]
    own = distances.gather(1, clusters[:, None]).flatten() * sizes / (sizes - 1).clamp_min(1)
    other = distances.scatter(1, clusters[:, None], torch.inf).amin(1)
    return ((other - own) / own.maximum(other).clamp_min(1e-12) * (sizes > 1)).mean()


def likely_shares(sizes: Tensor) -> Tensor:
    """Class shares from cluster sizes, less the spread that k-means gives even to equal classes."""
    logs = (sizes + 1.0).log()
    real = 1 - _SPREAD_OF_EQUAL_CLASSES**2 / logs.var().clamp_min(1e-12)
    return (logs * real.clamp_min(0)).softmax(0)
