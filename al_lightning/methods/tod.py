"""Temporal output discrepancy as a training loss (Huang et al., ICCV 2021)."""

from copy import deepcopy
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.averaged import WithTeacher
from al_lightning.methods.options import TeacherOptions
from al_lightning.ops.taps import Tap, layer_named


def discrepancy_loss(logits: Tensor, teacher: Tensor, auxiliary: Tensor | None = None) -> Tensor:
    """The authors' two-head term; without a second head, its minimum over that head's output."""
    if auxiliary is None:
        return F.mse_loss(logits, teacher) / 2
    return F.mse_loss(logits, auxiliary) + F.mse_loss(auxiliary, teacher)


class TOD(WithTeacher):
    """Holds the network near its own moving average, on labeled and unlabeled samples alike.

    Args:
        network: the student, which is also the network that is evaluated.
        weight: of the discrepancy term; by default 1, or the paper's 0.05 with two heads.
        strong_views: show the student the strong view of an unlabeled sample, and the teacher the
            weak one. In the paper both see the same, which gains little with few labels.
        two_heads: route that term through a second output layer, as the authors' code does.
        head: the name of the layer that gives the logits; by default, the last linear one.
    """

    unlabeled_views: tuple[str, ...] = ("weak",)

    def __init__(
        self,
        network: nn.Module,
        *,
        weight: float | None = None,
        strong_views: bool = True,
        two_heads: bool = False,
        head: str | None = None,
        **options: Unpack[TeacherOptions],
    ) -> None:
        super().__init__(network, **options)
        self.weight = (0.05 if two_heads else 1.0) if weight is None else weight
        self.unlabeled_views = ("strong", "weak") if strong_views else ("weak",)
        self.auxiliary: Any = None
        if two_heads:
            layer = layer_named(network, head or _last_linear(network))
            self.auxiliary, self.taps = deepcopy(layer), [Tap([layer], outputs=False)]
            self.auxiliary.reset_parameters()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, on_labeled = self._compare(batch.labeled[0], batch.labeled[0])
        _, on_unlabeled = self._compare(batch.unlabeled[0], batch.unlabeled[-1])
        return {
            "supervised": self.task.loss(logits, batch.labels),
            "discrepancy": self.weight * (on_labeled + on_unlabeled),
        }

    def _compare(self, inputs: Any, teachers_inputs: Any) -> tuple[Tensor, Tensor]:
        if self.auxiliary is None:
            logits = self(inputs)
            return logits, discrepancy_loss(logits, self.teacher(teachers_inputs))
        with self.taps[0].reading() as features:
            logits = self(inputs)
        return logits, discrepancy_loss(
            logits, self.teacher(teachers_inputs), self.auxiliary(features[-1])
        )


def _last_linear(network: nn.Module) -> str:
    names = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    if not names:
        raise ValueError("The network has no linear layer: name its output layer with head=.")
    return names[-1]
