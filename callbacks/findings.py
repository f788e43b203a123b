"""What trying a module has shown."""

from typing import NamedTuple

from torchmetrics import MetricCollection


class Findings(NamedTuple):
    class_count: int | None = None
    """How many classes the module tells apart, if it gives one class for each sample."""
    metrics: MetricCollection | None = None
    """What to compute on the held-out sets, if they are to be evaluated."""
    no_logits: str | None = None
    """Why the module's outputs are not logits, with the remedy, if the trial needed none."""

    def require_logits(self) -> None:
        """For a caller who will read logits that no selector or metric asked for."""
        if self.no_logits is not None:
            raise ValueError(self.no_logits)
