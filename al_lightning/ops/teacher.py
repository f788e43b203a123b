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
        self.pair_with(student)

    def forward(self, inputs: Any) -> Tensor:
        return logits_of(self.network, inputs)

    def pair_with(self, student: nn.Module) -> None:
        """Find each tensor's place in both networks, which is too slow to do at every step."""
        buffers = self.network.named_buffers() if self.average_buffers else ()
        paths = [name.rpartition(".") for name, _ in (*self.network.named_parameters(), *buffers)]
        self._places = [
            (self.network.get_submodule(layer), student.get_submodule(layer), name)
            for layer, _, name in paths
        ]

    @torch.no_grad()
    def follow(self, decay: float) -> None:
        """Move towards the student that it was last paired with."""
        self.updates += 1
        pairs = [
            (getattr(ours, name), getattr(theirs, name)) for ours, theirs, name in self._places
        ]
        averaged = [pair for pair in pairs if pair[0].is_floating_point()]
        torch._foreach_lerp_(*_sides(averaged), max(1 / (self.updates + 1), 1 - decay))
        if counters := [pair for pair in pairs if not pair[0].is_floating_point()]:
            torch._foreach_copy_(*_sides(counters))

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.updates)

    def set_extra_state(self, state: Tensor) -> None:
        self.updates = int(state)


def _sides(pairs: list[tuple[Tensor, Tensor]]) -> tuple[list[Tensor], list[Tensor]]:
    return [ours for ours, _ in pairs], [theirs for _, theirs in pairs]
