"""Where a run stands: the part of it that checkpoints hold."""

from dataclasses import dataclass, field
from typing import Any

from al_lightning.callbacks.history import Record

FORMAT_VERSION = 1


@dataclass
class RunState:
    """Labels and requests are not here. They are in the ledger, which no crash sets back."""

    format: int = FORMAT_VERSION
    run: str | None = None
    ledger: str | None = None
    cycle: int = 0
    first_epoch: int = 0
    trained: bool = False
    """Whether this cycle's training is over. It is evaluated too, if `history` has its record."""
    answers: int = 0
    """How many answers the ledger held when this cycle began."""
    seconds: float = 0.0
    picks: list[int | str] = field(default_factory=list)
    history: list[Record] = field(default_factory=list)
    initial_weights: dict[str, Any] | None = None
    previous_weights: dict[str, Any] | None = None

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "RunState":
        if saved["format"] > FORMAT_VERSION:
            raise ValueError(f"This checkpoint has format {saved['format']}; upgrade al_lightning.")
        return cls(**saved)
