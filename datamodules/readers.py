"""Datasets that a DataLoader indexes with a whole batch at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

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


class TrainingSet:
    """The pool as it stood when a loader was built.

    Args:
        labels: the known labels by position.
        labeled: the positions of the labeled stream.
        unlabeled: the positions of the unlabeled stream.
        reads: for each stream, the reads to make of each batch; one serves all views if reading
            is not random.
    """

    def __init__(
        self,
        labels: Mapping[int, Label],
        labeled: Tensor,
        unlabeled: Tensor,
        reads: tuple[Sequence[Samples], Sequence[Samples]],
    ) -> None:
        self.labels, self.labeled, self.unlabeled = labels, labeled, unlabeled
        self.labeled_reads, self.unlabeled_reads = reads

    def as_given(self, draw: Draw) -> Any:
        """A labeled batch in the dataset's own shape, for a user's module."""
        return self._labeled(self.labeled_reads[0], self.labeled[draw.labeled])

    def for_method(self, draw: Draw) -> Batch:
        ids, other_ids = self.labeled[draw.labeled], self.unlabeled[draw.unlabeled]
        pairs = [read.layout.split(self._labeled(read, ids)) for read in self.labeled_reads]
        others = [
            read.layout.split(read.without_targets(other_ids))[0] for read in self.unlabeled_reads
        ]
        return Batch(ids, tuple(pair[0] for pair in pairs), pairs[0][1], other_ids, tuple(others))

    def _labeled(self, samples: Samples, positions: Tensor) -> Any:
        return samples.with_labels(positions, [self.labels[each] for each in positions.tolist()])
