"""Trying scoring and evaluation on a few samples, before a fault can waste labels or training."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchmetrics import MetricCollection

from al_lightning.callbacks.checks import check_class_count
from al_lightning.callbacks.evaluation import evaluate
from al_lightning.callbacks.scoring import Scorer
from al_lightning.core.selector import Pointwise, Selector
from al_lightning.core.task import Multiclass

_REMEDIES = {
    "features": "It has no linear layer to take them from: name a layer with features=.",
    "dropout_logits": "It has no dropout layer, so all its passes would agree.",
    "teacher_logits": "Use a method with a teacher, such as TOD or MeanTeacher.",
    "committee_logits": "Use the TQS method.",
    "predicted_loss": "Use the LearningLoss method.",
}


class Findings(NamedTuple):
    class_count: int | None = None
    """How many classes the module tells apart, if it gives one class for each sample."""
    metrics: MetricCollection | None = None
    """What to compute on the held-out sets, if there are any."""


def try_module(
    scorer: Scorer, selectors: Sequence[Selector], metrics: MetricCollection | None, paid: bool
) -> Findings:
    source = scorer.source
    needs = set[str]().union(*map(scorer.needs_from_module, selectors))
    if not (needs or source.held_out_sizes or paid):
        return Findings()
    positions = torch.arange(min(2, len(source.pool), source.eval_batch_size))
    outputs = scorer.ranks.on_each(lambda: _outputs(scorer, positions, needs))
    logits = outputs.get("logits")
    if logits is not None and (source.held_out_sizes or "logits" in needs):
        scorer.task.check(logits)
    for selector in selectors:
        _try_selector(scorer, selector, dict(outputs), positions)
    if logits is None:
        return Findings()

    class_count = None
    finds_classes = getattr(scorer.predictor.module, "finds_classes", False)
    fixed = isinstance(scorer.task, Multiclass) and not finds_classes
    if fixed and logits.ndim == 2 and logits.shape[1] > 1:
        class_count = logits.shape[1]
        check_class_count(source, class_count)
    for split in source.held_out_sizes:
        metrics = metrics or scorer.task.metrics(logits)
        evaluate(scorer, metrics, split, most=2 * scorer.ranks.count)
    return Findings(class_count, metrics)


def _outputs(scorer: Scorer, positions: Tensor, needs: set[str]) -> dict[str, Tensor]:
    with scorer.predicting():
        inputs, _ = next(scorer.source.batches("pool", positions, scorer.device))
        try:
            outputs = scorer.predictor(inputs, needs, range(2))
        except (NotImplementedError, TypeError) as error:
            if scorer.predictor.predict is not None:
                raise
            raise TypeError(
                f"Cannot score the pool through {type(scorer.predictor.module).__name__}.forward "
                f"({error}). Pass a predict=(module, inputs) function."
            ) from error
    return {name: tensor.float() for name, tensor in outputs.items() if torch.is_tensor(tensor)}


def _try_selector(
    scorer: Scorer, selector: Selector, outputs: dict[str, Tensor], positions: Tensor
) -> None:
    needs = scorer.needs_from_module(selector)
    if missing := sorted(needs - outputs.keys()):
        raise ValueError(
            f"{type(selector).__name__} needs {missing[0]}, which this module does not give. "
            + _REMEDIES.get(missing[0], "Return it by that name from a predict= function.")
        )
    if isinstance(selector, Pointwise):
        scorer.score(selector, outputs, positions)
    elif "logits" in needs:
        scorer.task.class_logits(outputs["logits"])
