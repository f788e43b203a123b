"""Held-out metrics at the end of a cycle. `trainer.test` cannot run inside a fit."""

import math

import torch
from torch import nn
from torchmetrics import Metric, MetricCollection

from al_lightning.callbacks.findings import Findings
from al_lightning.callbacks.progress import with_progress
from al_lightning.callbacks.scoring import Scorer
from al_lightning.core.measuring import Measurement
from al_lightning.core.task import Multiclass


def held_out_metrics(scorer: Scorer, findings: Findings, only: str = "") -> dict[str, float]:
    """The metrics of every held-out set that has labels. All ranks call it, and get the same.

    Args:
        only: leave out the sets whose names do not start with this.
    """
    measured: dict[str, float] = {}
    if findings.metrics is not None:
        for split in scorer.source.held_out_sizes:
            if split.startswith(only):
                measured |= evaluate(scorer, findings.metrics, split)
    return measured


def evaluate(
    scorer: Scorer, template: MetricCollection, split: str, most: int | None = None
) -> dict[str, float]:
    """The metrics on a held-out set, or on its first `most` samples. Each counts once."""
    source, ranks, device = scorer.source, scorer.ranks, scorer.device
    module = scorer.predictor.module
    ignored = _ignored_class(module) if isinstance(scorer.task, Multiclass) else None
    measurement = Measurement(scorer.task, template.clone(prefix=f"{split}_"), device, ignored)
    positions = torch.arange(source.held_out_sizes[split])[:most]
    share = ranks.share(positions)
    total = math.ceil(len(share) / source.batch_size_of(split))

    def update() -> None:
        with scorer.predicting():
            batches = source.batches(split, share, device)
            for inputs, targets in with_progress(batches, total, f"On {split}", scorer.trainer):
                outputs = scorer.predictor(inputs)["logits"].float()
                with torch.autocast(device.type, enabled=False):
                    measurement.update(outputs, targets)

    ranks.copy_buffers_from_first(module)
    ranks.on_each(update)
    values: dict[str, float] = {}
    # Some metrics raise on a single sample, which is all that hidden labels may leave of a few.
    for name, value in measurement.compute(1 if most is None else len(positions)).items():
        each = value.flatten().tolist()
        values |= (
            {name: each[0]} if len(each) == 1 else {f"{name}_{i}": v for i, v in enumerate(each)}
        )
    return values


def _ignored_class(module: nn.Module) -> int | None:
    """The class that the module's loss layers all leave out, or else its own metrics."""
    parts = [each for each in module.modules() if hasattr(each, "ignore_index")]
    losses = [each for each in parts if not isinstance(each, Metric) and each is not module]
    indices = [each.ignore_index for each in losses or parts]
    agreed = all(isinstance(each, int) for each in indices) and len(set(indices)) == 1
    return indices[0] if agreed else None  # type: ignore[return-value]
