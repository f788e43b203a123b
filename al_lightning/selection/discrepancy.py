"""Selection by temporal output discrepancy (Huang et al., ICCV 2021)."""

from dataclasses import dataclass

from torch import Tensor

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Pointwise
from al_lightning.core.task import Regression, Task, sample_mean


def output_discrepancy(outputs: Tensor, reference: Tensor, task: Task) -> Tensor:
    """Half the squared distance between two models' predictions, averaged over pixels."""
    moved = task.predictions(outputs) - task.predictions(reference)
    return sample_mean(moved.square().sum(1)) / 2


@dataclass(frozen=True)
class COD(Pointwise):
    """Cyclic output discrepancy: how far a prediction has moved since the last cycle.

    The loop's first round has no trained model to compare with. It ranks by 1 - |p|², which is
    the order of the authors' code. Regression has no such stand-in, so that round is random.
    """

    needs = ("logits", "previous_logits")

    def score(self, scan: Scan) -> Tensor:
        logits = scan["logits"]
        if "previous_logits" in scan:
            return output_discrepancy(logits, scan["previous_logits"], scan.task)
        if isinstance(scan.task, Regression):
            return logits.new_zeros(len(logits))
        return sample_mean(1 - scan.task.predictions(logits).square().sum(1))


@dataclass(frozen=True)
class EMAOD(Pointwise):
    """How far a prediction is from that of the weight-averaged teacher."""

    needs = ("logits", "teacher_logits")

    def score(self, scan: Scan) -> Tensor:
        return output_discrepancy(scan["logits"], scan["teacher_logits"], scan.task)
