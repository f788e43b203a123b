"""A pool made of another datamodule."""

from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler, default_collate

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.datamodules.options import PoolOptions
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.samples import HIDDEN
from al_lightning.datamodules.splits import Splits
from al_lightning.datamodules.transfer import defines


class WrappedDataModule(PoolDataModule):
    """See `PoolDataModule.from_datamodule`. It goes by method names alone, so any version works."""

    def __init__(self, datamodule: Any, **options: Unpack[PoolOptions]) -> None:
        if not defines(datamodule, "train_dataloader"):
            raise TypeError(f"{type(datamodule).__name__} has no train_dataloader to wrap.")
        super().__init__(None, **options)
        self.wrapped, self._options = datamodule, options

    def prepare_data(self) -> None:
        if defines(self.wrapped, "prepare_data"):
            self.wrapped.prepare_data()

    def load(self) -> Splits:
        if self.trainer is None:
            self.prepare_data()
        self.wrapped.trainer = self.trainer
        self._set_up("fit")
        train, val = self._loader_of("train"), self._loader_of("val")
        if defines(self.wrapped, "test_dataloader"):
            self._set_up("test")
        test = self._loader_of("test")
        assert train is not None
        self._adopt_settings(train)
        given = self.given
        return replace(
            given,
            train=_dataset(train),
            val=_dataset(val) if given.val is None else given.val,
            test=_dataset(test) if given.test is None else given.test,
        )

    def setup(self, stage: str) -> None:
        self.wrapped.trainer = self.trainer
        super().setup(stage)

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return self.users_hook("on_before_batch_transfer", batch, dataloader_idx)

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if self.module is None:
            return super().transfer_batch_to_device(batch, device, dataloader_idx)
        return self.users_hook("transfer_batch_to_device", batch, device, dataloader_idx)

    def users_hook(self, name: str, batch: Any, *arguments: Any) -> Any:
        if not defines(self.wrapped, name):
            return super().users_hook(name, batch, *arguments)
        hook, layout = getattr(self.wrapped, name), self.datasets.layout
        if not isinstance(batch, Batch):
            return hook(batch, *arguments)

        # The hook was written for its dataset's batches, so it is shown one view at a time.
        def through(view: Any, labels: Any) -> tuple[Any, Any]:
            return layout.split(hook(layout.join(view, labels, []), *arguments))

        labeled = [through(view, batch.labels) for view in batch.labeled]
        hidden = torch.full_like(batch.unlabeled_ids, HIDDEN)
        return batch._replace(
            labeled=tuple(view for view, _ in labeled),
            labels=labeled[0][1],
            unlabeled=tuple(through(view, hidden)[0] for view in batch.unlabeled),
        )

    def _set_up(self, stage: str) -> None:
        if defines(self.wrapped, "setup"):
            self.wrapped.setup(stage)

    def _loader_of(self, split: str) -> DataLoader[Any] | None:
        if not defines(self.wrapped, name := f"{split}_dataloader"):
            return None
        loader = getattr(self.wrapped, name)()
        if split != "train" and (loader is None or loader == []):
            return None
        if not isinstance(loader, DataLoader):
            raise TypeError(f"{name} must return one DataLoader, not a {type(loader).__name__}.")
        return loader if split == "train" or len(loader) else None

    def _adopt_settings(self, loader: DataLoader[Any]) -> None:
        batch_size = self._options.get("batch_size", loader.batch_size or self.batch_size)
        for name in ("batch_size", "eval_batch_size"):
            setattr(self, name, self._options.get(name) or batch_size)
        for name in ("num_workers", "pin_memory", "persistent_workers"):
            setattr(self, name, self._options.get(name, getattr(loader, name)))
        self.persistent_workers &= self.num_workers > 0
        if self._collate is None and loader.collate_fn is not default_collate:
            self._collate = loader.collate_fn


def _dataset(loader: DataLoader[Any] | None) -> Any:
    if loader is None:
        return None
    # Some datamodules split one dataset by samplers; ignoring them would put val in the pool.
    indices = loader.sampler.indices if isinstance(loader.sampler, SubsetRandomSampler) else None
    if isinstance(loader.sampler, list | tuple | range):
        indices = loader.sampler
    return loader.dataset if indices is None else Subset(loader.dataset, list(map(int, indices)))
