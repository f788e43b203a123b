"""Picks spread over the groups that a network has found, which are the argmax of its logits."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Selector
from al_lightning.ops.distances import centred, squared_norms
from al_lightning.ops.groups import group_means


def _in_turns(scan: Scan, groups: Tensor, merit: Tensor, count: int, served: Tensor) -> Tensor:
    """Groups take turns, the largest first, and each gives its best remaining member.

    A group misses a turn for each time that it is in `served`, and for each better member that has
    a label already.
    """
    rows = merit.argsort(descending=True, stable=True)
    rows = rows[groups[rows].argsort(stable=True)]
    own, sizes = groups[rows], groups.bincount()
    rank = torch.arange(len(rows), device=rows.device) - torch.searchsorted(own, own)
    turn = rank + served.bincount(minlength=len(sizes))[own]
    rows = rows[(turn * (len(scan) + 1) - sizes[own]).argsort(stable=True)]
    return rows[~scan.labeled[rows]][:count]


def _class_logits(scan: Scan) -> Tensor:
    if (logits := scan["logits"]).ndim != 2:
        raise ValueError(f"logits must have shape (samples, groups), not {tuple(logits.shape)}.")
    return logits


@dataclass(frozen=True)
class ClusterConfidence(Selector):
    """USL-T's pick: the most confident member of each cluster (Wang, Lian and Yu, ECCV 2022)."""

    needs = ("logits",)

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        logits = _class_logits(scan)
        top, groups = logits.max(1, keepdim=True)
        # The log odds, since probabilities would all round to 1.
        odds = top.flatten() - logits.scatter(1, groups, -torch.inf).logsumexp(1)
        return _in_turns(scan, groups.flatten(), odds, count, groups.flatten()[scan.labeled])


@dataclass(frozen=True)
class TypicalOfGroups(Selector):
    """For ORCA: the members nearest to the mean of each group, so that one label can name it."""

    needs = ("features", "logits")

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        logits, points = _class_logits(scan), centred(scan["features"], unit_length=True)
        groups, nowhere = logits.argmax(1), points.new_zeros(logits.shape[1], points.shape[1])
        means = group_means(points, groups, torch.ones_like(points[:, 0]), nowhere)
        # By class where that is known: strays from a seen class do not name a new group.
        served = groups[scan.labeled] if scan.labels is None else scan.labels[scan.labels >= 0]
        return _in_turns(scan, groups, -squared_norms(points.sub_(means[groups])), count, served)
