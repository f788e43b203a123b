"""Telling a datamodule's samples apart, and its sets from other sets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils.data import TensorDataset

from al_lightning.core.catalog import SampleId
from al_lightning.core.source import Outline
from al_lightning.datamodules.content import innermost, with_attributes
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
    if callable(getattr(innermost(dataset), "transform", None)):
        with suppress(Exception):  # a dataset that needs its transform can fail in any way
            none = {
                name: None
                for name in ("transform", "transforms")
                if hasattr(innermost(dataset), name)
            }
            raw = Items(_reader(with_attributes(dataset, none), layout), ids, True, prepared)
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
    if type(innermost(dataset)) in (TensorDataset, list):
        every = samples.targets(torch.arange(len(dataset)))
    with suppress(Opaque):
        outline.append((key_of(every), mark_of(every)))
    return outline


def _reader(dataset: Any, layout: Layout) -> Callable[[int], Any]:
    return lambda position: layout.split(dataset[position])[0]
