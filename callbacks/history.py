"""What is kept of each cycle."""

from typing import TypedDict


class Record(TypedDict):
    """One finished cycle. Plain values, so a list of them is ready for JSON or a data frame."""

    cycle: int
    labels: int
    """How many labels it had, those for validation included."""
    picks: list[int | str]
    """The ids of those that were bought for it."""
    epochs: int
    metrics: dict[str, float]
    seconds: float
    """Picking, labeling, training and evaluation, less any time that the run was down."""
