"""The base of methods that keep a weight-averaged copy of their network."""

from collections.abc import Collection
from typing import Any

from torch import Tensor, nn

from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method
from al_lightning.methods.options import MethodOptions
from al_lightning.ops.teacher import Teacher


class WithTeacher(Method):
    """Updates `teacher` after each optimizer step, and offers its logits to selectors.

    Args:
        network: the student.
        ema_decay: the teacher's decay. None averages over a twentieth of a cycle, and at most
            1,000 steps, since the papers' 0.999 leaves the teacher untrained in a short run.
    """

    teacher_runs_in_training = True

    def __init__(
        self,
        network: nn.Module,
        *,
        ema_decay: float | None = None,
        **options: Unpack[MethodOptions],
    ) -> None:
        super().__init__(network, **options)
        if ema_decay is not None and not 0 <= ema_decay < 1:
            raise ValueError(f"ema_decay must be at least 0 and below 1, not {ema_decay}.")
        self.ema_decay = ema_decay
        self.teacher = Teacher(network, average_buffers=not self.teacher_runs_in_training)

    def configure_optimizers(self) -> Any:
        if self.teacher.updates == 0:  # the student may have been given other weights since
            self.teacher.network.load_state_dict(self.network.state_dict())
        self.teacher.pair_with(self.network)
        return super().configure_optimizers()

    @property
    def teacher_decay(self) -> float:
        horizon = min(max(self.cycle_steps / 20, 2), 1000)
        return 1 - 1 / horizon if self.ema_decay is None else self.ema_decay

    def after_optimizer_step(self) -> None:
        self.teacher.follow(self.teacher_decay)

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        if "teacher_logits" not in needs:
            return super().scan(inputs, needs)
        # Always the student's logits, even where the teacher is the network that is evaluated.
        return {"logits": Method.forward(self, inputs), "teacher_logits": self.teacher(inputs)}
