"""How well a selector's score ranks the true loss. It reads hidden labels, so it only reports."""

import math
from collections.abc import Iterator
from typing import Any, TypedDict

import torch
from torch import Tensor
from torchmetrics.functional import spearman_corrcoef

from al_lightning.callbacks.acquisition import Acquisition
from al_lightning.callbacks.scored_pool import ScoredPool
from al_lightning.core.namespaces import Callback
from al_lightning.core.selector import Pointwise

BANDS = [(0.0, 0.05), (0.05, 0.1), (0.1, 0.2), (0.2, 0.5), (0.5, 1.0)]
TOP_SHARES = [0.01, 0.02, 0.04, 0.06, 0.08, 0.1]


class Diagnosis(TypedDict):
    """The unlabeled pool, under the model that `cycle` ended with."""

    cycle: int
    mean_score: float
    mean_loss: float
    rank_correlation: float
    band_losses: list[float]
    """The mean true loss in each of `BANDS` of the pool, sorted by falling score."""
    overlaps: list[float]
    """For each of `TOP_SHARES`, how many of the top scores are also among the top losses."""


def diagnose(scores: Tensor, losses: Tensor, cycle: int) -> Diagnosis:
    by_score, by_loss = (each.argsort(descending=True, stable=True) for each in (scores, losses))
    bands = [
        by_score[int(low * len(scores)) : math.ceil(high * len(scores))] for low, high in BANDS
    ]
    tops = [math.ceil(share * len(scores)) for share in TOP_SHARES]
    return Diagnosis(
        cycle=cycle,
        mean_score=float(scores.mean()),
        mean_loss=float(losses.mean()),
        rank_correlation=float(spearman_corrcoef(scores, losses)),
        band_losses=[float(losses[rows].mean()) for rows in bands],
        overlaps=[float(torch.isin(by_score[:k], by_loss[:k]).float().mean()) for k in tops],
    )


class LossDiagnostics(Callback):
    """Add it beside `Acquisition` in a simulation. Each round then costs one more pass."""

    def __init__(self) -> None:
        self.diagnoses: list[Diagnosis] = []

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._fitting = stage == "fit"
        loops = [each for each in trainer.callbacks if isinstance(each, Acquisition)]
        if self._fitting and not (
            loops and isinstance(loops[0].selector, Pointwise) and trainer.datamodule.has_targets
        ):
            raise ValueError(
                "LossDiagnostics needs a pool with targets, and an Acquisition whose selector "
                "scores samples one by one, such as COD."
            )

    def on_pool_scored(self, loop: Acquisition, scored: ScoredPool) -> None:
        """Called by `Acquisition` when its picks are on record, so too late to change them."""
        scorer = loop.scorer

        def true_losses(share: Tensor) -> Iterator[dict[str, Tensor]]:
            for inputs, targets in scorer.source.batches("truth", share, scorer.device):
                logits = scorer.predictor(inputs)["logits"].float()
                yield {"loss": scorer.task.losses(logits, targets)}

        true = scorer.collect(scored.positions, true_losses)
        diagnosis = scorer.ranks.on_first(
            lambda: diagnose(scored.scan["score"], true["loss"], loop.cycle)
        )
        self.diagnoses.append(diagnosis)

    def state_dict(self) -> dict[str, Any]:
        return {"diagnoses": list(self.diagnoses)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._fitting:
            self.diagnoses = state_dict["diagnoses"]
