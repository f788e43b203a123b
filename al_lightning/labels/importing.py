"""Taking a file of answers into a ledger: all of it or none, and only once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from al_lightning.core.files import content_digest, find_images
from al_lightning.core.text import Names, brief, loosen
from al_lightning.labels.answers import Answer, read_answers
from al_lightning.labels.ledger import Ledger
from al_lightning.labels.matching import PathMatcher, PositionMatcher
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
        by_sample = _checked(answers, _matcher(standing, images), classes, path)
        counts = _record(ledger, standing, by_sample, images, source, digest)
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


def _matcher(standing: Standing, images: Path | None) -> Callable[[str], Key]:
    on_record = [sample for sample, _ in standing.requested.values()]
    on_record += [entry.sample for entry in standing.labels.values()]
    if images is None:
        return PositionMatcher(standing.settings["pool"]["size"])
    present = find_images(images) if images.is_dir() else []
    return PathMatcher({*map(str, on_record), *present}, images.name)


def _checked(
    answers: list[Answer], match: Callable[[str], Key], classes: list[str], path: Path
) -> dict[Key, tuple[str, str | None]]:
    """Each sample's (outcome, class)."""
    names, problems = Names(classes), []
    given: dict[Key, list[tuple[Answer, str | None]]] = defaultdict(list)
    for answer in answers:
        if answer.outcome == "untouched":
            continue
        try:
            given[match(answer.sample)].append((answer, _class_of(answer, classes, names)))
        except ValueError as error:
            problems.append(f"{answer.place}: {error}")
    outcomes: dict[Key, tuple[str, str | None]] = {}
    for sample, each in given.items():
        labels = {label for _, label in each if label is not None}
        if len(labels) > 1:
            said = ", ".join(f"{a.place} says {label!r}" for a, label in each if label is not None)
            problems.append(f"the answers for {sample!r} disagree: {said}")
        skipped = any(answer.outcome == "skipped" for answer, _ in each)
        outcomes[sample] = (
            ("labeled", labels.pop()) if labels else ("skipped" if skipped else "empty", None)
        )
    if problems:
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] * (len(problems) > _PROBLEMS_SHOWN)
        raise ValueError(
            "\n  ".join([f"Nothing was imported from {path}:", *problems[:_PROBLEMS_SHOWN], *more])
        )
    return outcomes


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
    ledger: Ledger,
    standing: Standing,
    outcomes: dict[Key, tuple[str, str | None]],
    images: Path | None,
    source: str,
    digest: str,
) -> Counter[str]:
    # An answer is about the image that was shown, even if the file has changed since.
    keys = {entry.sample: key for key, entry in standing.labels.items()}
    keys |= {sample: key for key, (sample, _) in standing.requested.items()}
    keys |= {name: key for key, name in standing.settings.get("moved", {}).items() if name}
    by_content = bool(standing.settings.get("by_content"))
    # An old file, or an old row in a longer one, must not undo a correction made since.
    seen, same_file = ledger.answers_seen(source), bool(ledger.answers_seen(digest))
    counts: Counter[str] = Counter()
    now: dict[Key, tuple[Key, str]] = {}
    for sample, (outcome, label) in outcomes.items():
        key = keys.get(sample, sample)
        if sample not in keys and by_content and images is not None:
            key = content_digest(images / str(sample))
        if label is None:
            counts[outcome] += 1
            if outcome == "skipped" and key not in standing.labels and key not in standing.skipped:
                ledger.record_skipped([key])
            continue
        if now.setdefault(key, (sample, label))[1] != label:
            raise ValueError(
                f"Nothing was imported: {sample!r} and {now[key][0]!r} are the same image, with "
                "different labels."
            )
        current = standing.labels.get(key)
        repeated = now[key][0] != sample or same_file or seen.get(key) == label
        if repeated or (current is not None and current.label == label):
            counts["known"] += 1
            continue
        counts["taken" if current is None else "corrected"] += 1
        cycle = (
            standing.requested[key][1]
            if key in standing.requested
            else max(standing.requests, default=0)
        )
        ledger.record({sample: label}, cycle, source, {sample: str(key)} if by_content else None)
    if now and not same_file:
        ledger.note_answers_seen(source, {key: label for key, (_, label) in now.items()})
        ledger.note_answers_seen(digest, {"file": source})
    return counts
