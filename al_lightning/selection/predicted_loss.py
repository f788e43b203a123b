"""Selection by a learned estimate of the loss (Yoo and Kweon, CVPR 2019)."""

from dataclasses import dataclass

from torch import Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Pointwise
from al_lightning.core.task import sample_mean


@dataclass(frozen=True)
class PredictedLoss(Pointwise):
    """The samples that the `LearningLoss` method expects to get most wrong."""

    needs = ("predicted_loss",)

    def score(self, scan: Scan) -> Tensor:
        return sample_mean(scan["predicted_loss"])
