"""Where a run stands: the part of it that checkpoints hold."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from al_lightning.callbacks.conditions import Conditions
from al_lightning.callbacks.history import Record

FORMAT_VERSION = 2


class Phase(StrEnum):
    """A cycle goes through the first three. A fit that is not stopped ends in another."""

    ASKING = "asking"
    """Picking and getting the labels for the first cycle, or for the one after `cycle`."""
    TRAINING = "training"
    MEASURING = "measuring"
    WAITING = "waiting"
    """For people's answers."""
    FINISHED = "finished"


@dataclass
class RunState:
    """Labels and requests are not here. They are in the ledger, which no crash sets back."""

    format: int = FORMAT_VERSION
    run: str | None = None
    training: str | None = None
    """Changes when the run starts again from its first cycle, which outdates its checkpoints."""
    ledger: str | None = None
    cycle: int = 0
    phase: Phase = Phase.ASKING
    first_epoch: int = 0
    labels: int | None = None
    """A checksum of the labels that this cycle began with."""
    answers: int | None = None
    """Format 1 had the number of answers in its place."""
    seconds: float = 0.0
    picks: list[int | str] = field(default_factory=list)
    score_means: dict[str, float] = field(default_factory=dict)
    history: list[Record] = field(default_factory=list)
    conditions: Conditions = field(default_factory=dict)
    optimizers: dict[str, str] = field(default_factory=dict)
    tuned: dict[str, Any] = field(default_factory=dict)
    """What Lightning's finders have set."""
    initial_weights: dict[str, Any] | None = None
    previous_weights: dict[str, Any] | None = None

    def saved(self) -> dict[str, Any]:
        """In plain values, so that checkpoints load with `weights_only`."""
        return vars(self) | {"phase": self.phase.value, "history": list(self.history)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        if saved["format"] > FORMAT_VERSION:
            raise ValueError(f"This checkpoint has format {saved['format']}; upgrade al_lightning.")
        saved = dict(saved, format=FORMAT_VERSION)
        if "trained" in saved:  # format 1
            over = Phase.ASKING if len(saved["history"]) > saved["cycle"] else Phase.MEASURING
            saved["phase"] = over if saved.pop("trained") else Phase.TRAINING
        phase = Phase(saved["phase"])
        saved["phase"] = Phase.ASKING if phase in (Phase.WAITING, Phase.FINISHED) else phase
        return cls(**saved)
