"""Mean Teacher (Tarvainen and Valpola, NeurIPS 2017)."""

from typing import Any

from torch import Tensor

from al_lightning.core.batch import Batch
from al_lightning.methods.averaged import WithTeacher
from al_lightning.methods.consistency import Consistency
from al_lightning.ops.calling import jointly


class MeanTeacher(Consistency, WithTeacher):
    """Pulls the student towards its teacher's prediction for another view. Calls the teacher."""

    labeled_views = unlabeled_views = ("weak", "weak")

    def forward(self, inputs: Any) -> Tensor:
        return self.teacher(inputs)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.student(*self.noisy(batch.labeled[0], batch.unlabeled[0]))
        targets = jointly(self.teacher, self.noisy(batch.labeled[1], batch.unlabeled[1]))
        return {
            "supervised": self.task.loss(logits[0], batch.labels),
            "consistency": self.consistency(self.predictions(logits), self.predictions(targets)),
        }
