"""Giving each cycle a fresh optimizer, schedule, early stopping and best checkpoint."""

from copy import deepcopy
from typing import Any

from torch import nn

from al_lightning.core import internals
from al_lightning.core.namespaces import namespace_of


def copy_of_state(module: nn.Module) -> dict[str, Any]:
    return {
        name: value.to("cpu", copy=True) if hasattr(value, "to") else deepcopy(value)
        for name, value in module.state_dict().items()
    }


class Restart:
    """Created in `setup`, before a checkpoint is loaded, when the monitors are still fresh."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer
        best_of = namespace_of(trainer).callbacks.ModelCheckpoint
        savers = [each for each in trainer.callbacks if isinstance(each, best_of) and each.monitor]
        monitors = [*trainer.early_stopping_callbacks, *savers]
        self._fresh = [(monitor, deepcopy(monitor.state_dict())) for monitor in monitors]
        self._precision = deepcopy(trainer.precision_plugin.state_dict())

    @property
    def stopped_early(self) -> bool:
        """Whether an EarlyStopping callback has fired in this cycle."""
        return any(each.stopping_reason.value for each in self.trainer.early_stopping_callbacks)

    def __call__(self, weights: dict[str, Any] | None) -> None:
        trainer = self.trainer
        if weights is not None:
            trainer.lightning_module.load_state_dict(deepcopy(weights))
        for monitor, fresh in self._fresh:
            now = monitor.state_dict()
            kept = {key: now[key] for key in ("dirpath", "last_model_path") if key in now}
            monitor.load_state_dict(deepcopy(fresh) | kept)
        trainer.precision_plugin.load_state_dict(self._precision)
        # The loader first: a schedule such as OneCycle is sized by its length.
        internals.rebuild_train_loader(trainer)
        trainer.strategy.setup_optimizers(trainer)
