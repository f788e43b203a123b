"""Random rows. They are drawn on the CPU, so a seed means the same on every device."""

import torch
from torch import Generator, Tensor


def draw_distinct(size: int, count: int, generator: Generator, device: torch.device) -> Tensor:
    """Up to `count` different numbers below `size`, in random order."""
    return torch.randperm(size, generator=generator)[:count].to(device)


def draw_weighted(weights: Tensor, count: int, generator: Generator) -> Tensor:
    """`count` rows with replacement, in proportion to `weights`, or evenly if all are zero."""
    # torch.multinomial stops at 2**24 rows.
    totals = usable_weights(weights).cpu().cumsum(0, dtype=torch.float64)
    marks = (1 - torch.rand(count, generator=generator, dtype=torch.float64)) * totals[-1]
    return torch.searchsorted(totals, marks).to(weights.device)


def usable_weights(weights: Tensor) -> Tensor:
    """Non-negative weights scaled so that the largest is 1, or all ones if all are zero."""
    largest = weights.max()
    return weights / largest if largest > 0 else torch.ones_like(weights)
