"""The networks of the papers' own experiments."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm
from torchvision.models import ResNet18_Weights
from torchvision.models.resnet import BasicBlock, ResNet


class ResNet18(ResNet):  # type: ignore[misc]
    """torchvision's, as the TOD, USL and ORCA papers use it.

    Args:
        classes: the number of logits; 0 gives features.
        small_images: a 3 x 3 stem with no pooling, for 32 pixels.
        pretrained: ImageNet weights for all but the last stage and the head.
        checkpoint: take the weights of the network in this checkpoint of a method, such as SimCLR.
    """

    def __init__(
        self,
        classes: int,
        small_images: bool = True,
        pretrained: bool = False,
        checkpoint: str | None = None,
    ) -> None:
        super().__init__(BasicBlock, [2, 2, 2, 2], num_classes=max(classes, 1))
        if not classes:
            self.fc = nn.Identity()
        if pretrained:
            weights = ResNet18_Weights.IMAGENET1K_V1.get_state_dict()
            early = {k: v for k, v in weights.items() if not k.startswith(("layer4", "fc"))}
            self.load_state_dict(early, strict=False)
        if small_images:
            self.conv1, self.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
        if checkpoint is not None:
            saved = torch.load(checkpoint, "cpu")["state_dict"]
            self.load_state_dict({name: saved[f"network.{name}"] for name in self.state_dict()})
        self.to(memory_format=torch.channels_last)


class _MeanOnlyNorm(nn.Module):
    mean: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels, 1, 1))
        self.register_buffer("mean", torch.zeros(channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x - self.mean + self.bias
        mean = x.mean((0, 2, 3)).view_as(self.mean)
        self.mean.lerp_(mean.detach().to(self.mean.dtype), 0.001)
        return x - mean + self.bias


class CNN13(nn.Module):
    """Laine and Aila's network, with weight normalisation and mean-only BatchNorm.

    Its scales start from He's rule, where the authors fit them to a first batch.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()

        def block(widths: list[int], size: int = 3, padding: int = 1) -> list[nn.Module]:
            layers: list[nn.Module] = []
            for inputs, outputs in pairwise(widths):
                conv = nn.Conv2d(inputs, outputs, size, padding=padding, bias=False)
                nn.init.kaiming_normal_(conv.weight, 0.1)
                layers += [weight_norm(conv), _MeanOnlyNorm(outputs), nn.LeakyReLU(0.1)]
            return layers

        self.body = nn.Sequential(
            *[*block([3, 128, 128, 128]), nn.MaxPool2d(2), nn.Dropout(0.5)],
            *[*block([128, 256, 256, 256]), nn.MaxPool2d(2), nn.Dropout(0.5)],
            *[*block([256, 512], padding=0), *block([512, 256, 128], size=1, padding=0)],
        )
        self.head = weight_norm(nn.Linear(128, classes))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x).mean((2, 3)))


class _WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, momentum: float) -> None:
        super().__init__()
        self.before = nn.Sequential(nn.BatchNorm2d(inputs, momentum=momentum), nn.LeakyReLU(0.1))
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs, momentum=momentum),
            nn.LeakyReLU(0.1),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.shortcut = (
            nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None
        )

    def forward(self, x: Tensor) -> Tensor:
        active = self.before(x)
        return self.residual(active) + (x if self.shortcut is None else self.shortcut(active))


class WideResNet28(nn.Module):
    """WRN-28-`width`, as in FixMatch. Its BatchNorm momentum of 0.001 suits only long runs."""

    def __init__(self, classes: int, width: int = 2, momentum: float = 0.1) -> None:
        super().__init__()
        widths = [16, *(stage * width for stage in (16, 32, 64) for _ in range(4))]
        blocks = [
            _WideBlock(*pair, stride=2 if number in (4, 8) else 1, momentum=momentum)
            for number, pair in enumerate(pairwise(widths))
        ]
        last = [nn.BatchNorm2d(widths[-1], momentum=momentum), nn.LeakyReLU(0.1)]
        self.body = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), *blocks, *last)
        self.head = nn.Linear(widths[-1], classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(x).mean((2, 3)))


class DRN22(nn.Module):
    """The dilated residual network DRN-D-22 (Yu et al., CVPR 2017), with logits for each pixel."""

    def __init__(self, classes: int) -> None:
        super().__init__()

        def conv(
            inputs: int, outputs: int, size: int = 3, stride: int = 1, gap: int = 1
        ) -> nn.Module:
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, size, stride, gap * (size // 2), gap, bias=False),
                nn.BatchNorm2d(outputs),
            )

        layers = [conv(3, 16, 7), nn.ReLU(), conv(16, 16), nn.ReLU(), conv(16, 32, 3, 2), nn.ReLU()]
        for outputs, stride, gap in [(64, 2, 1), (128, 2, 1), (256, 1, 2), (512, 1, 4)]:
            shortcut = conv(outputs // 2, outputs, 1, stride)
            stage = [
                BasicBlock(outputs // 2, outputs, stride, shortcut),
                BasicBlock(outputs, outputs),
            ]
            for each in (layer for block in stage for layer in (block.conv1, block.conv2)):
                each.dilation = each.padding = (gap, gap)
            layers += stage
        self.body = nn.Sequential(
            *layers, conv(512, 512, gap=2), nn.ReLU(), conv(512, 512), nn.ReLU()
        )
        self.head = nn.Conv2d(512, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(self.head(self.body(x)), x.shape[2:], mode="bilinear")
