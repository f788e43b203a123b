"""Learning Loss for active learning (Yoo and Kweon, CVPR 2019)."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.base import Method
from al_lightning.methods.options import MethodOptions
from al_lightning.ops.calling import as_vectors
from al_lightning.ops.taps import Tap, layer_named

_RESNET_STAGES = ["layer1", "layer2", "layer3", "layer4"]


def ranking_loss(predicted: Tensor, true: Tensor, margin: float) -> Tensor:
    """A hinge on which of two samples has the higher loss; the first pairs with the last."""
    pairs = len(true) // 2
    sign = torch.where((true > true.flip(0))[:pairs], 1, -1)
    gaps = (predicted - predicted.flip(0))[:pairs]
    return (margin - sign * gaps).relu().sum() / max(pairs, 1)


class LearningLoss(Method):
    """Supervised training, beside a small network that predicts each sample's loss.

    Select with `PredictedLoss`.

    Args:
        network: maps a batch of inputs to logits.
        layers: names of the layers whose outputs the predictor reads. By default a ResNet's
            stages, or else up to four convolutions or linear layers from across the network.
        weight: of the ranking term.
        margin: of its hinge.
        detach_after: the progress of a cycle from which that term no longer shapes the network.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        layers: Sequence[str] | None = None,
        weight: float = 1.0,
        margin: float = 1.0,
        detach_after: float = 0.6,
        **options: Unpack[MethodOptions],
    ) -> None:
        super().__init__(network, **options)
        self.layers = list(layers or _default_layers(network))
        self.weight, self.margin, self.detach_after = weight, margin, detach_after
        self.taps = [Tap([layer_named(network, name)], outputs=True) for name in self.layers]
        widths = [_width(*tap.layers) for tap in self.taps]
        self.readers = nn.ModuleList(nn.Linear(width, 128) for width in widths)
        self.loss_head = nn.Linear(128 * len(widths), 1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, predicted = self._with_predicted_loss(batch.labeled[0], self._detached())
        true = self.task.losses(logits, batch.labels)
        return {
            "supervised": true.mean(),
            "ranking": self.weight * ranking_loss(predicted, true.detach(), self.margin),
        }

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        if "predicted_loss" not in needs:
            return super().scan(inputs, needs)
        return dict(
            zip(("logits", "predicted_loss"), self._with_predicted_loss(inputs), strict=True)
        )

    @torch.compiler.disable
    def _detached(self) -> bool:
        return self.progress >= self.detach_after

    def _with_predicted_loss(self, inputs: Any, detach: bool = False) -> tuple[Tensor, Tensor]:
        with ExitStack() as hooks:
            taps = [hooks.enter_context(tap.reading()) for tap in self.taps]
            logits = self(inputs)
        vectors = [as_vectors(tap[-1].detach() if detach else tap[-1]) for tap in taps]
        hidden = [reader(each).relu() for reader, each in zip(self.readers, vectors, strict=True)]
        return logits, self.loss_head(torch.cat(hidden, 1)).flatten()


def _weighted_layers(module: nn.Module) -> dict[str, Any]:
    return {name: m for name, m in module.named_modules() if type(m) in (nn.Conv2d, nn.Linear)}


def _default_layers(network: nn.Module) -> list[str]:
    if all(hasattr(network, name) for name in _RESNET_STAGES):
        return _RESNET_STAGES
    names = list(_weighted_layers(network))
    hidden = names[:-1] or names
    if not hidden:
        raise ValueError("LearningLoss needs a network with convolutions or linear layers.")
    return hidden[:: -((len(hidden) + 3) // 4)][::-1]


def _width(layer: nn.Module) -> int:
    if not (inside := list(_weighted_layers(layer).values())):
        raise ValueError(f"Cannot tell the width of {layer}: name a layer or block with weights.")
    return len(inside[-1].weight)
