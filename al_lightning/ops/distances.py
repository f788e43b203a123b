"""Squared Euclidean distances, in blocks of bounded memory.

They come from a matrix product, which loses the digits that all rows share. Pass features through
`centred` first if they may lie far from the origin.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

TILE = 2048
"""The side of a square block of distances. At 16 MB it stays in a processor's cache."""


def tile_side(points: Tensor) -> int:
    """A GPU would spend longer on starting small blocks than on computing them."""
    return TILE if points.is_cpu else 4 * TILE


def off_mps(matrix: Tensor) -> Tensor:
    """MPS has no float64, and lacks some decompositions. Other devices keep the matrix."""
    return matrix.cpu() if matrix.is_mps else matrix


def rescale_(values: Tensor) -> Tensor:
    """Scale in place by a power of two, which rounds nothing, so that squares fit in float32."""
    low, high = values.aminmax()
    _, exponent = math.frexp(max(-float(low), float(high)))
    return values.mul_(2.0 ** -max(exponent, -126))


def centred(features: Tensor, *, unit_length: bool = False) -> Tensor:
    """A copy moved to the origin, with the distances of the rows or of their unit vectors."""
    points = features.clone(memory_format=torch.contiguous_format)
    if unit_length:
        rescale_(points).div_(points.norm(dim=1, keepdim=True).clamp_min(1e-30))
    # Any central point will do, and one wild row cannot drag a median away.
    spaced = points[:: len(points) // 128 + 1]
    # `quantile` works in float64, and `median` is refused on a GPU in deterministic mode.
    return points.sub_(spaced.sort(0).values[(len(spaced) - 1) // 2])


def unit_length(rows: Tensor) -> Tensor:
    """Each row scaled to length 1, even if its squares would not fit in float32."""
    rows = rows / rows.detach().abs().amax(1, keepdim=True).clamp_min(1e-37)
    return torch.nn.functional.normalize(rows)


def squared_norms(points: Tensor) -> Tensor:
    return torch.linalg.vector_norm(points, dim=-1).square()


def squared_distances(queries: Tensor, references: Tensor) -> Tensor:
    """The whole (queries, references) matrix."""
    norms = squared_norms(queries)[:, None] + squared_norms(references)
    return norms.addmm_(queries, references.T, alpha=-2).clamp_min_(0)


def row_blocks(rows: Tensor, width: int) -> Iterator[slice]:
    """Slices of `rows`, such that `width` values for each row fill no more than a tile."""
    step = max(1, tile_side(rows) ** 2 // max(1, width))
    return (slice(start, min(start + step, len(rows))) for start in range(0, len(rows), step))


def nearest(queries: Tensor, references: Tensor) -> tuple[Tensor, Tensor]:
    """Each query's squared distance to its nearest reference, and that reference's row.

    Ties go to the lowest row. With no references, the distances are infinite.
    """
    distances = queries.new_full((len(queries),), torch.inf)
    rows = torch.zeros_like(distances, dtype=torch.int64)
    side = tile_side(queries)
    for start in range(0, len(references), side):
        part = references[start : start + side]
        for block in row_blocks(queries, max(part.shape)):
            closest, column = squared_distances(queries[block], part).min(1)
            rows[block] = torch.where(closest < distances[block], start + column, rows[block])
            distances[block] = torch.minimum(closest, distances[block])
    return distances, rows
