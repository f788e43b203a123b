"""The recipe's method: labels are spread over the pool, and a small network learns the result."""

from typing import Any

from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method, slowed
from al_lightning.methods.options import MethodOptions
from al_lightning.ops.geometry import Geometry
from al_lightning.recipes.head import spreading_losses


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
        **options: Unpack[MethodOptions],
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
        self.labeled_share, device = len(classes) / len(pool), self.geometry.views.device
        rows, classes, hidden = (each.to(device) for each in (pool.labeled, classes, pool.reserved))
        targets = self.geometry.spread(rows, classes, self.classes, hidden)
        self.targets = targets.to(self.device)
        return super().configure_optimizers()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        labeled, unlabeled = self.student(*batch.labeled, *batch.unlabeled)
        targets = self.targets[batch.unlabeled_ids]
        return spreading_losses(labeled, batch.labels, unlabeled, targets, self.labeled_share)
