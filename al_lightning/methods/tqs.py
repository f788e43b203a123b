"""Transferable Query Selection, after Fu, Cao, Wang and Long (CVPR 2021)."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.on_encoder import OnEncoder
from al_lightning.methods.options import MethodOptions
from al_lightning.ops.calling import in_mode


class Committee(nn.Module):
    """Linear heads, computed together. Features are (N, D), or (N, heads, D) for one each.

    Each is the main head plus an offset of its own, and only the offset learns from its losses.
    Free heads lag behind in a short run, and then their margins say little about the classifier.
    """

    def __init__(self, main: nn.Linear, size: int) -> None:
        super().__init__()
        self.main = (main,)  # in a tuple, as it belongs to the method
        self.weight = nn.Parameter(torch.randn(size, *main.weight.shape) / main.in_features**0.5)
        self.bias = nn.Parameter(torch.zeros(size, main.out_features))

    def forward(self, features: Tensor) -> Tensor:
        (main,) = self.main
        weight, bias = self.weight + main.weight.detach(), self.bias + main.bias.detach()
        each = "nmd" if features.ndim == 3 else "nd"
        return torch.einsum(f"{each},mkd->nmk", features.to(weight.dtype), weight) + bias


def worst_perturbation(committee: Committee, features: Tensor, radius: float) -> Tensor:
    """For each sample and head, the step of relative length `radius` that most moves the output."""
    with torch.autocast(features.device.type, enabled=False), torch.enable_grad():
        features = features.detach().float()[:, None]
        length = radius * features.norm(dim=2, keepdim=True)
        # The change has no gradient at the sample itself, so the search starts beside it.
        direction = F.normalize(
            torch.randn_like(features.expand(-1, len(committee.bias), -1)), dim=2
        )
        start = (0.1 * length * direction).requires_grad_()
        (slope,) = torch.autograd.grad(_change(committee, features[:, 0], start).sum(), start)
    size = slope.norm(dim=2, keepdim=True)
    return length * torch.where(size > 0, slope / size, direction)


def _change(committee: Committee, features: Tensor, steps: Tensor) -> Tensor:
    clean = committee(features).detach().float().softmax(2)
    return (committee(features[:, None] + steps).float().softmax(2) - clean).square().sum(2)


class TQS(OnEncoder):
    """A classifier for source and labeled target samples, and the heads that score the target.

    Train it on a `DomainShiftDataModule`, and select with `TransferableQuery`. The committee and
    the domain head do not shape the features, so the classifier is that of any baseline.

    Args:
        network: a pretrained encoder.
        num_classes: which both domains share.
        bottleneck: the width of the features that all heads read.
        committee: how many heads.
        radius: of the adversarial perturbation, relative to a feature's length.
        adversarial_weight: of the committee's consistency term; the authors' code has none.
        joint: let the committee's terms train the features too.
    """

    unlabeled_views = ("weak",)
    extras = ("committee_logits", "domain_logit")

    def __init__(
        self,
        network: nn.Module,
        num_classes: int,
        *,
        bottleneck: int = 256,
        committee: int = 5,
        radius: float = 0.1,
        adversarial_weight: float = 0.01,
        joint: bool = False,
        encoder_rate: float = 0.1,
        **options: Unpack[MethodOptions],
    ) -> None:
        if num_classes < 2 or committee < 2:
            raise ValueError("TQS needs at least 2 classes, and a committee of at least 2.")
        super().__init__(network, encoder_rate=encoder_rate, **options)
        self.radius, self.adversarial_weight, self.joint = radius, adversarial_weight, joint
        self.bottleneck = nn.Sequential(nn.LazyLinear(bottleneck), nn.BatchNorm1d(bottleneck))
        self.head = nn.Linear(bottleneck, num_classes)
        self.committee = Committee(self.head, committee)
        self.domain_head = nn.Linear(bottleneck, 1)

    def forward(self, inputs: Any) -> Tensor:
        return self.head(self.bottleneck(self.encode(inputs)))

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        features = self.bottleneck(self.encode(inputs))
        return {
            "features": features,
            "logits": self.head(features),
            "committee_logits": self.committee(features),
            "domain_logit": self.domain_head(features).flatten(),
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        # As in scoring: batch statistics would hide the shift from the domain head.
        with in_mode(self, training=False), torch.set_grad_enabled(self.joint):
            features = self.bottleneck(self.encode_together(*batch.labeled, *batch.unlabeled))
        labeled, target = features.tensor_split([len(batch.labels)])
        steps = worst_perturbation(self.committee, target, self.radius)
        change = _change(self.committee, target, steps).sum(1).mean()
        return {
            "supervised": self.task.loss(self(batch.labeled[0]), batch.labels),
            "committee": self._committee_loss(labeled, batch),
            "adversarial": self.adversarial_weight * change,
            "domain": self._domain_loss(features.detach(), batch),
        }

    def _committee_loss(self, features: Tensor, batch: Batch) -> Tensor:
        logits = self.committee(features).transpose(1, 2).float()
        each = F.cross_entropy(
            logits, batch.labels[:, None].expand(-1, logits.shape[2]), reduction="none"
        )
        # Linear heads on the same samples would end up alike. Each sees its own fixed 60% of them.
        heads = torch.arange(each.shape[1], device=each.device)
        mixed = ((batch.labeled_ids[:, None] + 1) * (heads + 1) * 2654435761) % 2147483647
        return (each * (mixed * 48271 % 2147483647 % 5 < 3)).mean(0).sum() / 0.6

    def _domain_loss(self, features: Tensor, batch: Batch) -> Tensor:
        """The mean over source samples plus the mean over target samples, queried ones included."""
        ids = torch.cat([batch.labeled_ids, batch.unlabeled_ids])
        is_target = (ids < len(self.datamodule.pool)).float()
        sizes = is_target * is_target.sum() + (1 - is_target) * (1 - is_target).sum()
        logits = self.domain_head(features).flatten().float()
        # With hard targets nearly all of the target scores 1, and domainness, which peaks at 0.75,
        # then prefers its least typical samples.
        wanted = 0.25 + 0.5 * is_target
        return F.binary_cross_entropy_with_logits(logits, wanted, 1 / sizes, reduction="sum")
