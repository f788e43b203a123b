"""Taking a file of answers into a ledger: all of it or none, and only once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from al_lightning.core.files import content_digest
from al_lightning.core.text import Names, brief, loosen
from al_lightning.labels.answers import Answer, read_answers
from al_lightning.labels.ledger import Ledger
from al_lightning.labels.matching import Resolver
from al_lightning.labels.sheets import spellings
from al_lightning.labels.standing import Key, Standing

_PROBLEMS_SHOWN = 20


class Imported(NamedTuple):
    taken: int
    corrected: int
    known: int
    """Answers that the ledger had already seen."""
    skipped: int
    empty: int
    """Submitted with no class; they stay pending."""
    pending: int
    new_classes: list[str]

    def __str__(self) -> str:
        counts = (
            f"{self.taken} new labels, {self.corrected} corrections, {self.known} already known, "
            f"{self.skipped} skipped, {self.empty} empty; {self.pending} pending"
        )
        return counts + (f". New classes: {brief(self.new_classes)}" if self.new_classes else "")


def import_answers(
    ledger: Ledger, path: Path, images: Path | None, new_classes: Sequence[str] = ()
) -> Imported:
    """Record the answers in `path`, or raise ValueError with each faulty row and record nothing.

    Args:
        ledger: where they go.
        path: a sheet or a Label Studio export.
        images: the pool's folder, if ids are paths.
        new_classes: names that answers may use besides the ledger's classes.
    """
    answers, source = read_answers(path)
    digest = content_digest(path)
    with ledger.transaction(write=True):
        standing = Standing(ledger)
        declared = [spellings(c.strip())[0] for a in answers if a.declares_class for c in a.choices]
        classes = with_new_classes(standing.classes, [*new_classes, *declared])
        outcomes = _checked(answers, Resolver(standing, images), classes, path)
        counts = _record(ledger, standing, outcomes, source, digest)
        if added := classes[len(standing.classes) :]:
            ledger.update_settings(classes=classes)
        pending = len(Standing(ledger).pending)
    names = ("taken", "corrected", "known", "skipped", "empty")
    return Imported(**{name: counts[name] for name in names}, pending=pending, new_classes=added)


def with_new_classes(classes: Sequence[str], names: Sequence[str]) -> list[str]:
    """New names go to the end, so no class changes its number."""
    extended = list(classes)
    for name in map(str.strip, names):
        if name and loosen(name) not in map(loosen, extended):
            extended.append(name)
    return extended


class _Outcome(NamedTuple):
    sample: Key
    label: str | None
    skipped: bool


def _checked(
    answers: list[Answer], resolve: Resolver, classes: list[str], path: Path
) -> dict[Key, _Outcome]:
    names, problems = Names(classes), []
    given: dict[Key, list[tuple[Answer, _Outcome]]] = defaultdict(list)
    for answer in answers:
        if answer.outcome == "untouched":
            continue
        try:
            label = _class_of(answer, classes, names)
            sample, key = resolve(answer, label)
            given[key].append((answer, _Outcome(sample, label, answer.outcome == "skipped")))
        except ValueError as error:
            problems.append(f"{answer.place}: {error}")
    for each in given.values():
        labeled = [(answer.place, said) for answer, said in each if said.label is not None]
        if len({said.label for _, said in labeled}) > 1:
            samples = " and its copy ".join(dict.fromkeys(repr(said.sample) for _, said in labeled))
            claims = ", ".join(f"{place} says {said.label!r}" for place, said in labeled)
            problems.append(f"the answers for {samples} disagree: {claims}")
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise ValueError(
            "\n  ".join([f"Nothing was imported from {path}:", *problems[:_PROBLEMS_SHOWN], *more])
        )
    # A label outranks a skip, and a skip an empty answer.
    return {
        key: max(
            (said for _, said in each), key=lambda said: (said.label is not None, said.skipped)
        )
        for key, each in given.items()
    }


def _class_of(answer: Answer, classes: list[str], names: Names) -> str | None:
    if len(answer.choices) > 1:
        raise ValueError(f"{answer.sample!r} has several classes, {brief(answer.choices)}")
    if not answer.choices:
        return None
    for spelling in spellings(choice := answer.choices[0].strip()):
        if (number := names.number(spelling)) is not None:
            return classes[number]
    close = get_close_matches(choice, classes, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"the classes are {brief(classes)}."
    raise ValueError(f"unknown class {choice!r}; {hint} To add a class, import with --new-classes.")


def _record(
    ledger: Ledger, standing: Standing, outcomes: dict[Key, _Outcome], source: str, digest: str
) -> Counter[str]:
    # An old file, or an old row in a longer one, must not undo a correction made since.
    seen, same_file = ledger.answers_seen(source), bool(ledger.answers_seen(digest))
    last_cycle = max(standing.requests, default=0)
    counts: Counter[str] = Counter()
    for key, (sample, label, skipped) in outcomes.items():
        current = standing.labels.get(key)
        if label is None:
            counts["skipped" if skipped else "empty"] += 1
            if skipped and current is None:
                ledger.record_skipped([key])
        elif current is not None and (same_file or label in (current.label, seen.get(key))):
            counts["known"] += 1
        else:
            counts["taken" if current is None else "corrected"] += 1
            cycle = standing.requested.get(key, (sample, last_cycle))[1]
            ledger.record(
                {sample: label}, cycle, source, None if key == sample else {sample: str(key)}
            )
    labels = {key: said.label for key, said in outcomes.items() if said.label is not None}
    if labels and not same_file:
        ledger.note_answers_seen(source, labels)
        ledger.note_answers_seen(digest, {"file": source})
    return counts
