"""BALD with Monte Carlo dropout (Gal, Islam and Ghahramani, ICML 2017)."""

from dataclasses import dataclass

from torch import Tensor
from torch.special import entr

from al_lightning.core.scan import Scan
from al_lightning.core.selector import Pointwise
from al_lightning.core.task import sample_mean


@dataclass(frozen=True)
class BALD(Pointwise):
    """How much dropout passes disagree: the entropy of their mean, less their mean entropy.

    `dropout_logits` has shape (samples, passes, classes).

    Args:
        passes: how many passes the loop makes over each sample.
    """

    passes: int = 20

    needs = ("dropout_logits",)

    def __post_init__(self) -> None:
        if self.passes < 2:
            raise ValueError(f"BALD needs at least 2 passes, not {self.passes}.")

    def score(self, scan: Scan) -> Tensor:
        passes = scan["dropout_logits"]
        each = scan.task.class_logits(passes.flatten(0, 1)).softmax(1)
        each = each.unflatten(0, passes.shape[:2])
        return sample_mean(entr(each.mean(1)).sum(1) - entr(each).sum(2).mean(1))
