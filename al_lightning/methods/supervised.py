"""Training on the labeled samples alone."""

from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method
from al_lightning.methods.options import MethodOptions


class Supervised(Method):
    """The control that every semi-supervised method has to beat.

    Args:
        network: maps a batch of inputs to logits.
        strong_views: also train on a strong view of each sample, as a control for FixMatch.
    """

    def __init__(
        self, network: nn.Module, *, strong_views: bool = False, **options: Unpack[MethodOptions]
    ) -> None:
        super().__init__(network, **options)
        self.labeled_views = ("weak", "strong") if strong_views else ("weak",)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        losses = [self.task.loss(each, batch.labels) for each in self.student(*batch.labeled)]
        return dict(zip(("supervised", "strong"), losses, strict=False))
