"""Reductions over rows that each carry a group number, such as their cluster."""

import torch
from torch import Tensor
from torch.nn import functional as F


def group_members(groups: Tensor, count: int) -> tuple[Tensor, ...]:
    """The rows of each of `count` groups, in ascending order."""
    return groups.argsort(stable=True).split(groups.bincount(minlength=count).tolist())


def group_means(points: Tensor, groups: Tensor, weights: Tensor, fallback: Tensor) -> Tensor:
    """Each group's weighted mean, or its row of `fallback` if the group has no weight."""
    order, sizes = groups.argsort(stable=True), groups.bincount(minlength=len(fallback))
    starts, weights_in_order = sizes.cumsum(0) - sizes, weights[order]
    # Unlike index_add, this makes no weighted copy of the points and adds in a fixed order.
    sums, totals = (
        F.embedding_bag(order, values, starts, mode="sum", per_sample_weights=weights_in_order)
        for values in (points, torch.ones_like(weights)[:, None])
    )
    return torch.where(totals > 0, sums / totals, fallback)


def group_argmax(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    """Each group's row of highest score, the lowest on ties; `len(scores)` if it is empty."""
    best = scores.new_full((count,), -torch.inf).scatter_reduce_(0, groups, scores, "amax")
    winners = (scores == best[groups]).nonzero().flatten()
    first = groups.new_full((count,), len(scores))
    return first.scatter_reduce_(0, groups[winners], winners, "amin")
