"""Which samples go into each batch, on each rank."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from al_lightning.ops.seeds import derive_seed


class Draw(NamedTuple):
    """One training batch: rows of the labeled and unlabeled lists, and a seed for transforms."""

    labeled: Tensor
    unlabeled: Tensor
    seed: int


class _Sharded(DistributedSampler[Any]):
    """Lightning leaves a DistributedSampler alone, where it would wrap and pad any other."""

    def __init__(self, rank: int, ranks: int) -> None:
        super().__init__((), ranks, rank)  # type: ignore[arg-type]

    def _share(self, rows: Tensor, at_least: int) -> Tensor:
        padded = rows[torch.arange(max(at_least, len(rows))) % max(len(rows), 1)]
        return padded[self.rank :: self.num_replicas]


class InOrder(_Sharded):
    """Batches of a held-out set. `even` repeats a few rows to give all ranks as many."""

    def __init__(self, size: int, batch_size: int, rank: int, ranks: int, even: bool) -> None:
        super().__init__(rank, ranks)
        at_least = math.ceil(size / ranks) * ranks if even else ranks
        self.batches = self._share(torch.arange(size), at_least).split(batch_size)

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches)


class Shuffled(_Sharded):
    """Training batches, as a function of the seed and the epoch alone.

    Args:
        sizes: how many labeled and unlabeled samples there are.
        batch_sizes: how many of each go into one rank's batch.
        steps: that many full batches an epoch; None is one pass over the labeled samples.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        batch_sizes: tuple[int, int],
        steps: int | None,
        seed: int,
        rank: int,
        ranks: int,
    ) -> None:
        super().__init__(rank, ranks)
        self.sizes, self.batch_sizes, self.steps, self.seed = sizes, batch_sizes, steps, seed
        self.one_pass = [] if steps else _batch_lengths(math.ceil(sizes[0] / ranks), batch_sizes[0])

    def __len__(self) -> int:
        return self.steps or len(self.one_pass)

    def __iter__(self) -> Iterator[Any]:
        if self.steps is None:
            order = torch.randperm(self.sizes[0], generator=self._generator(self.epoch))
            share = self._share(order, sum(self.one_pass) * self.num_replicas)
            labeled = share.split(self.one_pass)
        else:
            labeled = self._stream(0).unbind()
        first_seed = derive_seed(self.seed, self.epoch, self.rank)
        for step, rows in enumerate(zip(labeled, self._stream(1), strict=True)):
            yield Draw(*rows, (first_seed + step) % 2**32)

    def _stream(self, which: int) -> Tensor:
        """This epoch's stretch of an endless run of permutations, as (steps, batch size)."""
        size, shape = self.sizes[which], (len(self), self.num_replicas, self.batch_sizes[which])
        count = math.prod(shape)
        if count == 0:
            return torch.empty(len(self), 0, dtype=torch.int64)
        if count >= size:
            generator = self._generator(which, self.epoch)
            keys = torch.rand(math.ceil(count / size), size, generator=generator)
            rows = keys.argsort(1).flatten()
        else:  # a pass spans several epochs, and each goes on where the last stopped
            first, offset = divmod(self.epoch * count, size)
            generators = [self._generator(which, turn) for turn in (first, first + 1)]
            rows = torch.cat([torch.randperm(size, generator=each) for each in generators])[offset:]
        return rows[:count].view(shape)[:, self.rank]

    def _generator(self, *parts: int) -> torch.Generator:
        return torch.Generator().manual_seed(derive_seed(self.seed, *parts))


def _batch_lengths(count: int, batch_size: int) -> list[int]:
    full, rest = divmod(count, batch_size)
    lengths = [batch_size] * full + [rest] * (rest > 0)
    if rest == 1 and full:  # BatchNorm cannot train on a batch of one
        lengths[-2:] = [batch_size - 1, 2] if batch_size > 2 else [3]
    return lengths
