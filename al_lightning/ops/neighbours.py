"""Each point's nearest other points, exactly or through an inverted file."""

from itertools import combinations
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from al_lightning.ops.approximation import use_exact
from al_lightning.ops.distances import row_blocks, squared_distances, squared_norms, tile_side
from al_lightning.ops.groups import group_members
from al_lightning.ops.kmeans import kmeans, rough_centres

EXACT_ROWS = 65_536
"""Up to this many points, neighbours are exact unless the caller says otherwise."""

_CELL_ROWS = 512
_PROBED_CELLS = 12
_RUN = 16
_SPARSE_K = 64  # up to here, most runs of a tile hold no neighbour
_ROUNDING = 4e-6  # of a squared norm: how far from zero the distance between copies can come out


class Neighbours(NamedTuple):
    """Both of shape (points, k), nearest first. A point is not its own neighbour."""

    distances: Tensor
    """Squared."""
    rows: Tensor


def nearest_neighbours(
    points: Tensor, k: int, generator: Generator, *, exact: bool | None = None
) -> Neighbours:
    """The `k` nearest other points of every point.

    Args:
        points: of shape (rows, width).
        k: how many neighbours.
        generator: a CPU generator. In an exact search it can affect only ties.
        exact: whether to compare all pairs; by default, up to `EXACT_ROWS` points.
    """
    if not 1 <= k < len(points):
        raise ValueError(f"Cannot find {k} neighbours among {len(points)} points.")
    search = _Search(points, k)
    if use_exact(exact, len(points), EXACT_ROWS, "neighbours are sought in nearby cells only"):
        _compare_all_pairs(search, generator)
    else:
        _compare_nearby_cells(search, generator)
    return search.result()


class _Search:
    """The best neighbours so far, in no order, and the distance that a new one has to beat."""

    def __init__(self, points: Tensor, k: int) -> None:
        self.points, self.k = points, k
        self.distances = points.new_full((len(points), k), torch.inf)
        self.rows = torch.zeros_like(self.distances, dtype=torch.int64)
        self.limits = points.new_full((len(points),), torch.inf)
        self.rounding = _ROUNDING * squared_norms(points)

    def compare(self, queries: Tensor, candidates: Tensor) -> None:
        """Offer candidates, in ascending order, to queries that may be among them."""
        for part in candidates.split(tile_side(self.points)):
            # A point with k copies is finished, which keeps a heap of duplicates cheap.
            queries = queries[self.limits[queries] > self.rounding[queries]]
            references = self.points.index_select(0, part)
            for block in row_blocks(queries, max(references.shape)):
                rows = queries[block]
                tile = squared_distances(self.points.index_select(0, rows), references)
                place = torch.searchsorted(part, rows).clamp_max(len(part) - 1)
                itself = (part[place] == rows).nonzero().flatten()
                tile[itself, place[itself]] = torch.inf
                self.offer(rows, part, tile)

    def offer(self, queries: Tensor, candidates: Tensor, tile: Tensor) -> None:
        """Take in a (queries, candidates) tile of distances, none of them offered before."""
        limits = self.limits[queries]
        if limits.isinf().all():
            distances, columns = tile.topk(min(self.k, tile.shape[1]), largest=False, sorted=False)
        else:
            improved, distances, columns = _packed_below(tile, limits, sparse=self.k <= _SPARSE_K)
            queries = queries[improved]
        distances = torch.cat([self.distances.index_select(0, queries), distances], dim=1)
        offered = candidates.index_select(0, columns.flatten()).view(columns.shape)
        rows = torch.cat([self.rows.index_select(0, queries), offered], dim=1)
        best, kept = distances.topk(self.k, largest=False, sorted=False)
        self.distances.index_copy_(0, queries, best)
        self.rows.index_copy_(0, queries, rows.gather(1, kept))
        self.limits[queries] = best.amax(1)

    def result(self) -> Neighbours:
        for block in row_blocks(self.rows, self.k):
            self.distances[block], order = self.distances[block].sort()
            self.rows[block] = self.rows[block].gather(1, order)
        return Neighbours(self.distances, self.rows)


def _packed_below(tile: Tensor, limits: Tensor, *, sparse: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The rows with entries under their limit, and those entries' values and columns.

    Few entries survive, so they are packed into a narrow matrix on which top-k is cheap.
    """
    limits = limits[:, None]
    if sparse and tile.shape[1] % _RUN == 0:
        # A minimum costs a tenth of a search, so whole runs of entries are ruled out first.
        runs = tile.unflatten(1, (_RUN, -1))
        minima = runs.amin(1) if tile.is_contiguous() else runs.permute(1, 2, 0).amin(0).T
        row, run = (minima < limits).nonzero().unbind(1)
        hit, depth = (runs[row, :, run] < limits[row]).nonzero().unbind(1)
        row, column = row[hit], depth * runs.shape[2] + run[hit]
    else:
        row, column = (tile < limits).nonzero().unbind(1)
    rows, line, counts = row.unique_consecutive(return_inverse=True, return_counts=True)
    slot = torch.arange(len(row), device=row.device) - (counts.cumsum(0) - counts)[line]
    values = tile.new_full((len(rows), int(counts.max()) if len(rows) else 0), torch.inf)
    columns = torch.zeros_like(values, dtype=torch.int64)
    values[line, slot], columns[line, slot] = tile[row, column], column
    return rows, values, columns


def _compare_all_pairs(search: _Search, generator: Generator) -> None:
    """Compute each tile of the upper triangle once, and read it both ways."""
    points, side = search.points, tile_side(search.points)
    order = torch.arange(len(points), device=points.device)
    if search.k > _SPARSE_K and len(points) > 2 * side:
        # Blocks of similar points start with tight limits, so less of each later tile survives.
        order = kmeans(points, len(points) // side, generator, steps=3).clusters.argsort()
    blocks = [block.sort().values for block in order.split(side)]
    for block in blocks:
        search.compare(block, block)
    for first, second in combinations(blocks, 2):
        tile = squared_distances(points.index_select(0, first), points.index_select(0, second))
        search.offer(first, second, tile)
        search.offer(second, first, tile.T)


def _compare_nearby_cells(search: _Search, generator: Generator) -> None:
    """Cut the points into k-means cells, and compare each point with its nearest few cells."""
    points = search.points
    centres = rough_centres(points, max(_CELL_ROWS, search.k), generator)
    count, probes = len(centres), min(_PROBED_CELLS, len(centres))
    probed = torch.cat(
        [
            squared_distances(points[block], centres).topk(probes, largest=False).indices
            for block in row_blocks(points, max(centres.shape))
        ]
    )
    cells = group_members(probed[:, 0], count)
    # Its own cell gives each point a tight limit before it visits the others.
    for cell in cells:
        search.compare(cell, cell)
    for cell, visits in zip(cells, group_members(probed[:, 1:].flatten(), count), strict=True):
        if len(cell) and len(visits):
            search.compare(visits // (probes - 1), cell)
    # In a thin region, all the nearby cells together may hold fewer than k points.
    if len(short := search.limits.isinf().nonzero().flatten()):
        search.distances[short] = torch.inf
        search.compare(short, torch.arange(len(points), device=points.device))
