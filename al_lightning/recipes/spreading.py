"""The default model as a method, so that a Trainer can run it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method
from al_lightning.methods.options import MethodOptions
from al_lightning.recipes.fitting import Known, fit_head
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.head import restored_head
from al_lightning.recipes.hints import Hint

_HEAD = "network.head."


class Spreading(Method):
    """Fits a new head at the start of each cycle. Its one step of training only logs the loss.

    Args:
        network: ends in its attribute `head`.
        geometry: of the pool, row for row.
        classes: how many there are.
        hints: knowledge apart from the labels.
    """

    objects = ("geometry", "hints")

    def __init__(
        self,
        network: nn.Module,
        geometry: Geometry | None = None,
        classes: int = 0,
        hints: Sequence[Hint] = (),
        **options: Unpack[MethodOptions],
    ) -> None:
        super().__init__(network, **options)
        self.geometry, self.classes, self.hints = geometry, classes, hints
        self.idle = nn.Parameter(torch.zeros(()))  # optimizers and DDP refuse a module with none

    def configure_optimizers(self) -> Any:
        pool = self.datamodule.pool
        classes = pool.known_classes(pool.labeled)
        if self.geometry is None or classes is None or not len(classes):
            raise ValueError("Spreading needs the pool's geometry, and some samples with a class.")
        known = Known(pool.labeled, classes, self.classes, pool.reserved)
        self.network.head = fit_head(self.geometry, known, self.hints).head.to(self.device)
        return super().configure_optimizers()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"supervised": self.task.loss(self(batch.labeled[0]), batch.labels) + 0 * self.idle}

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        """The head takes the shapes of the stored one."""
        state = dict(state_dict)
        if "network.projection" in state:  # version 0.1.0 had a bare head for features
            state = {name.replace("network.", _HEAD, 1): each for name, each in state.items()}
        if head := {n[len(_HEAD) :]: v.clone() for n, v in state.items() if n.startswith(_HEAD)}:
            self.network.head = restored_head(head).to(self.device)
        return super().load_state_dict(
            self.state_dict() | state if "projection" in head else state, *args, **options
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if "idle" not in checkpoint["state_dict"]:  # 0.1.0 trained its head by gradients
            checkpoint.update(optimizer_states=[], lr_schedulers=[])
