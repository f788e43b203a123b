"""SimCLR (Chen et al., ICML 2020)."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parameter import is_lazy

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.on_encoder import OnEncoder
from al_lightning.methods.options import EncoderOptions
from al_lightning.ops.across_ranks import rows_of_all_ranks


def contrastive_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each view has to find its twin among all the other views."""
    views = F.normalize(torch.cat([first, second]).float(), dim=1)
    with torch.autocast(views.device.type, enabled=False):
        similarities = (views @ views.T / temperature).fill_diagonal_(-torch.inf)
    twins = torch.arange(len(views), device=views.device).roll(len(first))
    return F.cross_entropy(similarities, twins)


class SimCLR(OnEncoder):
    """Trains an encoder with no labels. Calling it gives features, and `network` is the encoder.

    Args:
        network: the encoder.
        temperature: divides the cosines.
        projection: the widths of the two layers that the loss is taken behind.
    """

    labeled_views = ()
    unlabeled_views = ("contrastive", "contrastive")
    unlabeled_batch_size = 256
    extras = ("projections",)

    def __init__(
        self,
        network: nn.Module,
        *,
        temperature: float = 0.1,
        projection: tuple[int, int] = (512, 128),
        **options: Unpack[EncoderOptions],
    ) -> None:
        super().__init__(network, **options)
        self.temperature = temperature
        self.projector = nn.Sequential(
            nn.LazyLinear(projection[0]), nn.ReLU(), nn.Linear(*projection)
        )

    def forward(self, inputs: Any) -> Tensor:
        features = self.encode(inputs)
        if any(map(is_lazy, self.projector.parameters())):  # a lazy layer cannot be exported
            with torch.inference_mode(False):
                self.projector(features.new_zeros(features.shape))
        return features

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        outputs = {"features": self(inputs)}
        if "projections" in needs:
            outputs["projections"] = self.projector(outputs["features"])
        return outputs

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        views = self.projector(self.encode_together(*batch.unlabeled)).chunk(2)
        first, second = map(rows_of_all_ranks, views)
        return {"contrastive": contrastive_loss(first, second, self.temperature)}

    def evaluate(self, split: str, inputs: Any, labels: Tensor) -> None:
        """There are no predictions to compare with labels."""
