"""Temporal Ensembling (Laine and Aila, ICLR 2017)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from al_lightning.core.batch import Batch
from al_lightning.core.keywords import Unpack
from al_lightning.methods.consistency import Consistency
from al_lightning.methods.options import ConsistencyOptions
from al_lightning.ops.nested import take


class Ensemble(nn.Module):
    """Each sample's average of past predictions, updated once an epoch.

    The tables are not buffers, which DDP would overwrite with rank 0's. Their last column counts
    visits in `past`, and predictions in `recent`.
    """

    def __init__(self, decay: float) -> None:
        super().__init__()
        self.decay = decay
        self.past, self.recent = torch.zeros(2, 0, 0)

    def fit_to(self, samples: int, like: Tensor) -> None:
        shape = (samples, like[0].numel() + 1)
        # A pool of another size has other positions, so the past would be someone else's.
        self.past = self.past.to(like.device) if self.past.shape == shape else like.new_zeros(shape)
        if self.recent.shape != shape or self.recent.device != like.device:
            self.recent = like.new_zeros(shape)

    def targets(self, ids: Tensor, predictions: Tensor) -> Tensor:
        """The bias-corrected averages; for a sample with no past, its own prediction."""
        sums, visits = self.past[ids].tensor_split([-1], dim=1)
        averages = sums / (1 - self.decay ** visits.clamp_min(1))
        own = predictions.detach().flatten(1)
        return torch.where(visits > 0, averages, own).view_as(predictions)

    def note(self, ids: Tensor, predictions: Tensor) -> None:
        flat = predictions.detach().flatten(1)
        self.recent.index_add_(0, ids, torch.cat([flat, torch.ones_like(flat[:, :1])], 1))

    def close_epoch(self, sum_over_ranks: Callable[[Tensor], Tensor]) -> None:
        sums, counts = sum_over_ranks(self.recent).tensor_split([-1], dim=1)
        visited = (counts > 0).to(sums.dtype)
        self.past[:, :-1].lerp_(sums / counts.clamp_min(1), (1 - self.decay) * visited)
        self.past[:, -1:] += visited
        self.recent.zero_()

    def get_extra_state(self) -> Tensor:
        return self.past

    def set_extra_state(self, state: Tensor) -> None:
        self.past, self.recent = state.clone(), torch.zeros(0, 0)


class TemporalEnsembling(Consistency):
    """Pulls each prediction towards that sample's past ones, at one pass a step.

    A sample has a target from its second epoch, so the run should pass over the pool often.

    Args:
        network: maps a batch of inputs to logits.
        decay: how much of the average is kept at each visit.
    """

    unlabeled_views = ("weak",)

    def __init__(
        self, network: nn.Module, *, decay: float = 0.6, **options: Unpack[ConsistencyOptions]
    ) -> None:
        super().__init__(network, **options)
        self.ensemble = Ensemble(decay)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        # Strong views would blur the averages, so they go to half of the batch and are not noted.
        count = len(batch.unlabeled_ids)
        strong = count // 2 if self.strong_views else 0
        views = [batch.labeled[0], take(batch.unlabeled[-1], range(count - strong))]
        if strong:
            views.append(take(batch.unlabeled[0], range(count - strong, count)))
        logits = self.student(*self.noisy(*views))
        if logits[0].ndim > 2:
            raise ValueError(
                "TemporalEnsembling would store a prediction for every pixel of the pool. Use "
                "MeanTeacher or TOD for dense outputs."
            )
        predictions = torch.cat(self.predictions(logits))
        targets = self._targets(
            torch.cat([batch.labeled_ids, batch.unlabeled_ids]), predictions, strong
        )
        return {
            "supervised": self.task.loss(logits[0], batch.labels),
            "consistency": self.consistency([predictions], [targets]),
        }

    @torch.compiler.disable
    def _targets(self, ids: Tensor, predictions: Tensor, strong: int) -> Tensor:
        self.ensemble.fit_to(self.datamodule.sample_count, predictions)
        targets = self.ensemble.targets(ids, predictions)
        self.ensemble.note(ids[: len(ids) - strong], predictions[: len(ids) - strong])
        # Here and not in an epoch hook, which checkpoints made after validation would precede.
        if self.trainer.is_last_batch:
            self.ensemble.close_epoch(
                lambda table: self.trainer.strategy.reduce(table, None, "sum")
            )
        return targets
