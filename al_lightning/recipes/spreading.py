"""The recipe's method: labels are spread over the pool, and a small network learns the result."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.batch import Batch
from al_lightning.methods.base import Method, slowed
from al_lightning.ops.distances import unit_length
from al_lightning.ops.geometry import Geometry


class Head(nn.Module):
    """Maps an encoder's features to logits, with no need of the pool."""

    centre: Tensor
    projection: Tensor

    def __init__(self, centre: Tensor, projection: Tensor, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", centre.clone())
        self.register_buffer("projection", projection.clone())
        self.layers = nn.Sequential(
            nn.Dropout(0.15),
            nn.Linear(projection.shape[1], 256),
            nn.ReLU(),
            nn.Linear(256, classes),
        )

    def forward(self, features: Any) -> Tensor:
        features = unit_length(torch.as_tensor(features).to(self.centre))
        return self.layers(6 * F.normalize((features - self.centre) @ self.projection))


class Spreading(Method):
    """Trains on the known labels, and on the pool under the labels spread from them.

    Args:
        network: a `Head`, or an encoder followed by one.
        geometry: of the pool, row for row.
        classes: how many there are.
    """

    unlabeled_views = ("weak",)
    objects = ("geometry",)
    encoder_lr = 0.0

    def __init__(
        self,
        network: nn.Module,
        geometry: Geometry | None = None,
        classes: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(network, **options)
        self.geometry, self.classes = geometry, classes

    def parameter_groups(self) -> list[dict[str, Any]]:
        encoder = getattr(self.network, "encoder", nn.Identity())
        return slowed(super().parameter_groups(), encoder, self.encoder_lr / self.lr)

    def configure_optimizers(self) -> Any:
        """At the start of each cycle, spread the labels known by then."""
        pool = self.datamodule.pool
        classes = pool.known_classes(pool.labeled)
        if self.geometry is None or classes is None or not len(classes):
            raise ValueError("Spreading needs the pool's geometry, and some samples with a class.")
        # Picked samples are the hard ones, and they have left the pool: they count several times.
        self.label_weight = min(0.1 + 5 * len(classes) / len(pool), 2)
        device = self.geometry.views.device
        targets = self.geometry.spread(pool.labeled.to(device), classes.to(device), self.classes)
        self.targets = targets.to(self.device)
        return super().configure_optimizers()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        labeled, unlabeled = self.student(*batch.labeled, *batch.unlabeled)
        return {
            "supervised": self.label_weight * self.task.loss(labeled, batch.labels),
            "spread": F.cross_entropy(unlabeled.float(), self.targets[batch.unlabeled_ids]),
        }
