"""Pretrained image encoders, by their timm name."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LARGEST_DEFAULT_SIDE = 224


class TimmEncoder(nn.Module):
    """Takes images with values from 0 to 1, and resizes and normalises them as the model wants.

    Args:
        name: such as "vit_small_patch14_dinov2.lvd142m". Its weights are downloaded once.
        size: the side at which images are encoded; by default the model's own, up to 224.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, size: int | None = None) -> None:
        super().__init__()
        import timm  # slow to import, and often unused

        try:
            described: Any = timm.models.get_pretrained_cfg(name)
        except RuntimeError:
            described = None
        if described is None:
            raise ValueError(f"timm has no pretrained model named {name!r}.")
        self.size = size or min(described.input_size[-1], _LARGEST_DEFAULT_SIDE)
        sized: dict[str, Any] = {"img_size": self.size} if described.fixed_input_size else {}
        self.model = timm.create_model(name, pretrained=True, num_classes=0, **sized)
        self.register_buffer("mean", torch.tensor(described.mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(described.std).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (self.size, self.size):
            shrinking = min(images.shape[2:]) > self.size
            images = F.interpolate(images, self.size, mode="bicubic", antialias=shrinking)
            images = images.clamp(0, 1)
        images = (images - self.mean) / self.std  # this also spreads grey over three channels
        return self.model(images.contiguous(memory_format=torch.channels_last))
