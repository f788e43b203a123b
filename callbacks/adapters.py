"""What a cycle means to each of Lightning's callbacks that count epochs or hold state."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from copy import deepcopy
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core import internals
from al_lightning.core.namespaces import namespace_of


class Adapter:
    """Made in `setup`, before a checkpoint is loaded, when its callback is still fresh.

    Args:
        callback: Lightning's.
        epoch: gives the epoch within the cycle.
        patches: is closed when the fit ends.
    """

    def __init__(
        self, callback: Any, trainer: Any, epoch: Callable[[], int], patches: ExitStack
    ) -> None:
        self.callback, self.trainer, self.epoch, self.patches = callback, trainer, epoch, patches
        self.module: nn.Module = trainer.lightning_module
        self.attach()

    def attach(self) -> None:
        return

    def module_is_built(self) -> None:
        """It has had its first batch, so no layer of it is lazy any more."""

    def start_cycle(self, weights_are_reset: bool) -> None:
        """Before the cycle's optimizers are made."""

    def resume_cycle(self) -> None:
        """Training goes on from a checkpoint in the middle of one."""

    def end_training(self) -> None:
        """Before the cycle is measured."""

    def final_weights(self) -> AbstractContextManager[None]:
        """A context in which the module is as it would be if the fit ended here."""
        return nullcontext()


class Monitor(Adapter):
    """`EarlyStopping`, and a `ModelCheckpoint` that keeps the best: scores start afresh."""

    def attach(self) -> None:
        self._fresh = deepcopy(self.callback.state_dict())

    def start_cycle(self, weights_are_reset: bool) -> None:
        if self.callback.monitor:
            now = self.callback.state_dict()
            kept = {key: now[key] for key in ("dirpath", "last_model_path") if key in now}
            self.callback.load_state_dict(deepcopy(self._fresh) | kept)


class Spikes(Adapter):
    """New labels raise the loss, which is no spike."""

    def attach(self) -> None:
        # Lightning's own fails on any checkpoint, and a running mean is soon made again.
        unloaded = internals.replaced(self.callback, "load_state_dict", lambda _: None)
        self.patches.enter_context(unloaded)

    def start_cycle(self, weights_are_reset: bool) -> None:
        self.callback.running_mean.reset()
        self.callback.last_val = 0.0


class Accumulation(Adapter):
    def attach(self) -> None:
        def in_cycle(original: Any, _: int) -> int:
            return original(self.epoch())

        patch = internals.wrapped(self.callback, "get_accumulate_grad_batches", in_cycle)
        self.patches.enter_context(patch)
        self.patches.callback(self.start_cycle, False)

    def start_cycle(self, weights_are_reset: bool) -> None:
        self.trainer.accumulate_grad_batches = 1  # as it must be when a fit starts

    def resume_cycle(self) -> None:
        """An epoch that goes on from its middle has no start. The callback's check comes first."""
        self.trainer.accumulate_grad_batches = 1
        self.callback.on_train_start(self.trainer, self.module)
        self.patches.enter_context(
            internals.replaced(self.callback, "on_train_start", lambda *_: None)
        )
        self.callback.on_train_epoch_start(self.trainer)


class Finetuning(Adapter):
    """Each cycle has a new optimizer, so it freezes and unfreezes as the first one did."""

    def attach(self) -> None:
        def in_cycle(original: Any, module: Any, _: int, optimizer: Any) -> None:
            original(module, self.epoch(), optimizer)

        self.patches.enter_context(internals.wrapped(self.callback, "finetune_function", in_cycle))

    def start_cycle(self, weights_are_reset: bool) -> None:
        self.callback.state_dict()["internal_optimizer_metadata"].clear()
        self.callback.freeze_before_training(self.module)

    def resume_cycle(self) -> None:
        """Lightning restores the parameter groups, but leaves their layers frozen."""
        unfrozen = {
            p for o in self.trainer.optimizers for g in o.param_groups[1:] for p in g["params"]
        }
        layers = [m for m in self.module.modules() if unfrozen & {*m.parameters(recurse=False)}]
        self.callback.make_trainable([each for each in layers if not [*each.children()]])


class Pruning(Adapter):
    """It counts epochs in each cycle, whose end makes the pruning permanent."""

    def attach(self) -> None:
        self.patches.enter_context(internals.pruning_epochs(self.callback, self.epoch))
        self._orders = {
            layer: [name for name, _ in layer.named_parameters(recurse=False)]
            for layer in self.module.modules()
        }

    def end_training(self) -> None:
        self.callback.make_pruning_permanent(self.module)
        for layer, names in self._orders.items():
            internals.order_parameters(layer, names)


class Averaging(Adapter):
    """The average goes on as long as the weights do. It is what is measured, and what picks."""

    def module_is_built(self) -> None:
        if any(map(nn.parameter.is_lazy, self._average.parameters())):
            self.callback.setup(self.trainer, self.module, "fit")
        self.patches.enter_context(
            internals.wrapped(self._average, "update_parameters", self._update)
        )

    def start_cycle(self, weights_are_reset: bool) -> None:
        if weights_are_reset or getattr(self.module, "finds_classes", False):  # its heads move
            self._average.n_averaged.zero_()

    def end_training(self) -> None:
        if not self._average.n_averaged:  # it has not begun, and holds weights from long ago
            _copy(_tensors(self.module), _tensors(self._average.module))

    @contextmanager
    def final_weights(self) -> Iterator[None]:
        own = [each.detach().clone() for each in _tensors(self.module)]
        _copy(_tensors(self._average.module), _tensors(self.module))
        try:
            yield
        finally:
            _copy(own, _tensors(self.module))

    @property
    def _average(self) -> Any:
        return internals.averaged_model(self.callback)

    def _update(self, original: Any, module: nn.Module) -> None:
        """The mean of a counter or of a class's number means nothing."""
        original(module)
        for own, averaged in zip(module.buffers(), self._average.module.buffers(), strict=True):
            if not own.is_floating_point():
                averaged.copy_(own)


def _tensors(module: nn.Module) -> list[Tensor]:
    return [*chain(module.parameters(), module.buffers())]


@torch.no_grad()
def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)


_ADAPTERS = {
    "BaseFinetuning": Finetuning,
    "EarlyStopping": Monitor,
    "GradientAccumulationScheduler": Accumulation,
    "ModelCheckpoint": Monitor,
    "ModelPruning": Pruning,
    "SpikeDetection": Spikes,
    "WeightAveraging": Averaging,
}


def adapters_for(trainer: Any, epoch: Callable[[], int], patches: ExitStack) -> list[Adapter]:
    kinds = namespace_of(trainer).callbacks
    return [
        adapter(each, trainer, epoch, patches)
        for each in trainer.callbacks
        for kind, adapter in _ADAPTERS.items()
        if isinstance(each, getattr(kinds, kind))
    ]
