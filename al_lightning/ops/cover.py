"""Greedy covers of a set of points, by hard balls or by a Gaussian kernel.

Both work on a shortlist of the best candidates, and take picks from it for as long as no point
outside could do better. One pass over the points then serves many picks, and the picks are still
those of the plain greedy method.
"""

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from al_lightning.ops.approximation import use_exact
from al_lightning.ops.distances import nearest, squared_distances, tile_side
from al_lightning.ops.draws import draw_distinct, usable_weights
from al_lightning.ops.groups import group_members
from al_lightning.ops.kmeans import rough_centres

EXACT_ROWS = 8192
"""Up to this many free points, a kernel cover is exact unless the caller says otherwise."""

_SHORTLIST = 512
_CELL_ROWS = 512
_FINALISTS, _FINALISTS_PER_PICK = 1024, 5
_WITNESSES, _WITNESSES_PER_PICK = 65_536, 32
_LOWEST_EXPONENT = -60  # below it, products turn subnormal and arithmetic crawls


def farthest_first(points: Tensor, count: int, taken: Tensor) -> Tensor:
    """`count` rows, each the farthest from all earlier picks and from the mask `taken`."""
    _require_free_rows(count, taken)
    if not count:
        return torch.empty(0, dtype=torch.int64, device=points.device)
    gaps = nearest(points, points[taken])[0].masked_fill_(taken, -1)
    picks: list[int] = []
    while len(picks) < count:
        rows, bar = _shortlist(gaps, _SHORTLIST)
        between, listed = squared_distances(points[rows], points[rows]), gaps[rows]
        known = len(picks)
        while len(picks) < count:
            if listed[best := listed.argmax()] < bar:
                break
            picks.append(int(rows[best]))
            listed.clamp_max_(between[best])
            listed[best] = -1
        gaps.clamp_max_(nearest(points, points[picks[known:]])[0])
        gaps[picks[known:]] = -1
    return torch.tensor(picks, dtype=torch.int64, device=points.device)


def kernel_cover(
    points: Tensor,
    count: int,
    taken: Tensor,
    generator: Generator,
    *,
    sigma: float = 1.0,
    weights: Tensor | None = None,
    exact: bool | None = None,
) -> Tensor:
    """`count` rows that raise the weighted sum of each point's largest exp(-d² / sigma²) to a pick.

    Args:
        points: of shape (rows, width).
        count: how many rows to pick.
        taken: a mask of the rows that already cover, and cannot be picked.
        generator: a CPU generator. Only the approximation draws from it.
        sigma: the width of the kernel.
        weights: how much covering each point is worth; equal by default.
        exact: whether every point is a candidate, which takes quadratic time. The approximation
            runs the greedy method within k-means cells, then again among the cells' picks. That
            final measures gains on a sample once there are more than 65,536 + 32 * `count` points.
    """
    _require_free_rows(count, taken)
    rows = (~taken).nonzero().flatten()
    weights = points.new_ones(len(rows)) if weights is None else usable_weights(weights[rows])
    covered = _kernel_(nearest(points, points[taken])[0][rows], sigma)
    pool = _Pool(points.index_select(0, rows), weights, covered, sigma)
    size = _FINALISTS + _FINALISTS_PER_PICK * count
    note = "herding picks among the best candidates of each region"
    if size >= len(rows) or use_exact(exact, len(rows), EXACT_ROWS, note):
        return rows[_lazy_greedy(pool, len(rows), count)]
    is_finalist = _finalists(pool, size, count, generator)
    finalists, others = is_finalist.nonzero().flatten(), (~is_finalist).nonzero().flatten()
    size = _WITNESSES + _WITNESSES_PER_PICK * count
    witnesses = others[draw_distinct(len(others), size, generator, rows.device)]
    final = pool.subset(torch.cat([finalists, witnesses]))
    final.weights[len(finalists) :] *= len(others) / max(1, len(witnesses))
    return rows[finalists[_lazy_greedy(final, len(finalists), count)]]


class _Pool(NamedTuple):
    """The points to be covered, what each is worth, and how far each is covered already."""

    points: Tensor
    weights: Tensor
    covered: Tensor
    sigma: float

    def subset(self, rows: Tensor) -> "_Pool":
        return _Pool(self.points[rows], self.weights[rows], self.covered[rows], self.sigma)


def _lazy_greedy(pool: _Pool, candidates: int, count: int) -> Tensor:
    """Pick among the first `candidates` rows. Gains only fall, so an old gain bounds a new one."""
    bounds = pool.weights.new_full((candidates,), torch.inf)
    size = max(32, min(_SHORTLIST // 2, 2 * tile_side(bounds) ** 2 // len(pool.points) - 1))
    picks: list[int] = []
    while len(picks) < count:
        rows, bar = _shortlist(bounds, size)
        kernel = _kernel_(squared_distances(pool.points[rows], pool.points), pool.sigma)
        rises = kernel.sub_(pool.covered).relu_()
        while len(picks) < count:
            bounds[rows] = gains = torch.minimum(rises @ pool.weights, bounds[rows])
            if gains[best := gains.argmax()] < bar:
                break
            picks.append(int(rows[best]))
            bounds[picks[-1]] = -1
            pool.covered.add_(rises[best])
            rises.sub_(rises[best].clone()).relu_()
    return torch.tensor(picks, dtype=torch.int64, device=bounds.device)


def _finalists(pool: _Pool, size: int, count: int, generator: Generator) -> Tensor:
    """A mask of about `size` greedy picks, each made within one cell of the pool."""
    worth = usable_weights(pool.weights * (1 - pool.covered))
    quotas = worth * (size / worth.sum())
    # Under a narrow kernel a pick covers only itself, and these are the best wherever they lie.
    chosen = torch.zeros_like(worth, dtype=torch.bool).index_fill_(0, worth.topk(count)[1], True)
    centres = rough_centres(pool.points, _CELL_ROWS, generator)
    for cell in group_members(nearest(pool.points, centres)[1], len(centres)):
        for rows in cell.split(tile_side(cell)):
            if quota := min(len(rows), math.ceil(quotas[rows].sum())):
                chosen[rows[_lazy_greedy(pool.subset(rows), len(rows), quota)]] = True
    return chosen


def _require_free_rows(count: int, taken: Tensor) -> None:
    if not 0 <= count <= (free := int((~taken).sum())):
        raise ValueError(f"Cannot pick {count} from {free} free points.")


def _shortlist(scores: Tensor, size: int) -> tuple[Tensor, float]:
    """The best rows, in ascending order, and the score to reach to be the best of all.

    Negative scores mark rows that cannot be picked.
    """
    top, rows = scores.topk(min(size + 1, len(scores)))
    bar = max(0.0, float(top[size])) if len(top) > size else 0.0
    return rows[:size].sort().values, bar


def _kernel_(distances: Tensor, sigma: float) -> Tensor:
    # exp2 takes half the time of exp.
    return distances.mul_(-math.log2(math.e) / sigma**2).clamp_min_(_LOWEST_EXPONENT).exp2_()
