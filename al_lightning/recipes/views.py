"""Three views of a sample's features, and how alike two samples are in them.

A row of views is the sharp view, the broad one and the plain one, each of unit length. The plain
view keeps every axis, and so tells close classes apart. The others weight each axis by how well
neighbours agree on it, so that a few labels reach a whole class.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.ops.distances import unit_length
from al_lightning.ops.steady_axes import STEADY_AXES

_SHARP_POWER, _BROAD_POWER = 4, 0.75
USUAL_KERNEL = (0.5, 0.8), (0.12, 2.0), (0.38, 1.7)


class Parts(NamedTuple):
    sharp: Tensor
    broad: Tensor
    plain: Tensor


class Space(nn.Module):
    """Maps features to views. Its arguments are the fields of `SteadyAxes`."""

    centre: Tensor
    axes: Tensor
    steady: Tensor
    agreement: Tensor

    def __init__(self, centre: Tensor, axes: Tensor, steady: Tensor, agreement: Tensor) -> None:
        super().__init__()
        given = {"centre": centre, "axes": axes, "steady": steady, "agreement": agreement}
        for name, value in given.items():
            self.register_buffer(name, value)

    def forward(self, features: Tensor) -> Tensor:
        return self.of_centred(unit_length(features.to(self.centre)) - self.centre)

    def of_another_domain(self, features: Tensor) -> Tensor:
        """What sets a whole domain apart says nothing of its classes, so its own centre goes."""
        directions = unit_length(features.to(self.centre))
        return self.of_centred(directions - directions.mean(0))

    def of_centred(self, directions: Tensor) -> Tensor:
        plain = F.normalize(directions @ self.axes)
        steady = plain @ self.steady
        weighted = (steady * self.agreement**power for power in (_SHARP_POWER, _BROAD_POWER))
        return torch.cat([*map(F.normalize, weighted), plain], 1)


def parts_of(views: Tensor) -> Parts:
    width = _steady_width(views)
    return Parts(views[:, :width], views[:, width : 2 * width], views[:, 2 * width :])


def for_neighbours(views: Tensor) -> Tensor:
    return views[:, _steady_width(views) :]


def blend(views: Tensor) -> Tensor:
    """Between the sharp view and the broad one, which have the same axes."""
    sharp, broad, _ = parts_of(views)
    return F.normalize(broad.lerp(sharp, 0.3))


def kernel(views: Tensor, others: Tensor, terms: Tensor | None = None) -> Tensor:
    """1 for equal samples, and less for others. `terms` has a share and a rate for each view."""
    terms = views.new_tensor(USUAL_KERNEL) if terms is None else terms
    pairs = enumerate(zip(parts_of(views), parts_of(others), strict=True))
    each = (likeness(a, b, terms[n, 1], terms[n, 0].clamp_min(1e-9).log()) for n, (a, b) in pairs)
    return reduce(Tensor.add_, each)


def likeness(
    rows: Tensor, others: Tensor, rate: Tensor | float, log_share: Tensor | float = 0
) -> Tensor:
    """share * exp(rate * (cosine - 1)), for each pair of unit rows."""
    return (rows @ (rate * others).T).add_(log_share - rate).exp_()


def _steady_width(views: Tensor) -> int:
    return min(STEADY_AXES, int(views.shape[1]) // 3)
