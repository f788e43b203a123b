"""Trying scoring and evaluation on a few samples, before a fault can waste labels or training."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torchmetrics import MetricCollection

from al_lightning.callbacks.checks import check_class_count
from al_lightning.callbacks.evaluation import evaluate
from al_lightning.callbacks.findings import Findings
from al_lightning.callbacks.not_logits import why_not_logits
from al_lightning.callbacks.predictor import Predictor
from al_lightning.callbacks.scoring import Scorer
from al_lightning.core.selector import Pointwise, Selector
from al_lightning.core.task import Multiclass, Multilabel
from al_lightning.ops.calling import inner_network

_REMEDIES = {
    "features": "It has no linear layer to take them from: name a layer with features=.",
    "dropout_logits": "It has no dropout layer, so all its passes would agree.",
    "teacher_logits": "Use a method with a teacher, such as TOD or MeanTeacher.",
    "committee_logits": "Use the TQS method.",
    "predicted_loss": "Use the LearningLoss method.",
}
_SWITCH_OFF = "To leave evaluation to the module's own steps, pass metrics=False to Acquisition."


def try_module(
    scorer: Scorer,
    selectors: Sequence[Selector],
    metrics: MetricCollection | Literal[False] | None,
    paid: bool,
) -> Findings:
    """Raise now what would be raised after the first cycle. All ranks call it.

    Args:
        metrics: None for the task's own, and False for no evaluation.
        paid: whether labels come from an oracle, whose answers are checked against the logits.
    """
    source = scorer.source
    needs = set[str]().union(*map(scorer.needs_from_module, selectors))
    evaluates = metrics is not False and bool(source.held_out_sizes)
    selects_by_logits = any(name.endswith("logits") for name in needs)
    positions = torch.arange(min(2, len(source.pool), source.eval_batch_size))
    try:
        outputs = scorer.ranks.on_each(lambda: _outputs(scorer, positions, needs))
    except Exception as error:
        if needs or evaluates or (paid and metrics is not False and not _is_uncallable(error)):
            raise
        return Findings(no_logits=str(error))

    fault = None
    if (logits := outputs.get("logits")) is not None:
        _check_method_gives_logits(scorer)
        with scorer.predicting():
            fault = scorer.ranks.on_each(lambda: why_not_logits(scorer, outputs["logits"], paid))
        if fault and (selects_by_logits or evaluates):
            raise ValueError(fault if selects_by_logits else f"{fault} {_SWITCH_OFF}")
        if selects_by_logits:
            scorer.task.check(logits.float())
    outputs = {name: each.float() for name, each in outputs.items()}
    for selector in selectors:
        _try_selector(scorer, selector, dict(outputs), positions)
    if logits is None or fault:
        return Findings(no_logits=fault)

    class_count = None
    finds_classes = getattr(scorer.predictor.module, "finds_classes", False)
    fixed = isinstance(scorer.task, Multiclass) and not finds_classes
    # With no evaluation of ours, the dataset's own targets may be anything that the module reads.
    are_classes = paid or (metrics is not False and bool(needs or evaluates))
    if fixed and are_classes and logits.ndim == 2 and logits.shape[1] > 1:
        class_count = logits.shape[1]
        check_class_count(source, class_count)
    if metrics is False or not evaluates:
        return Findings(class_count)
    return Findings(class_count, _tried_metrics(scorer, metrics, outputs["logits"]))


def _outputs(scorer: Scorer, positions: Tensor, needs: set[str]) -> dict[str, Tensor]:
    predictor = scorer.predictor
    with scorer.predicting():
        inputs, _ = next(scorer.source.batches("pool", positions, scorer.device))
        try:
            outputs = predictor(inputs, needs, range(2))
        except Exception as error:
            if predictor.predict is not None:
                raise
            remedy = _how_to_call(predictor) + ("" if needs else f" {_SWITCH_OFF}")
            if not _is_uncallable(error):
                error.add_note(f"If the module's steps prepare the inputs of forward: {remedy}")
                raise
            name = type(predictor.module).__name__
            raise TypeError(
                f"Cannot score the pool through {name}.forward ({error}). {remedy}"
            ) from error
    return {name: tensor for name, tensor in outputs.items() if torch.is_tensor(tensor)}


def _is_uncallable(error: Exception) -> bool:
    return isinstance(error, NotImplementedError | TypeError)


def _how_to_call(predictor: Predictor) -> str:
    # The inner network is not called unasked: the steps may scale or reshape its inputs first.
    inner = inner_network(predictor.module)
    example = f", such as predict=lambda module, x: module.{inner}(x)" if inner else ""
    return f"Pass a predict=(module, inputs) function that returns logits{example}."


def _check_method_gives_logits(scorer: Scorer) -> None:
    predictor, classifies = scorer.predictor, isinstance(scorer.task, Multiclass | Multilabel)
    if classifies and predictor.calls_a_method and "logits" in predictor.probabilities:
        raise ValueError(
            f"{type(predictor.module).__name__} computes its losses from logits, but the network "
            "returns probabilities. Remove its last softmax or sigmoid."
        )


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


def _tried_metrics(
    scorer: Scorer, metrics: MetricCollection | None, logits: Tensor
) -> MetricCollection:
    for split in scorer.source.held_out_sizes:
        try:
            scorer.task.check(logits)
            metrics = metrics or scorer.task.metrics(logits)
            evaluate(scorer, metrics, split, most=2 * scorer.ranks.count)
            if isinstance(scorer.task, Multilabel):
                _check_no_is_zero(scorer, split)
        except (ValueError, TypeError, RuntimeError, AttributeError, LookupError) as error:
            cause = str(error).rstrip(".")
            raise ValueError(
                f"Cannot evaluate on the {split} set: {cause}. {_SWITCH_OFF}"
            ) from error
    assert metrics is not None
    return metrics


def _check_no_is_zero(scorer: Scorer, split: str) -> None:
    """With targets of -1 and 1, every no would pass for a hidden label."""
    size, seen = scorer.source.held_out_sizes[split], set[float]()
    with scorer.predicting():
        for _, targets in scorer.source.batches(split, torch.arange(size), scorer.device):
            if targets is None or (targets == 0).any():
                return
            seen |= {each for each in (-1, 1) if (targets == each).any()}
    if seen == {-1, 1}:
        raise ValueError("Its targets are -1 and 1, but -1 marks a hidden label. Use 0 for no")
