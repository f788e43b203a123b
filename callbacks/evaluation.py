"""Held-out metrics at the end of a cycle. `trainer.test` cannot run inside a fit."""

import math
from typing import Any

import torch
from torchmetrics import MetricCollection

from al_lightning.callbacks.progress import with_progress
from al_lightning.callbacks.scoring import Scorer


def evaluate(
    scorer: Scorer, template: MetricCollection, split: str, most: int | None = None
) -> dict[str, float]:
    """The metrics on `val` or `test`, or on its first `most` samples. Each counts once."""
    source, ranks, device = scorer.source, scorer.ranks, scorer.device
    metrics = template.clone(prefix=f"{split}_").to(device)
    share = ranks.share(torch.arange(source.held_out_sizes[split])[:most])
    total = math.ceil(len(share) / source.eval_batch_size)

    def update() -> None:
        with scorer.predicting():
            batches = source.batches(split, share, device)
            for inputs, targets in with_progress(batches, total, f"On {split}", scorer.trainer):
                outputs = scorer.predictor(inputs)["logits"].float()
                with torch.autocast(device.type, enabled=False):
                    metrics.update(outputs, scorer.task.align(outputs, targets))

    ranks.copy_buffers_from_first(scorer.predictor.module)
    ranks.on_each(update)
    values: dict[str, float] = {}
    for name, value in metrics.compute().items():
        each = value.flatten().tolist()
        values |= (
            {name: each[0]} if len(each) == 1 else {f"{name}_{i}": v for i, v in enumerate(each)}
        )
    return values


def held_out_metrics(scorer: Scorer, findings: Any) -> dict[str, float]:
    measured: dict[str, float] = {}
    for split in scorer.source.held_out_sizes if findings.metrics is not None else ():
        measured |= evaluate(scorer, findings.metrics, split)
    return measured
