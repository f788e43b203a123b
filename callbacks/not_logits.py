"""Recognising outputs that would pass for logits: hard predictions and embeddings."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.callbacks.scoring import Scorer
from al_lightning.core.selector import shuffled
from al_lightning.core.task import Multiclass, Multilabel
from al_lightning.ops.origins import Origins

_IMAGENET_CLASSES = 1000
_FEW_SPARE_LOGITS = 8
_MOST_TARGETS_READ = 1024


def why_not_logits(scorer: Scorer, outputs: Tensor, paid: bool) -> str | None:
    """The fault and its remedy, given the `logits` of the predictor's first call."""
    predictor, origins = scorer.predictor, scorer.predictor.origins
    if origins is None or not isinstance(scorer.task, Multiclass | Multilabel):
        return None
    name = type(predictor.module).__name__
    if predictor.calls_a_method:
        return None
    caller = f"{name}.forward" if predictor.predict is None else "predict="
    if origins.are_decisions(outputs):
        return (
            f"{caller} returns hard predictions, which do not say how sure the module is. Pass a "
            "predict=(module, inputs) function that returns logits or probabilities."
        )
    if predictor.predict is not None or outputs.ndim < 2 or outputs.shape[1] < 2:
        return None

    width, head = outputs.shape[1], _unused_head(predictor.module, outputs.shape[1], origins)
    feeds_a_head = head is not None or origins.went_into_a_layer(outputs)
    if isinstance(scorer.task, Multilabel):
        tags = (each[0].numel() for each in _targets(scorer, paid) if isinstance(each, Tensor))
        suspect = feeds_a_head and next(tags, None) != outputs[0].numel()
    elif feeds_a_head:
        square = head is not None and head[1] == width
        suspect = square or _class_count(scorer, paid, enough=width) != width
    elif _have_unit_length(outputs):
        suspect = _class_count(scorer, paid, enough=width) != width
    elif scorer.source.pool.new_classes or width == _IMAGENET_CLASSES:
        suspect = False
    else:
        enough = min(width // 2 + 1, width - _FEW_SPARE_LOGITS)
        count = _class_count(scorer, paid, enough) if enough > 1 else None
        suspect = count is not None and count < enough
    if not suspect:
        return None
    sign = "more than the classes account for"
    if feeds_a_head:
        sign = f"which fit its unused {head[0]}" if head else "which it passes to another layer"
    return (
        f"{caller} seems to return embeddings, not logits: {width} values, {sign}. Say how to get "
        f"logits, as in predict=lambda module, x: module.{head[0] if head else 'head'}(module(x)). "
        "If these are the logits, pass predict=lambda module, x: module(x)."
    )


def _have_unit_length(outputs: Tensor) -> bool:
    return bool(((outputs.float().norm(dim=1) - 1).abs() < 1e-4).all())


def _unused_head(module: nn.Module, width: int, origins: Origins) -> tuple[str, int] | None:
    """The name and output width of a trained layer that did not run, and takes this width."""
    weights = {
        name: each
        for name, each in module.named_parameters()
        if not isinstance(each, nn.UninitializedParameter) and each.ndim > 1
    }
    # A layer shaped like one that ran is taken for part of a teacher, or of an ensemble.
    ran = {each.shape for each in weights.values() if origins.was_read(each)}
    for name, weight in weights.items():
        if weight.requires_grad and weight.shape not in ran:
            owner = name.rpartition(".")[0]
            if weight.shape[1] == width:
                return owner or name, weight.shape[0]
            is_layer = type(module.get_submodule(owner)).__module__.startswith("torch.nn")
            if weight.ndim == 2 and weight.shape[0] == width and not is_layer:
                return owner or name, weight.shape[1]
    lazy = (n for n, each in module.named_modules() if isinstance(each, nn.LazyLinear))
    return next(((name, 0) for name in lazy), None)


def _class_count(scorer: Scorer, paid: bool, enough: int) -> int | None:
    """By the class names, or else by the targets, which are read until they show `enough`."""
    if classes := scorer.source.pool.classes:
        return len(classes)
    count = 0
    for targets in _targets(scorer, paid):
        if not isinstance(targets, Tensor):
            return None
        numbers = targets.float().nan_to_num(-1)
        if targets.ndim == 2 and targets.shape[1] > 1 and 0 <= numbers.min() <= numbers.max() <= 1:
            return targets.shape[1]  # one-hot or soft
        numbers = numbers.masked_fill(numbers == 255, -1) if targets.ndim > 1 else numbers
        if (count := max(count, int(numbers.max()) + 1)) >= enough:
            break
    return count or None


def _targets(scorer: Scorer, paid: bool) -> Iterator[Any]:
    """Batches of held-out targets, and of the pool's where they stand in for an oracle."""
    source = scorer.source
    sizes = dict(source.held_out_sizes)
    if source.has_targets and not paid:
        sizes["truth"] = len(source.pool)
    for split, size in sizes.items():
        positions = shuffled(torch.arange(size), torch.Generator().manual_seed(0))
        for _, targets in source.batches(split, positions[:_MOST_TARGETS_READ], scorer.device):
            if targets is None:
                break
            yield targets
