"""What a method trains on."""

from typing import Any, NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """Labeled and unlabeled samples, with one input for each view that the method declared.

    Ids are dataset positions. A hidden label never travels in a batch.
    """

    labeled_ids: Tensor
    labeled: tuple[Any, ...]
    labels: Tensor
    unlabeled_ids: Tensor
    unlabeled: tuple[Any, ...]
