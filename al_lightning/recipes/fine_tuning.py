"""Letting an image encoder learn, where its frozen features are the ceiling."""

from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.callbacks import Embedding
from al_lightning.core.batch import Batch
from al_lightning.inputs.embedding import has_bfloat16
from al_lightning.methods.base import slowed
from al_lightning.ops.distances import off_mps
from al_lightning.ops.views import Views
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.head import NetworkHead
from al_lightning.recipes.hints import Hint
from al_lightning.recipes.image_classifier import ImageClassifier
from al_lightning.recipes.spreading import Spreading

ENCODER_RATE, STEPS, BATCH = 3e-5, 120, 32
_PROBE_RATE, _WARM_UP, _MOST_COPIED = 1e-2, 0.15, 4096


class TunedClassifier(ImageClassifier):
    """The mean of two opinions: the head's on frozen features, and a linear probe's on tuned ones.

    The first keeps all that was learned from the unlabeled pool.
    """

    centre: Tensor
    spread: Tensor

    def __init__(
        self, embedding: Embedding, views: Views, head: nn.Module, features: Tensor, classes: int
    ) -> None:
        super().__init__(embedding, views, head)
        self.frozen = ImageClassifier(deepcopy(embedding), views, nn.Identity())
        self.frozen.requires_grad_(False)
        self.encoder.requires_grad_(True)
        self.register_buffer("centre", features.mean(0))
        self.register_buffer("spread", features.var(0, correction=0).sum().sqrt().clamp_min(1e-12))
        self.probe = nn.utils.skip_init(nn.Linear, features.shape[1], classes)
        for each in self.probe.parameters():
            nn.init.zeros_(each)

    def forward(self, inputs: Tensor) -> Tensor:
        if isinstance(self.head, NetworkHead):  # it was trained on the tuned features
            return super().forward(inputs)
        if inputs.ndim <= 2:
            return self.head(inputs)
        return (self.head(self.frozen(inputs)) + self.probed(self.features(inputs))) / 2

    def probed(self, features: Tensor) -> Tensor:
        return self.probe((features.to(self.centre) - self.centre) / self.spread)

    @torch.no_grad()
    def copy_head(self, features: Tensor) -> None:
        """Start the probe near the head, as a random one would wreck the encoder's features."""
        logits = self.head(features)
        logits -= logits.mean(1, keepdim=True)
        rows, wanted = (
            off_mps(each.float())
            for each in ((features.to(self.centre) - self.centre) / self.spread, logits)
        )
        system = rows.T @ rows
        system.diagonal().add_(0.3 * len(rows) / rows.shape[1])
        self.probe.weight.copy_(torch.linalg.solve(system, rows.T @ (wanted - wanted.mean(0))).T)
        self.probe.bias.copy_(logits.mean(0))


class FineTuning(Spreading):
    """Also trains the probe and the encoder on the labeled images, from cycle to cycle."""

    network: TunedClassifier
    variant_of = Spreading

    def __init__(
        self,
        network: TunedClassifier,
        geometry: Geometry | None = None,
        classes: int = 0,
        hints: Sequence[Hint] = (),
        encoder_lr: float = ENCODER_RATE,
    ) -> None:
        super().__init__(network, geometry, classes, hints, lr=_PROBE_RATE, weight_decay=0.01)
        self.encoder_lr, self.schedule = encoder_lr, _up_and_down
        self.idle.requires_grad_(False)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return slowed(super().parameter_groups(), self.network.encoder, self.encoder_lr / self.lr)

    def configure_optimizers(self) -> Any:
        optimizers = super().configure_optimizers()
        if self.geometry and not self.network.probe.weight.any():
            features = self.geometry.features
            self.network.copy_head(features[:: 1 + len(features) // _MOST_COPIED])
        return optimizers

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        halved = has_bfloat16(self.device) and not self.network.embedding.exact
        with torch.autocast(self.device.type, torch.bfloat16) if halved else nullcontext():
            features = self.network.features(batch.labeled[0])
        return {"supervised": self.task.loss(self.network.probed(features), batch.labels)}


def _up_and_down(progress: float) -> float:
    return min(0.04 + progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP), 1)
