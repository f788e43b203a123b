"""Whether a dataset changes from read to read, and how to read it so that it does not."""

from collections.abc import Iterable
from copy import copy
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from al_lightning.datamodules.layout import Layout
from al_lightning.datamodules.samples import Samples
from al_lightning.inputs.content import fingerprint
from al_lightning.ops.seeds import preserved_randomness, seed_globally


def is_augmented(dataset: Any, layout: Layout) -> bool:
    """Whether reading a sample twice gives two results; a lone flip escapes once in 65,536."""
    with preserved_randomness():
        seed_globally(0)
        for position in np.linspace(0, len(dataset) - 1, 16).astype(int).tolist():
            first, second = (fingerprint(layout.split(dataset[position])[0]) for _ in range(2))
            if first != second:
                return True
    return False


def is_steady(samples: Samples) -> bool:
    """Whether a batch with hidden targets can be collated, and is the same every time."""
    positions = torch.arange(min(4, len(samples)))
    with preserved_randomness():
        seed_globally(0)
        try:
            batches = (samples.without_targets(positions) for _ in range(16))
            return len({fingerprint(samples.layout.split(each)[0]) for each in batches}) == 1
        except (RuntimeError, ValueError, IndexError):  # it reads the targets, as one_hot does
            return False


def without_augmentation(train: Any, held_out: Iterable[Any], layout: Layout) -> Any:
    """The training set under the transform of a held-out set, as torchvision datasets allow."""
    for donor in map(innermost, held_out):
        attributes = getattr(donor, "__dict__", {})
        transforms = {k: v for k, v in attributes.items() if k in ("transform", "transforms")}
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
