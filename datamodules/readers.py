"""Datasets that a DataLoader indexes with a whole batch at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, get_worker_info

from al_lightning.core.batch import Batch
from al_lightning.core.pool import Label
from al_lightning.datamodules.samplers import Draw
from al_lightning.datamodules.samples import Samples
from al_lightning.ops.seeds import seed_globally


class Reader(Dataset[Any]):
    def __init__(self, read: Callable[[Any], Any], size: int) -> None:
        self.read, self.size = read, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        # A worker is seeded only when it starts, which a resumed run would not repeat.
        if isinstance(index, Draw) and get_worker_info() is not None:
            seed_globally(index.seed)
        return self.read(index)


class RowReader(Reader):
    """For a loader with a `batch_size`, from which Lightning learns the rows of each batch."""

    def __getitems__(self, rows: list[int]) -> Any:
        return self.read(torch.tensor(rows))


class TrainingSet:
    """The pool as it stood when a loader was built.

    Args:
        labels: the known labels by position.
        labeled: the positions of the labeled stream.
        unlabeled: the positions of the unlabeled stream.
        reads: for each stream, the reads to make of each batch; one serves all views if reading
            is not random.
        unlabeled_kinds: the views of the unlabeled stream.
        neighbours: for each position, those from which its `neighbour` view is drawn.
    """

    def __init__(
        self,
        labels: Mapping[int, Label],
        labeled: Tensor,
        unlabeled: Tensor,
        reads: tuple[Sequence[Samples], Sequence[Samples]],
        unlabeled_kinds: Sequence[str],
        neighbours: Tensor | None,
    ) -> None:
        self.unlabeled_kinds, self.neighbours = unlabeled_kinds, neighbours
        self.labels, self.labeled, self.unlabeled = labels, labeled, unlabeled
        self.labeled_reads, self.unlabeled_reads = reads

    def as_given(self, draw: Draw) -> Any:
        """A labeled batch in the dataset's own shape, for a user's module."""
        return self._labeled(self.labeled_reads[0], self.labeled[draw.labeled])

    def for_method(self, draw: Draw) -> Batch:
        ids, other_ids = self.labeled[draw.labeled], self.unlabeled[draw.unlabeled]
        pairs = [read.layout.split(self._labeled(read, ids)) for read in self.labeled_reads]
        others = [
            read.layout.split(read.without_targets(self._shown(other_ids, kind, draw.seed)))[0]
            for read, kind in zip(self.unlabeled_reads, self.unlabeled_kinds, strict=False)
        ]
        labels = pairs[0][1] if pairs else ids
        return Batch(ids, tuple(pair[0] for pair in pairs), labels, other_ids, tuple(others))

    def _shown(self, ids: Tensor, kind: str, seed: int) -> Tensor:
        if kind != "neighbour" or self.neighbours is None:
            return ids
        generator, (known, choices) = torch.Generator().manual_seed(seed), self.neighbours.shape
        drawn = self.neighbours[ids % known, torch.randint(choices, ids.shape, generator=generator)]
        return drawn.long().where(ids < known, ids)  # extra samples have only themselves

    def _labeled(self, samples: Samples, positions: Tensor) -> Any:
        return samples.with_labels(positions, [self.labels[each] for each in positions.tolist()])
