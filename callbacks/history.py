"""What is kept and shown of each cycle."""

from typing import Any, TypedDict

from al_lightning.core import internals
from al_lightning.core.namespaces import announce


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


def log_cycle(
    trainer: Any, record: Record, scores: dict[str, float], measured: dict[str, float]
) -> None:
    """To the Trainer's loggers, and the held-out metrics also to the terminal."""
    row = {"number": record["cycle"], "labels": record["labels"], **scores, **measured}
    for logger in trainer.loggers:
        logger.log_metrics(
            {f"cycle/{k}": v for k, v in row.items()}, step=internals.logger_step(trainer)
        )
        logger.save()
    shown = "".join(f", {name} {value:.4g}" for name, value in measured.items())
    announce(trainer, f"Cycle {record['cycle']}: {record['labels']} labels{shown}")
