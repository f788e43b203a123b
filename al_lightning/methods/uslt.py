"""USL-T: learning the clusters to pick from, with no labels (Wang, Lian and Yu, ECCV 2022)."""

from collections.abc import Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.on_encoder import OnEncoder
from al_lightning.methods.open_world import OpenWorld
from al_lightning.methods.options import OptionsWithoutRate
from al_lightning.ops.across_ranks import mean_over_ranks
from al_lightning.ops.cosine_head import CosineHead
from al_lightning.ops.distances import centred
from al_lightning.ops.draws import draw_distinct
from al_lightning.ops.neighbours import nearest_neighbours

REDUCTIONS = ("cluster_mean", "balanced", "batch_mean", "balanced_per_cluster")


def global_loss(plain: Tensor, strong: Tensor, threshold: float, reduction: str) -> Tensor:
    """Pulls each strong view to the cluster of its plain view, if that is confident."""
    confidence, clusters = plain.detach().softmax(1).max(1)
    kept = (confidence > threshold).to(strong.dtype)
    losses = F.cross_entropy(strong, clusters, reduction="none") * kept
    sizes = torch.zeros_like(plain[0]).index_add_(0, clusters, kept)
    by_cluster = (losses / sizes[clusters].clamp_min(1)).sum()
    present = (sizes > 0).sum().clamp_min(1)
    forms = (
        by_cluster / present,
        by_cluster * kept.mean(),
        losses.mean(),
        by_cluster * kept.mean() / present,
    )
    return forms[REDUCTIONS.index(reduction)]


def local_loss(
    neighbour: Tensor, strong: Tensor, prior: Tensor, adjustment: float, temperature: float
) -> Tensor:
    """Pulls each strong view to its neighbour's clusters, less the popular ones, and sharpened."""
    target = (neighbour.detach() - adjustment * prior.clamp_min(1e-12).log()) / temperature
    return F.kl_div(
        strong.log_softmax(1), target.log_softmax(1), reduction="batchmean", log_target=True
    )


class USLT(OnEncoder):
    """Calling it gives the first head's cluster logits. Select with `ClusterConfidence`.

    Args:
        network: a pretrained encoder.
        clusters: the number of labels to pick.
        heads: how many clusterings are trained side by side.
        neighbours: how many nearest samples, under the encoder at the start, a sample agrees with.
        threshold: the confidence above which the global term counts a sample.
        reduction: how that term is averaged; one of `REDUCTIONS`.
        adjustment: the guard against one cluster taking all; 0 removes it.
        temperature: the guard against even outputs; 1 removes it.
        local_weight: of the neighbour term.
        scale: of the cosine logits.
    """

    labeled_views = ()
    unlabeled_views = ("plain", "strong", "neighbour")
    unlabeled_batch_size = 1024
    finds_classes = True
    priors: Tensor

    def __init__(
        self,
        network: nn.Module,
        clusters: int = 40,
        *,
        heads: int = 3,
        neighbours: int = 20,
        threshold: float = 0.95,
        reduction: str = "cluster_mean",
        adjustment: float = 5.0,
        temperature: float = 0.25,
        local_weight: float = 5.0,
        scale: float = 10.0,
        lr: float = 1e-2,
        encoder_rate: float = 0.01,
        **options: Unpack[OptionsWithoutRate],
    ) -> None:
        if clusters < 2 or reduction not in REDUCTIONS:
            raise ValueError(f"USLT needs 2 or more clusters, and a reduction among {REDUCTIONS}.")
        super().__init__(network, lr=lr, encoder_rate=encoder_rate, **options)
        self.use_task(OpenWorld(size=max(256, clusters)))
        self.neighbour_count, self.threshold, self.reduction = neighbours, threshold, reduction
        self.adjustment, self.temperature, self.local_weight = adjustment, temperature, local_weight
        self.cosines = CosineHead(heads * clusters, scale)
        self.register_buffer("priors", torch.full((heads, clusters), 1 / clusters))
        self.neighbours = torch.empty(0, 0, dtype=torch.int32)
        """Each sample and its nearest others. The datamodule draws `neighbour` views from it."""

    def forward(self, inputs: Any) -> Tensor:
        return self._all_heads(inputs)[0]

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        features = self.encode(inputs)
        return {"logits": self.cosines(features, self.priors.shape[1]), "features": features}

    def _all_heads(self, inputs: Any) -> Tensor:
        logits = self.cosines(self.encode(inputs)).float()
        return logits.unflatten(1, self.priors.shape).transpose(0, 1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            plain, neighbour = (self._all_heads(batch.unlabeled[view]) for view in (0, 2))
        strong, priors = self._all_heads(batch.unlabeled[1]), self.priors.float()
        overall = partial(global_loss, threshold=self.threshold, reduction=self.reduction)
        local = partial(local_loss, adjustment=self.adjustment, temperature=self.temperature)
        terms = {  # each is a sum over the heads
            "global": torch.stack([*map(overall, plain, strong)]).sum(),
            "local": self.local_weight
            * torch.stack([*map(local, neighbour, strong, priors)]).sum(),
        }
        self._update_priors(neighbour)
        return terms

    @torch.compiler.disable
    def _update_priors(self, logits: Tensor) -> None:
        self.priors.lerp_(mean_over_ranks(logits.softmax(2).mean(1)).to(self.priors.dtype), 0.5)

    def configure_optimizers(self) -> Any:
        size = len(self.datamodule.pool)
        if len(self.neighbours) != size:
            features = self.over_pool(self.encode, torch.arange(size))
            self.neighbours, starts = self.ranks.on_first(
                lambda: self._survey(features.to(self.device))
            )
            self.cosines.centre.copy_(self.ranks.on_first(lambda: self.cosines.centre_on(features)))
            self.cosines.weight.data.copy_(self.cosines.directions(starts))
        return super().configure_optimizers()

    def _survey(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The neighbour lists, and random samples' features for the heads to start from."""
        generator, size = torch.Generator().manual_seed(self.datamodule.seed), len(features)
        count = min(self.neighbour_count, size - 1)
        rows = nearest_neighbours(centred(features, unit_length=True), count, generator).rows.cpu()
        drawn = draw_distinct(size, self.priors.numel(), generator, features.device)
        starts = features[drawn[torch.arange(self.priors.numel()) % len(drawn)]]
        return torch.cat([torch.arange(size)[:, None], rows], 1).int(), starts.cpu()

    def get_extra_state(self) -> Tensor:
        return self.neighbours

    def set_extra_state(self, state: Tensor) -> None:
        self.neighbours = state.cpu()
