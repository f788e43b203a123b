"""Small networks that train in minutes on a CPU."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class MLP(nn.Module):
    """For embeddings, tables and tiny images."""

    def __init__(self, inputs: int, classes: int, width: int = 128, dropout: float = 0.2) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout)
        )
        self.head = nn.Linear(width, classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x))


def conv_block(inputs: int, outputs: int, pool: bool) -> nn.Sequential:
    # Pooling first leaves a quarter of the work to the normalisation and the activation.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class SmallConvNet(nn.Module):
    """Four convolutions, for images of about 32 pixels."""

    def __init__(
        self, classes: int, channels: int = 3, width: int = 16, dropout: float = 0
    ) -> None:
        super().__init__()
        widths = pairwise([channels, width, 2 * width, 4 * width, 4 * width])
        self.stages = nn.Sequential(*[conv_block(*w, pool=i < 3) for i, w in enumerate(widths)])
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(4 * width, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.stages(x).mean((2, 3))))


class SmallSegmenter(nn.Module):
    """Logits for each pixel, computed at a quarter of the resolution."""

    def __init__(self, classes: int, width: int = 16) -> None:
        super().__init__()
        stem = [nn.Conv2d(3, width, 4, 2, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        self.fine = nn.Sequential(*stem, nn.MaxPool2d(2), conv_block(width, 2 * width, pool=False))
        self.coarse = nn.Sequential(
            nn.MaxPool2d(2),
            conv_block(2 * width, 4 * width, pool=True),
            conv_block(4 * width, 4 * width, pool=False),
            conv_block(4 * width, 2 * width, pool=False),
        )
        self.head = nn.Conv2d(4 * width, classes, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        fine = self.fine(x)
        context = F.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")
        logits = self.head(torch.cat([fine, context], 1)).contiguous()
        return F.interpolate(logits, x.shape[2:], mode="bilinear")
