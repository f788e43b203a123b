"""What some answers did to the labels, so that nothing changes unannounced."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import brief
from al_lightning.labels.classes import Classes
from al_lightning.labels.schema import unpack
from al_lightning.labels.votes import Outcome, Vote


class Change(NamedTuple):
    sample: SampleId
    before: Any
    after: Any


@dataclass
class Changes:
    """Counts of samples, and each one whose label was touched. Print it for a summary.

    Attributes:
        new: how many got a label that had none.
        known: how many answers left things as they were.
        skipped: how many unlabeled ones were skipped.
        corrected: those whose label is now another.
        withdrawn: those that no longer have one.
        disputed: those on which people now tie.
        settled: those that were in dispute and no longer are.
        outvoted: those that keep their label, `before`, against a new answer, `after`.
    """

    new: int = 0
    known: int = 0
    skipped: int = 0
    empty: int = 0
    pending: int = 0
    corrected: list[Change] = field(default_factory=list)
    withdrawn: list[Change] = field(default_factory=list)
    disputed: list[Change] = field(default_factory=list)
    settled: list[Change] = field(default_factory=list)
    outvoted: list[Change] = field(default_factory=list)
    new_classes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(
        self,
        name: SampleId,
        before: Outcome,
        after: Outcome,
        said: Sequence[Vote],
        classes: Classes,
    ) -> None:
        """Count one sample, about which `said` are the new answers."""
        if before.state in ("open", "skipped", "retired") and after.state == "labeled":
            self.new += 1
            return
        if before == after and all(vote.label == after.label for vote in said):
            self.known += bool(said)
            return
        old, new = (_shown(each.label, classes) for each in (before, after))
        change = Change(name, old, new if after.state == "labeled" else None)
        if before.state != "disputed" and after.state == "disputed":
            self.disputed.append(change)
        elif before.state == "disputed" and after.state != "disputed":
            self.settled.append(change)
        elif before.state == "labeled" and after != before:
            (self.corrected if after.state == "labeled" else self.withdrawn).append(change)
        elif after != before:
            self.skipped += 1
        elif others := [
            v.label for v in said if after.state == "labeled" and v.label != after.label
        ]:
            self.outvoted.append(Change(name, old, _shown(others[-1], classes)))
        else:
            self.known += bool(said)

    @property
    def details(self) -> list[str]:
        """A line for each label that was touched, and the notes."""
        return [
            *(f"Corrected {c.sample!r}: {c.before!r} is now {c.after!r}." for c in self.corrected),
            *(f"Withdrew the label {c.before!r} of {c.sample!r}." for c in self.withdrawn),
            *(f"Settled {c.sample!r} as {_or_skip(c.after)}." for c in self.settled),
            *(f"People disagree about {c.sample!r}, so it has no label." for c in self.disputed),
            *(
                f"Kept {c.sample!r} as {c.before!r}, over {_or_skip(c.after)}."
                for c in self.outvoted
            ),
            *["To settle disputes, see `al-lightning disputes`."] * bool(self.disputed),
            *self.notes,
        ]

    @property
    def has_news(self) -> bool:
        return bool(self.new or self.skipped or self.new_classes or self.details)

    def __str__(self) -> str:
        counts = (
            f"{self.new} new labels, {len(self.corrected)} corrections, {self.known} already "
            f"known, {self.skipped} skipped, {self.empty} empty; {self.pending} pending"
        )
        if self.new_classes:
            counts += f". New classes: {brief(self.new_classes)}"
        return "\n  ".join([counts, *self.details])


def _shown(label: Any, classes: Classes) -> Any:
    return unpack(classes.shown(label))


def _or_skip(label: Any) -> str:
    return "a skip" if label is None else repr(label)
