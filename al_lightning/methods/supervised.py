"""Training on the labeled samples alone."""

from torch import Tensor

from al_lightning.core.batch import Batch
from al_lightning.methods.base import Method


class Supervised(Method):
    """The control that every semi-supervised method has to beat."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"supervised": self.task.loss(self(batch.labeled[0]), batch.labels)}
