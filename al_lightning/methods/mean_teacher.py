"""Mean Teacher (Tarvainen and Valpola, NeurIPS 2017)."""

from typing import Any

from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.averaged import WithTeacher
from al_lightning.methods.consistency import Consistency
from al_lightning.methods.options import MeanTeacherOptions
from al_lightning.ops.calling import jointly


class MeanTeacher(Consistency, WithTeacher):
    """Pulls the student towards its teacher's prediction for another view. Calls the teacher."""

    labeled_views = unlabeled_views = ("weak", "weak")

    def __init__(self, network: nn.Module, **options: Unpack[MeanTeacherOptions]) -> None:
        # A type checker cannot see that Consistency hands `ema_decay` on to WithTeacher.
        super().__init__(network, **options)  # type: ignore[misc]

    def forward(self, inputs: Any) -> Tensor:
        return self.teacher(inputs)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.student(*self.noisy(batch.labeled[0], batch.unlabeled[0]))
        targets = jointly(self.teacher, self.noisy(batch.labeled[1], batch.unlabeled[1]))
        return {
            "supervised": self.task.loss(logits[0], batch.labels),
            "consistency": self.consistency(self.predictions(logits), self.predictions(targets)),
        }
