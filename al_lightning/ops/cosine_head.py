"""Logits as scaled cosines between features and one direction for each class."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parameter import UninitializedBuffer


class _LazyBuffer(UninitializedBuffer):
    """Torch's own cannot be deep-copied, and is unpickled as a parameter."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        make, arguments = self.__reduce_ex__(0)
        return make(*arguments)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self), (False, self.device, self.dtype)


class CosineHead(nn.LazyLinear):
    """Angles are taken around `centre`, as many encoders put all samples in one narrow cone."""

    cls_to_become: Any = None
    centre: Any

    def __init__(self, classes: int, scale: float) -> None:
        super().__init__(classes, bias=False)
        self.scale = scale
        self.register_buffer("centre", _LazyBuffer())

    def forward(self, input: Tensor, classes: int | None = None) -> Tensor:
        """The logits of the first `classes` directions, by default all."""
        return self.scale * F.linear(self.directions(input), F.normalize(self.weight[:classes]))

    def directions(self, features: Tensor) -> Tensor:
        return F.normalize(F.normalize(features) - self.centre.to(features.device))

    def centre_on(self, features: Tensor) -> Tensor:
        self.centre.copy_(F.normalize(features).mean(0))
        return self.centre.cpu()

    def initialize_parameters(self, input: Tensor, *_: Any) -> None:
        if self.has_uninitialized_params():
            self.centre.materialize(input.shape[1:])
            torch.nn.init.zeros_(self.centre)
        super().initialize_parameters(input)
