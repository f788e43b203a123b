"""What happens to a batch between the loader and the module."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from al_lightning.core.batch import Batch
from al_lightning.core.namespaces import LightningDataModule
from al_lightning.datamodules.splits import Datasets
from al_lightning.ops.calling import arguments_for
from al_lightning.ops.views import Views


class TransferHooks(LightningDataModule):
    """Makes views on the device. Lightning then skips the module's hooks, so we call them."""

    def __init__(self, views: Views) -> None:
        super().__init__()
        self.views = views
        self.scored_by: Any = None
        """A LightningModule whose transfer hooks are to run although there is no Trainer."""
        self._predicts_pool = False

    @property
    def datasets(self) -> Datasets:
        raise NotImplementedError

    @property
    def module(self) -> Any:
        return self.trainer.lightning_module if self.trainer else self.scored_by

    @property
    def feeds_method(self) -> bool:
        return hasattr(self.module, "labeled_views")

    @property
    def view_kinds(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The views of labeled and of unlabeled samples that the module trains on."""
        module = self.module
        return getattr(module, "labeled_views", ("weak",)), getattr(module, "unlabeled_views", ())

    def users_hook(self, name: str, batch: Any, *arguments: Any) -> Any:
        """Run the user's own version of a transfer hook."""
        return getattr(self.module, name)(batch, *arguments)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        assert self.trainer is not None
        # An example for tracing or for the model's summary comes through here too.
        if isinstance(batch, torch.Tensor) or self.trainer.state.stage is None:
            return self.users_hook("on_after_batch_transfer", batch, dataloader_idx)
        if isinstance(batch, Batch):
            kinds = self.view_kinds
            labeled, labels = self._viewed(batch.labeled, kinds[0], batch.labels)
            unlabeled, _ = self._viewed(batch.unlabeled, kinds[1], None)
            batch = batch._replace(labeled=labeled, labels=labels, unlabeled=unlabeled)
        elif self._changes_plain_batches:
            batch = self._viewed_as_given(batch, "weak" if self.trainer.training else "plain")
        batch = self.users_hook("on_after_batch_transfer", batch, dataloader_idx)
        if self.feeds_method and not isinstance(batch, Batch):
            return self.datasets.layout.split(batch)
        if self.trainer.predicting and self._predicts_pool:
            own_step = defines(self.module, "predict_step")
            return (
                batch
                if own_step
                else _for_forward(self.module, self.datasets.layout.split(batch)[0])
            )
        return batch

    def scoring_preparation(
        self, device: torch.device, name: str = "pool"
    ) -> Callable[[Any], tuple[Any, Any]]:
        """From a batch of this set to its (inputs, targets) on the device, through the hooks."""
        trainer, split = self.trainer, self.datasets.layout.split
        viewed, index = self._changes_plain_batches, self.datasets.loader_index(name)

        def prepare(batch: Any) -> tuple[Any, Any]:
            if self.module is None:
                batch = self.transfer_batch_to_device(batch, device, index)
                return split(self._viewed_as_given(batch, "plain"))
            batch = trainer.precision_plugin.convert_input(batch) if trainer else batch
            batch = self.users_hook("on_before_batch_transfer", batch, index)
            batch = self.users_hook("transfer_batch_to_device", batch, device, index)
            batch = self._viewed_as_given(batch, "plain") if viewed else batch
            return split(self.users_hook("on_after_batch_transfer", batch, index))

        def prepare_held_out(batch: Any) -> tuple[Any, Any]:
            with _in_stage(trainer, "validating" if name.startswith("val") else "testing"):
                return prepare(batch)

        return prepare_held_out if trainer and name in self.datasets.held_out else prepare

    @property
    def _changes_plain_batches(self) -> bool:
        kind = type(self.views)
        return any(getattr(kind, n) is not getattr(Views, n) for n in ("plain", "weak", "__call__"))

    def _viewed_as_given(self, batch: Any, kind: str) -> Any:
        layout = self.datasets.layout
        inputs, targets = layout.split(batch)
        (view,), targets = self._viewed((inputs,), (kind,), targets)
        return layout.join(view, targets, batch)

    def _viewed(self, reads: Any, kinds: tuple[str, ...], labels: Any) -> tuple[Any, Any]:
        if not kinds:
            return (), labels
        views, labels = self.views(reads * (len(kinds) // len(reads)), kinds, labels)
        if self.trainer is not None:  # Lightning converted the precision before there were floats
            views = self.trainer.precision_plugin.convert_input(views)
        return views, labels


@contextmanager
def _in_stage(trainer: Any, flag: str) -> Iterator[None]:
    """For hooks that choose a transform by `trainer.validating` or `trainer.testing`."""
    stage = trainer.state.stage
    setattr(trainer, flag, True)
    try:
        yield
    finally:
        trainer.state.stage = stage


def _for_forward(module: Any, inputs: Any) -> Any:
    """The batch for Lightning's own `predict_step`, which passes it to `forward` whole."""
    positional, named = arguments_for(module, inputs)
    if len(positional) == 1 and not named:
        return positional[0]

    def spread(_: Any, given: tuple[Any, ...], __: Any) -> Any:
        if len(given) != 1 or given[0] is not inputs:
            return None
        hook.remove()
        return positional, named

    hook = module.register_forward_pre_hook(spread, with_kwargs=True)
    return inputs


def defines(owner: Any, method: str) -> bool:
    """Whether the method exists, and is not just Lightning's placeholder."""
    function = getattr(owner, method, None)
    origin = getattr(function, "__module__", None) or ""
    in_core = origin.startswith(("pytorch_lightning.core.", "lightning.pytorch.core."))
    made_by_from_datasets = "<locals>" in getattr(function, "__qualname__", "")
    return callable(function) and (not in_core or made_by_from_datasets)
