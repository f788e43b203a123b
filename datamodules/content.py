"""Looking at a few samples: what they hold, and whether it changes from read to read."""

import zlib
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from al_lightning.datamodules.layout import Layout
from al_lightning.ops.seeds import preserved_randomness, seed_globally


def fingerprint(value: Any) -> float:
    """A weighted sum of the content. Unlike a hash, it survives another machine's rounding."""
    if isinstance(value, Mapping):
        # Text beside arrays is mostly a path, which changes when the data is moved.
        value = [value[key] for key in sorted(value) if not isinstance(value[key], str)] or [
            value[key] for key in sorted(value)
        ]
    if isinstance(value, str):
        return float(zlib.crc32(value.encode(errors="replace")))
    if isinstance(value, tuple | list):
        value = [fingerprint(part) for part in value]
    array = value.detach().cpu().double() if isinstance(value, torch.Tensor) else value
    array = np.asarray(array).ravel()
    if array.dtype.kind not in "biuf":
        return 0.0
    finite = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
    return float((finite * (1 + np.arange(len(finite)) * 0.618034 % 1)).sum())


def is_augmented(dataset: Any, layout: Layout) -> bool:
    """Whether reading a sample twice gives two results; a lone flip escapes once in 65,536."""
    with preserved_randomness():
        seed_globally(0)
        for position in np.linspace(0, len(dataset) - 1, 16).astype(int).tolist():
            first, second = (fingerprint(layout.split(dataset[position])[0]) for _ in range(2))
            if first != second:
                return True
    return False


def without_augmentation(train: Any, held_out: Iterable[Any], layout: Layout) -> Any:
    """The training set under the transform of a held-out set, as torchvision datasets allow."""
    for donor in map(innermost, held_out):
        transforms = {k: v for k, v in vars(donor).items() if k in ("transform", "transforms")}
        candidate = with_attributes(train, transforms)
        if not is_augmented(candidate, layout):
            return candidate
    raise ValueError(
        "The training set augments its samples at random, and the pool must be scored without "
        "that. Pass the same samples unaugmented as scoring=, or move the augmentation out of "
        "the dataset and into train_transform=."
    )


def innermost(dataset: Any) -> Any:
    return innermost(dataset.dataset) if isinstance(dataset, Subset) else dataset


def with_attributes(dataset: Any, attributes: dict[str, Any]) -> Any:
    """A shallow copy, with these attributes set on the innermost dataset."""
    if isinstance(dataset, Subset):
        attributes = {"dataset": with_attributes(dataset.dataset, attributes)}
    twin = copy(dataset)
    vars(twin).update(attributes)
    return twin
