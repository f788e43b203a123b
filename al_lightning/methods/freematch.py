"""FreeMatch (Wang et al., ICLR 2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from al_lightning.core.keywords import Unpack
from al_lightning.methods.fixmatch import PseudoLabeling, pseudo_label_loss
from al_lightning.methods.options import PseudoLabelingOptions
from al_lightning.ops.across_ranks import mean_over_ranks


def fairness_loss(strong: Tensor, kept: Tensor, mean: Tensor, frequency: Tensor) -> Tensor:
    """A negative cross-entropy, as published: it raises the classes that are rarely predicted."""

    def balanced(probability: Tensor, count: Tensor) -> Tensor:
        ratio = probability * torch.where(count > 0, 1 / count, 0)
        return ratio / ratio.sum().clamp_min(1e-12)

    weights = kept.to(strong.dtype)[:, None]
    counts = (F.one_hot(strong.argmax(1), strong.shape[1]) * weights).sum(0)
    in_batch = balanced((strong.softmax(1) * weights).sum(0), counts)
    return (balanced(mean, frequency) * (in_batch + 1e-12).log()).sum() * kept.any()


class FreeMatch(PseudoLabeling):
    """FixMatch with a threshold for each class that follows the network's confidence.

    Args:
        network: maps a batch of inputs to logits.
        fairness: the weight of the term that keeps all classes in use.
        decay: of the running statistics; by default that of the averaged network.
        highest_threshold: a cap on the overall threshold; the paper uses 0.95 on SVHN.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        fairness: float = 0.001,
        decay: float | None = None,
        highest_threshold: float = 1.0,
        **options: Unpack[PseudoLabelingOptions],
    ) -> None:
        super().__init__(network, **options)
        self.fairness, self.decay, self.highest_threshold = fairness, decay, highest_threshold
        self.statistics = torch.empty(0)
        """Running rows of top probability, class probability and class frequency."""

    def unlabeled_losses(self, weak: Tensor, strong: Tensor) -> dict[str, Tensor]:
        confidence, classes = weak.max(1)
        overall, mean, frequency = self._updated_statistics(weak)
        thresholds = overall.clamp_max(self.highest_threshold) * mean / mean.max()
        kept = confidence >= thresholds[classes]
        return {
            "pseudo_label": self.weight * pseudo_label_loss(strong, classes, kept),
            "fairness": self.fairness * fairness_loss(strong, kept, mean, frequency),
        }

    @torch.compiler.disable
    def _updated_statistics(self, weak: Tensor) -> Tensor:
        confidence, classes = weak.max(1, keepdim=True)
        chosen = torch.zeros_like(weak).scatter_(1, classes, 1)
        now = torch.stack([confidence.expand_as(weak), weak, chosen]).mean(1)
        before = (
            self.statistics if self.statistics.numel() else torch.full_like(now, 1 / now.shape[1])
        )
        decay = self.teacher_decay if self.decay is None else self.decay
        self.statistics = before.to(now).lerp(mean_over_ranks(now), 1 - decay)
        return self.statistics

    def get_extra_state(self) -> Tensor:
        return self.statistics

    def set_extra_state(self, state: Tensor) -> None:
        self.statistics = state
