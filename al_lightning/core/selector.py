"""The contract between a selector and those who run it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor

from al_lightning.core.scan import Scan

_BLOCK_VALUES = 2**20


class Selector(ABC):
    """Chooses which rows of a scan to label. It keeps no state between rounds."""

    needs: ClassVar[tuple[str, ...]] = ()
    """The names of the tensors that `pick` reads."""

    @abstractmethod
    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        """Return `count` distinct unlabeled rows, where 1 <= count <= the unlabeled rows.

        All randomness comes from `generator`, which is on the CPU. The scan is left unchanged.
        """

    def __call__(self, scan: Scan, count: int, seed: int) -> Tensor:
        """Run `pick` and hold it to its contract, since a bad pick wastes a label."""
        free = len(scan) - int(scan.labeled.sum())
        if not 0 <= count <= free:
            raise ValueError(f"Cannot pick {count} from {free} unlabeled samples.")
        if count == 0:
            return torch.empty(0, dtype=torch.int64)
        with torch.no_grad():
            picks = self.pick(scan, count, Generator().manual_seed(seed)).long().cpu()
        if (
            picks.shape != (count,)
            or len(picks.unique()) != count
            or picks.min() < 0
            or picks.max() >= len(scan)
            or scan.labeled.cpu()[picks].any()
        ):
            raise ValueError(f"{type(self).__name__} must pick {count} distinct unlabeled rows.")
        return picks


class Pointwise(Selector):
    """Scores each sample alone and picks the highest.

    The loop scores batches as they come and hands `pick` only the `score` tensor, so outputs for
    every pixel of a pool are never stored.
    """

    @abstractmethod
    def score(self, scan: Scan) -> Tensor:
        """One number for each row; higher is more worth labeling."""

    def parts(self, scan: Scan) -> dict[str, Tensor]:
        """Named terms of the score. The loop logs their means over the pool and over the picks."""
        return {}

    def scores_of(self, scan: Scan) -> Tensor:
        """Those that the loop made, or else `score` in blocks that stay in the cache."""
        if "score" in scan:
            return scan["score"]
        # Filled in place, as small results between the blocks would keep their memory from reuse.
        scores = torch.empty_like(scan.labeled, dtype=torch.float32)
        for rows, block in scan.blocks(_BLOCK_VALUES):
            scores[rows] = self.score(block)
        return scores

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        scores, rows = self.scores_of(scan), scan.unlabeled_rows
        lowest_pick = scores[rows].topk(min(count, len(rows))).values[-1]
        # Shuffled first, or ties in a pool sorted by class would all go to one class.
        rows = shuffled(rows[scores[rows] >= lowest_pick], generator)
        return rows[scores[rows].argsort(descending=True, stable=True)[:count]]


@dataclass(frozen=True)
class Random(Selector):
    """Picks uniformly: the control that every other selector has to beat."""

    def pick(self, scan: Scan, count: int, generator: Generator) -> Tensor:
        return shuffled(scan.unlabeled_rows, generator)[:count]


def shuffled(rows: Tensor, generator: Generator) -> Tensor:
    return rows[torch.randperm(len(rows), generator=generator).to(rows.device)]


def checked_selector(selector: object) -> Selector:
    if not isinstance(selector, Selector):
        raise TypeError(f"Expected a selector such as Margin(), but got {selector!r}.")
    return selector
