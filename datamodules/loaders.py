"""The loaders of a pool: how long an epoch is, and what goes into its batches."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from al_lightning.core import internals
from al_lightning.core.pool import Label
from al_lightning.datamodules.readers import Reader, RowReader, TrainingSet
from al_lightning.datamodules.samplers import InOrder, Shuffled
from al_lightning.datamodules.splits import Datasets
from al_lightning.datamodules.transfer import TransferHooks, defines

_LONGEST_DEFAULT_EPOCH = 200


class _NoBatches(list[Any]):
    """The loader of an absent set. Lightning takes no None, and warns of an empty one."""


warnings.filterwarnings("ignore", "Total length of `_NoBatches`")


class Loaders(TransferHooks):
    """The half of `PoolDataModule` that Lightning draws batches from."""

    batch_size: int
    unlabeled_batch_size: int | None
    eval_batch_size: int
    steps_per_epoch: int | Literal["labeled"] | None
    seed: int
    num_workers: int
    persistent_workers: bool
    pin_memory: bool
    _restored_epoch = 0

    @property
    def sample_count(self) -> int:
        """The pool and the extra samples together; batches number the extras after the pool."""
        splits = self.datasets.splits
        return len(splits.train) + (0 if splits.extra is None else len(splits.extra))

    def streams(self) -> tuple[dict[int, Label], Tensor, Tensor]:
        """The known labels, and the positions to train on with and without them."""
        raise NotImplementedError

    def train_dataloader(self) -> DataLoader[Any]:
        labels, labeled, unlabeled = self.streams()
        labeled_views, unlabeled_views = self.view_kinds
        if labeled_views and not len(labeled):
            raise ValueError(
                "No sample has a label: pass labeled=, or add an Acquisition callback whose first "
                "budget is above 0."
            )
        if not len(unlabeled) or not labeled_views:
            unlabeled = torch.cat([labeled, unlabeled])
        datasets = self._training_datasets()
        reads = datasets.reads(labeled_views, labeled), datasets.reads(unlabeled_views, unlabeled)
        neighbours = getattr(self.module, "neighbours", None)
        samples = TrainingSet(labels, labeled, unlabeled, reads, unlabeled_views, neighbours)
        reader = Reader(samples.for_method if self.feeds_method else samples.as_given, len(labeled))
        sampler = self._training_sampler(len(labeled), len(unlabeled))
        return self._loader(reader, sampler, self.persistent_workers)

    def _training_datasets(self) -> Datasets:
        """On the device, unless something on the way there expects tensors on the CPU."""
        hooked = any(defines(each, "on_before_batch_transfer") for each in (self, self.module))
        if self.num_workers or self.pin_memory or hooked or not self.feeds_method:
            return self.datasets
        return self.datasets.held_on(self.module.device)

    def _training_sampler(self, labeled: int, unlabeled: int) -> Shuffled:
        (labeled_views, unlabeled_views), (rank, ranks) = self.view_kinds, self._rank
        # A method may prefer large batches, though not larger than all that there is.
        preferred = min(getattr(self.module, "unlabeled_batch_size", 0), unlabeled)
        batch_sizes = (
            self.batch_size if labeled_views else 0,
            self.unlabeled_batch_size or max(preferred, self.batch_size) if unlabeled_views else 0,
        )
        steps = self.steps_per_epoch
        labeled_pass = math.ceil(labeled / ranks / self.batch_size) if labeled_views else 1
        if steps == "labeled":
            steps = labeled_pass
        elif steps is None and unlabeled_views:
            pool_pass = math.ceil(self.sample_count / ranks / batch_sizes[1])
            steps = max(labeled_pass, min(pool_pass, _LONGEST_DEFAULT_EPOCH))
        sampler = Shuffled((labeled, unlabeled), batch_sizes, steps, self.seed, rank, ranks)
        # Workers fetch ahead before Lightning sets the epoch.
        epoch = self.trainer.current_epoch if self.trainer else 0
        sampler.set_epoch(max(self._restored_epoch, epoch))
        return sampler

    def val_dataloader(self) -> Any:
        return self._held_out_loaders("val")

    def test_dataloader(self) -> Any:
        return self._held_out_loaders("test")

    def predict_dataloader(self) -> Any:
        """The whole pool in order, with targets of -1, on every rank."""
        self._predicts_pool = True
        samples = self.datasets.pool("plain")
        reader = RowReader(samples.without_targets, len(samples))
        # Lightning would share out any other sampler, and it does not gather predictions.
        whole = DistributedSampler[Any](reader, num_replicas=1, rank=0, shuffle=False)
        return self._loader(reader, whole, persistent=False, batch_size=self.eval_batch_size)

    def held_out_names(self, split: str) -> list[str]:
        """The names of the sets under `val` or `test`, in the order of `dataloader_idx`."""
        return self.datasets.groups[split].names(split)

    def batch_size_of(self, split: str) -> int:
        return self.datasets.batch_sizes.get(split) or self.eval_batch_size

    def batches(
        self, split: str, positions: Tensor, device: torch.device
    ) -> Iterator[tuple[Any, Any]]:
        loader: Any = self.scoring_loader(positions, split)
        if not (self.num_workers or self.pin_memory):  # then a loader adds nothing but overhead
            loader = map(loader.dataset.read, loader.sampler)
        return map(self.scoring_preparation(device, split), loader)

    def scoring_loader(self, positions: Tensor, split: str = "pool") -> DataLoader[Any]:
        if split == "pool":
            read = self.datasets.pool("plain").without_targets
        elif split == "truth":
            read = self.datasets.pool("plain").with_own_targets
        else:
            read = self.datasets.held_out[split].with_own_targets
        batches = positions.split(self.batch_size_of(split)) if len(positions) else ()
        return self._loader(Reader(read, len(positions)), batches, persistent=False)

    def _held_out_loaders(self, split: str) -> Any:
        loaders = [*map(self._held_out_loader, self.held_out_names(split))]
        return self.datasets.groups[split].arranged(loaders)

    def _held_out_loader(self, split: str) -> Any:
        if (samples := self.datasets.held_out.get(split)) is None:
            return _NoBatches()
        # A user's step may talk to other ranks, and then all need as many batches. Ours do not.
        even = not self.feeds_method
        sampler = InOrder(len(samples), self.batch_size_of(split), *self._rank, even=even)
        reader = Reader(samples.with_own_targets, len(samples))
        return self._loader(reader, sampler, self.persistent_workers)

    def _loader(
        self, reader: Reader, sampler: Any, persistent: bool, batch_size: int | None = None
    ) -> DataLoader[Any]:
        return DataLoader(
            reader,
            sampler=sampler,
            batch_size=batch_size,
            collate_fn=_unchanged,
            num_workers=self.num_workers,
            persistent_workers=persistent,
            pin_memory=self.pin_memory,
            generator=torch.Generator(),  # or starting a loader would draw from the global one
        )

    @property
    def _rank(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": internals.epochs_trained(self.trainer) if self.trainer else 0}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored_epoch = state_dict["epoch"]

    def teardown(self, stage: str) -> None:
        self._restored_epoch = 0


def _unchanged(batch: Any) -> Any:
    return batch
