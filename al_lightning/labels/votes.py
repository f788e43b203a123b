"""The rules by which the answers about one sample become its label."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from al_lightning.core.text import loosen

OWNER = ""
"""The author of an answer that names none. An oracle, too, speaks for the project's owner."""

Kind = Literal["label", "skip", "decision", "retraction"]
"""A decision is a reviewer's label, or skip if it has none. A retraction asks to be asked again."""

State = Literal["open", "labeled", "skipped", "disputed", "retired"]


class Vote(NamedTuple):
    kind: Kind
    label: Any
    author: str


class Outcome(NamedTuple):
    state: State
    label: Any = None


def votes_that_count(history: Iterable[Vote]) -> list[Vote]:
    """From all the answers, oldest first: each person's latest, or else the one decision."""
    latest: dict[str, Vote] = {}
    decision: Vote | None = None
    for vote in history:
        person = vote.author and loosen(vote.author)
        if vote.kind == "retraction":
            latest.pop(person, None)
            continue
        if person == OWNER:  # a correction sets aside what it contradicts, and no more
            latest = {p: v for p, v in latest.items() if v.kind == "skip" or v[:2] == vote[:2]}
        if vote.kind == "decision":
            decision = vote = vote._replace(kind="skip" if vote.label is None else "label")
        elif decision is not None and person in (OWNER, loosen(decision.author)):
            decision = vote if vote.kind == "label" or person == OWNER else None
        latest[person] = vote
    return [*latest.values()] if decision is None else [decision]


def outcome(history: Iterable[Vote]) -> Outcome:
    votes = votes_that_count(history)
    labels = [vote.label for vote in votes if vote.kind == "label"]
    if len(labels) < 2:
        return Outcome("labeled", labels[0]) if labels else Outcome("skipped" if votes else "open")
    (leader, most), *others = Counter(labels).most_common(2)
    return Outcome("disputed") if others and others[0][1] == most else Outcome("labeled", leader)
