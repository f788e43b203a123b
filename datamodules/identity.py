"""Telling a datamodule's samples apart, and its sets from other sets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from operator import is_not
from typing import Any

import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from al_lightning.core.catalog import SampleId
from al_lightning.core.source import Outline
from al_lightning.datamodules.content import innermost
from al_lightning.datamodules.layout import Layout
from al_lightning.datamodules.samples import Samples
from al_lightning.inputs.content import Opaque, key_of, mark_of
from al_lightning.inputs.items import Items


def items_of(dataset: Any, layout: Layout, names: Sequence[SampleId] | None = None) -> Items:
    """The inputs, as they are before the dataset's own `transform` if it can do without that."""
    ids = range(len(dataset)) if names is None else names
    if type(dataset) is TensorDataset and torch.is_tensor(rows := layout.split(dataset.tensors)[0]):
        with suppress(TypeError, RuntimeError):  # NumPy is faster by row, but lacks some types
            array = rows.detach().numpy()
            return Items(lambda position: array[position, ...], ids, random=False)
    prepared = _reader(dataset, layout)
    with suppress(Exception):  # a dataset that needs its transform can fail in any way
        if (bare := _without_transform(dataset)) is not dataset:
            raw = Items(_reader(bare, layout), ids, True, prepared)
            if raw.repeatable:
                return raw
    return Items(prepared, ids, random=not isinstance(dataset, list | tuple))


def outline_of(samples: Samples) -> Outline:
    """A held-out set: its size, a few inputs, and its targets if those are quick to read."""
    dataset, layout = samples.dataset, samples.layout
    inputs = items_of(dataset, layout).probes()
    targets = Items(lambda n: layout.split(dataset[n])[1], range(len(dataset)), True).probes()
    outline: Outline = [(str(len(dataset)), None), *(each[1:] for each in inputs + targets)]
    every = getattr(innermost(dataset), "targets", None)
    if (
        type(innermost(dataset)) in (TensorDataset, list)
        and layout.split(dataset[0])[1] is not None
    ):
        every = samples.targets(torch.arange(len(dataset)))
    with suppress(Opaque):
        outline.append((key_of(every), mark_of(every)))
    return outline


def _without_transform(dataset: Any) -> Any:
    """A shallow copy, or the dataset itself if it has none."""
    changes: dict[str, Any] = {}
    if isinstance(dataset, ConcatDataset):
        parts = [*map(_without_transform, dataset.datasets)]
        changes = {"datasets": parts} if any(map(is_not, parts, dataset.datasets)) else {}
    elif isinstance(dataset, Subset):
        inner = _without_transform(dataset.dataset)
        changes = {"dataset": inner} if inner is not dataset.dataset else {}
    if callable(getattr(dataset, "transform", None)):
        changes |= {name: None for name in ("transform", "transforms") if hasattr(dataset, name)}
    if changes:
        vars(dataset := copy(dataset)).update(changes)
    return dataset


def _reader(dataset: Any, layout: Layout) -> Callable[[int], Any]:
    return lambda position: layout.split(dataset[position])[0]
