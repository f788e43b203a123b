"""Which rows of its dataset a user's DataLoader draws."""

import operator
from collections.abc import Iterator
from copy import copy
from itertools import chain, islice
from typing import Any

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from al_lightning.ops.seeds import preserved_randomness, seed_globally

_MOST_PASSES = 100
_QUIET_PASSES = 10
_MOST_KEYS = 10_000_000


def drawn_part(loader: DataLoader[Any], smallest_other: float = 1) -> Any:
    """The loader's dataset, or the Subset of it that its sampler keeps to.

    Args:
        smallest_other: the size of the smallest set that may be hiding in the same dataset. A
            random sampler that leaves out fewer rows than that is taken to draw from all.
    """
    dataset: Any = loader.dataset
    if isinstance(dataset, IterableDataset):
        return dataset
    sampler, batched = _sampler_of(loader)
    rows = None if batched else _declared_rows(sampler)
    if rows is None:
        rows = _observed_rows(sampler, batched, dataset, smallest_other)
    is_whole = hasattr(dataset, "__len__") and rows == [*range(len(dataset))]
    return dataset if is_whole else Subset(dataset, rows)


def batch_size_of(loader: DataLoader[Any]) -> int:
    batches: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if isinstance(size := getattr(batches, "batch_size", None), int):
        return size
    with preserved_randomness():
        seed_globally(0)
        return max(map(len, islice(batches, 100)), default=1)


def root_and_rows(dataset: Any) -> tuple[Any, list[Any] | None]:
    """The dataset below all Subsets, and its rows that they keep; None if there is no Subset."""
    if not isinstance(dataset, Subset):
        return dataset, None
    root, inner = root_and_rows(dataset.dataset)
    indices: Any = dataset.indices
    rows = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    return root, rows if inner is None else [inner[row] for row in rows]


def _sampler_of(loader: DataLoader[Any]) -> tuple[Any, bool]:
    """What decides the rows, and whether it yields whole batches of them."""
    batches: Any = loader.batch_sampler
    if batches is None:
        batches = loader.sampler
        with preserved_randomness():
            first: Any = next(iter(batches), [])
        if not (isinstance(first, list) or getattr(first, "ndim", 0) > 0):
            raise ValueError(
                "A DataLoader with batch_size=None reads whole batches from its dataset, and "
                "labels are bought by the sample. Give it a dataset of samples and a batch_size."
            )
    return (batches.sampler, False) if _iterates_as(batches, BatchSampler) else (batches, True)


def _iterates_as(sampler: Any, kind: Any) -> bool:
    return getattr(type(sampler), "__iter__", None) is kind.__iter__


def _declared_rows(sampler: Any) -> list[Any] | None:
    if _iterates_as(sampler, SequentialSampler) or _iterates_as(sampler, RandomSampler):
        return [*range(len(sampler.data_source))]
    if _iterates_as(sampler, DistributedSampler):
        return [*range(len(sampler.dataset))]
    if _iterates_as(sampler, WeightedRandomSampler):
        return sampler.weights.nonzero().flatten().tolist()
    listed = sampler.indices if _iterates_as(sampler, SubsetRandomSampler) else sampler
    if listed is not sampler or isinstance(listed, list | tuple | range):
        return [*map(_as_row, listed)]
    return None


def _observed_rows(sampler: Any, batched: bool, dataset: Any, smallest_other: float) -> list[Any]:
    size = len(dataset) if hasattr(dataset, "__len__") else 0

    def one_pass(epoch: int) -> list[Any]:
        own = copy(sampler)
        if hasattr(own, "set_epoch"):
            own.set_epoch(epoch)
        with preserved_randomness():
            seed_globally(epoch)
            keys: Iterator[Any] = map(_as_row, chain.from_iterable(own) if batched else own)
            head = [*islice(keys, 1)]
            numbered = all(isinstance(each, int) for each in head)
            # A sampler may never end.
            return [*head, *islice(keys, 10 * size if numbered else _MOST_KEYS)]

    first = one_pass(0)
    if not all(isinstance(each, int) for each in first):  # such as windows on a map
        if repr(first) != repr(one_pass(0)):
            raise ValueError(
                f"{type(sampler).__name__} draws other samples each time, even under one seed, and "
                "a label needs a sample that stays. Pass a dataset of fixed samples to "
                "PoolDataModule."
            )
        return first
    seen, quiet = set(first), 0
    for epoch in range(1, _MOST_PASSES):
        rows = one_pass(epoch)
        if epoch == 1 and len(seen) == len(first) == len(rows) and seen == set(rows):
            return sorted(seen)
        before = len(seen)
        seen.update(rows)
        quiet = quiet + 1 if len(seen) == before else 0
        if size - len(seen) < smallest_other:
            return [*range(size)]
        if quiet == _QUIET_PASSES:
            break
    return sorted(seen)


def _as_row(key: Any) -> Any:
    is_number = hasattr(key, "__index__") and not (torch.is_tensor(key) and key.numel() > 1)
    return operator.index(key) if is_number else key
