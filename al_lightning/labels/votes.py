"""The rules by which the answers about one sample become its label."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from al_lightning.core.text import loosen

OWNER = ""
"""The author of an answer that names none. An oracle, too, speaks for the project's owner."""

LABEL_STUDIO = "Label Studio"
"""The source of its exports."""

Kind = Literal["label", "skip", "decision", "retraction"]
"""A decision is a reviewer's label, or skip if it has none. A retraction cancels what its author
has said through the same source, as if it had never been said."""

State = Literal["open", "labeled", "skipped", "disputed", "retired"]


class Vote(NamedTuple):
    kind: Kind
    label: Any
    author: str
    source: str


class Outcome(NamedTuple):
    state: State
    label: Any = None


def votes_that_count(history: Sequence[Vote]) -> list[Vote]:
    """From all the answers, oldest first: each person's latest, or else the one decision."""
    latest: dict[str, Vote] = {}
    decision: Vote | None = None
    for vote in _unretracted(history):
        person = loosen(vote.author)
        if person == OWNER:  # a correction sets aside what it contradicts, and no more
            latest = {p: v for p, v in latest.items() if v.kind == "skip" or v.label == vote.label}
        if vote.kind == "decision":
            decision = vote = vote._replace(kind="skip" if vote.label is None else "label")
        elif decision is not None and person == OWNER:
            decision = vote
        elif decision is not None and person == loosen(decision.author):
            unstarred = vote.source == decision.source == LABEL_STUDIO
            decision = None if vote.kind == "skip" or unstarred else vote
        latest[person] = vote
    return [*latest.values()] if decision is None else [decision]


def _unretracted(history: Sequence[Vote]) -> list[Vote]:
    kept: list[Vote] = []
    for vote in history:
        if vote.kind == "retraction":
            kept = [each for each in kept if each[2:] != vote[2:]]
        else:
            kept.append(vote)
    return kept


def outcome(history: Sequence[Vote], is_retired: Callable[[Any], bool]) -> Outcome:
    votes = votes_that_count(history)
    given = [vote.label for vote in votes if vote.kind == "label"]
    labels = [label for label in given if not is_retired(label)]
    if not labels:
        return Outcome("retired" if given else "skipped" if votes else "open")
    if len(labels) == 1:
        return Outcome("labeled", labels[0])
    (leader, most), *others = Counter(labels).most_common(2)
    return Outcome("disputed") if others and others[0][1] == most else Outcome("labeled", leader)
