"""A pool made of another datamodule."""

from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import DataLoader

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.datamodules.held_out import Several
from al_lightning.datamodules.options import PoolOptions
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.rows import batch_size_of
from al_lightning.datamodules.samples import HIDDEN
from al_lightning.datamodules.splits import Splits
from al_lightning.datamodules.their_loaders import (
    collate_of,
    datasets_in,
    held_out_sets,
    share_rows,
    training_set,
    with_settings,
)
from al_lightning.datamodules.transfer import defines
from al_lightning.ops.seeds import bookmark_randomness, preserved_randomness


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
        rewind = bookmark_randomness()
        self._set_up("fit")
        loader, val = self._train_loader(), self._held_out("val")
        with preserved_randomness():
            rewind()  # so that a `setup` that splits at random draws the same split again
            test = self._held_out("test")
        train = training_set(loader, datasets_in(val, test))
        if any(share_rows(train, each) for each in datasets_in(test)):
            # The split has a generator of its own, and only its last draw fits the test set.
            later_val = self._held_out("val")
            later = training_set(self._train_loader(), datasets_in(later_val, test))
            if not any(share_rows(later, each) for each in datasets_in(test)):
                train, val = later, later_val
        self._adopt_settings(loader)
        named = {
            "batch_size": self._options.get("eval_batch_size") or self._options.get("batch_size"),
            "collate": self._options.get("collate_fn"),
        }
        settings = {name: value for name, value in named.items() if value is not None}
        given = self.given
        return replace(
            given,
            train=train,
            val=with_settings(val, **settings) if given.val is None else given.val,
            test=with_settings(test, **settings) if given.test is None else given.test,
        )

    @property
    def _may_have_masks(self) -> bool:
        return True

    def predict_dataloader(self) -> Any:
        own = self._loaders_of("predict")
        self._predicts_pool = False
        return super().predict_dataloader() if own is None or own == [] else own

    def __getattr__(self, name: str) -> Any:
        """For a module that reads `self.trainer.datamodule.num_classes`."""
        if name.startswith("_") or hasattr(type(self), name) or "wrapped" not in vars(self):
            return object.__getattribute__(self, name)
        return getattr(self.wrapped, name)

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
        form = batch.labels.shape[1:] if torch.is_tensor(batch.labels) else ()
        hidden = batch.unlabeled_ids.new_full((len(batch.unlabeled_ids), *form), HIDDEN)
        return batch._replace(
            labeled=tuple(view for view, _ in labeled),
            labels=labeled[0][1] if labeled else batch.labels,
            unlabeled=tuple(through(view, hidden)[0] for view in batch.unlabeled),
        )

    def _set_up(self, stage: str) -> None:
        if defines(self.wrapped, "setup"):
            self.wrapped.setup(stage)

    def _train_loader(self) -> DataLoader[Any]:
        if not isinstance(loader := self.wrapped.train_dataloader(), DataLoader):
            raise TypeError(
                f"train_dataloader must return one DataLoader, not a {type(loader).__name__}. Pass "
                "the dataset to label to PoolDataModule, and any unlabeled one as extra=."
            )
        return loader

    def _held_out(self, split: str) -> Several | None:
        return held_out_sets(self._loaders_of(split), f"{split}_dataloader")

    def _loaders_of(self, split: str) -> Any:
        if not defines(self.wrapped, name := f"{split}_dataloader"):
            return None
        try:
            if split != "val":
                self._set_up(split)
            return getattr(self.wrapped, name)()
        except Exception as error:
            # How a base class says that this datamodule has no such set. Libraries have their own.
            if type(error).__name__ in ("MisconfigurationException", "NotImplementedError"):
                return None
            raise

    def _adopt_settings(self, loader: DataLoader[Any]) -> None:
        batch_size = self._options.get("batch_size") or batch_size_of(loader)
        for name in ("batch_size", "eval_batch_size"):
            setattr(self, name, self._options.get(name) or batch_size)
        for name in ("num_workers", "pin_memory", "persistent_workers"):
            setattr(self, name, self._options.get(name, getattr(loader, name)))
        self.persistent_workers &= self.num_workers > 0
        self._collate = self._collate or collate_of(loader)
