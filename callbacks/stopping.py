"""Reasons to stop buying labels before the last budget."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from al_lightning.callbacks.history import Record


@dataclass(frozen=True, kw_only=True)
class StopRule(ABC):
    """Watches a key of each cycle's metrics.

    Args:
        monitor: the key. Test metrics are refused, as they must not steer a run.
        mode: whether higher or lower is better; by default, lower for a loss or an error.
    """

    monitor: str = "val_accuracy"
    mode: Literal["max", "min"] | None = None

    def __post_init__(self) -> None:
        if self.monitor.startswith("test"):
            raise ValueError(
                f"Stopping on {self.monitor} would let the test set steer the run. Give the "
                "datamodule a val= set and monitor that."
            )
        if self.mode not in ("max", "min", None):
            raise ValueError(f"mode must be 'max' or 'min', not {self.mode!r}.")

    @property
    def sign(self) -> int:
        is_error = self.monitor.endswith(("loss", "error", "mse", "mae"))
        return -1 if (self.mode == "min" if self.mode else is_error) else 1

    @abstractmethod
    def reason(self, values: list[float]) -> str | None:
        """Why to stop, given the monitored value of each cycle so far."""

    def __call__(self, history: list[Record]) -> str | None:
        """A cycle that lacks the metric, as before the first validation label, stops nothing."""
        if self.monitor not in history[-1]["metrics"]:
            return None
        watched = [record["metrics"] for record in history if self.monitor in record["metrics"]]
        return self.reason([metrics[self.monitor] for metrics in watched])

    def check_among(self, names: Collection[str]) -> None:
        if self.monitor not in names:
            raise ValueError(f"There is no metric {self.monitor!r} to stop on, only {[*names]}.")


@dataclass(frozen=True)
class Target(StopRule):
    """Stop once the metric is at least this good."""

    value: float

    def reason(self, values: list[float]) -> str | None:
        if self.sign * values[-1] >= self.sign * self.value:
            return f"{self.monitor} is {values[-1]:.4g}, which meets the target of {self.value:g}"
        return None


@dataclass(frozen=True)
class Plateau(StopRule):
    """Stop once `patience` cycles together have not improved on the best by over `min_delta`."""

    patience: int = 2
    min_delta: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patience < 1:
            raise ValueError(f"patience must be at least 1, not {self.patience}.")

    def reason(self, values: list[float]) -> str | None:
        gains = [self.sign * value for value in values]
        earlier, recent = gains[: -self.patience], gains[-self.patience :]
        if earlier and max(recent) <= max(earlier) + self.min_delta:
            return f"{self.monitor} is on a plateau, with no gain in {self.patience} cycles"
        return None
