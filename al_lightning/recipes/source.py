"""Reading the `source=` argument: labeled samples from another domain."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import Names, as_meant, brief, check_class_number


def source_pair(source: Any) -> tuple[Any, Any]:
    """Its samples and its labels. A bare folder has None, as its subfolders name the classes."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112
        return source, None
    if not (isinstance(source, tuple | list) and len(source) == 2 and source[1] is not None):
        raise ValueError(
            "source must be (samples, labels), or a folder with a subfolder for each class"
            + f"; there is no folder {source}" * isinstance(source, str | os.PathLike)
            + "."
        )
    return source[0], source[1]


def source_classes(
    labels: Any, ids: Sequence[SampleId], classes: Sequence[str] | int, aliases: Sequence[str] = ()
) -> Tensor:
    """Each sample's class number, or -1 if it has no label.

    Args:
        labels: one for each sample, or a mapping by id, or None to go by subfolders.
        ids: of the source's samples.
        classes: their names, or how many there are.
        aliases: more names that a label may have. Their numbers follow those of the classes.
    """
    if labels is None:
        labels = [str(each).partition("/")[0] if "/" in str(each) else None for each in ids]
    elif isinstance(labels, Mapping):
        if unknown := [*labels.keys() - set(ids)]:
            raise ValueError(f"The source has labels for samples that it lacks: {brief(unknown)}.")
        labels = [labels.get(each) for each in ids]
    elif isinstance(labels, str) or not hasattr(labels, "__len__"):
        raise ValueError(f"The source's labels must be a list or a mapping, not {labels!r}.")
    labels = labels.tolist() if hasattr(labels, "tolist") else [*labels]
    labels = [None if type(each).__name__ == "NAType" else each for each in labels]  # pandas' gap
    if len(labels) != len(ids):
        raise ValueError(f"The source has {len(ids):,} samples, but {len(labels):,} labels.")
    names = [*map(str, range(classes))] if isinstance(classes, int) else [*classes]
    try:
        numbers = {label: _number_of(label, names, aliases) for label in dict.fromkeys(labels)}
    except (TypeError, ValueError) as error:
        raise ValueError(f"The source has a label that is no class: {error}.") from None
    if len({*numbers.values()} - {-1}) < 2:
        raise ValueError("The source needs labeled samples of at least 2 classes.")
    return torch.tensor([numbers[label] for label in labels])


def _number_of(label: Any, names: list[str], aliases: Sequence[str]) -> int:
    if label is None or label != label or label == "":
        return -1
    if isinstance(label := as_meant(label, names), str):
        every = [*names, *(each if each not in names else "" for each in aliases)]
        if (found := Names(every).number(label)) is None:
            raise ValueError(f"{label!r} is not among {brief(names)}")
        return found
    number = operator.index(int(label) if isinstance(label, float) and label % 1 == 0 else label)
    check_class_number(number, names)
    return number
