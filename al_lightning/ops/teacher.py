"""A frozen copy of a network whose weights follow it as a moving average."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.ops.calling import logits_of


class Teacher(nn.Module):
    """Until it has seen 1 / (1 - decay) updates, it is their plain mean.

    Args:
        student: the network to copy.
        average_buffers: True for a teacher that never runs in train mode, and so cannot gather
            BatchNorm statistics of its own.
    """

    def __init__(self, student: nn.Module, average_buffers: bool = False) -> None:
        super().__init__()
        self.network = deepcopy(student).requires_grad_(False)
        self.average_buffers = average_buffers
        self.updates = 0  # not a buffer: reading one would make every step wait for the GPU

    def forward(self, inputs: Any) -> Tensor:
        return logits_of(self.network, inputs)

    @torch.no_grad()
    def follow(self, student: nn.Module, decay: float) -> None:
        self.updates += 1
        ours: list[Tensor] = list(self.network.parameters())
        theirs: list[Tensor] = list(student.parameters())
        if self.average_buffers:
            for our, their in zip(self.network.buffers(), student.buffers(), strict=True):
                if our.is_floating_point():
                    ours.append(our)
                    theirs.append(their)
                else:
                    our.copy_(their)
        torch._foreach_lerp_(ours, theirs, max(1 / (self.updates + 1), 1 - decay))

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.updates)

    def set_extra_state(self, state: Tensor) -> None:
        self.updates = int(state)
