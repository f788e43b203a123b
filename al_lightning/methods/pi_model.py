"""The Π-model (Laine and Aila, ICLR 2017)."""

from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.consistency import Consistency
from al_lightning.methods.options import ConsistencyOptions


class PiModel(Consistency):
    """Makes two passes over a sample agree, each with its own augmentation, noise and dropout.

    Args:
        network: maps a batch of inputs to logits.
        detach: stop the gradient of the second pass. By default only with strong views; the
            authors never do.
    """

    labeled_views = unlabeled_views = ("weak", "weak")

    def __init__(
        self,
        network: nn.Module,
        *,
        detach: bool | None = None,
        **options: Unpack[ConsistencyOptions],
    ) -> None:
        super().__init__(network, **options)
        self.detach = self.strong_views if detach is None else detach

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        first, second = (
            self.student(*self.noisy(*views))
            for views in zip(batch.labeled, batch.unlabeled, strict=True)
        )
        targets = self.predictions([each.detach() for each in second] if self.detach else second)
        return {
            "supervised": self.task.loss(first[0], batch.labels),
            "consistency": self.consistency(self.predictions(first), targets),
        }
