"""From logits to class names."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

Name = TypeVar("Name")


def best_classes(logits: Tensor, names: Sequence[Name | None]) -> list[tuple[Name, float]]:
    """Each row's class and its confidence. Columns that share a name count together.

    Args:
        logits: of shape (samples, classes).
        names: one for each column; a column with None, or with no name at all, is never chosen.
    """
    distinct = {name: n for n, name in enumerate(dict.fromkeys(n for n in names if n is not None))}
    columns = [column for column, name in enumerate(names) if name is not None]
    groups = torch.tensor([distinct[name] for name in names if name is not None])
    probabilities = logits.detach().cpu()[:, columns].float().softmax(1)
    pooled = probabilities.new_zeros(len(logits), len(distinct)).index_add_(
        1, groups, probabilities
    )
    (confidences, numbers), listed = pooled.max(1), [*distinct]
    return [
        (listed[number], round(confidence, 4))
        for number, confidence in zip(numbers.tolist(), confidences.tolist(), strict=True)
    ]
