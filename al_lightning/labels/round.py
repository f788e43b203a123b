"""A round: pick, put the request on record, take answers. Every interface goes through this."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.core.text import brief
from al_lightning.inputs.tables import Table
from al_lightning.labels import samples, validation
from al_lightning.labels.answers import now
from al_lightning.labels.classes import Classes
from al_lightning.labels.label_column import take_label_column
from al_lightning.labels.ledger import Ledger
from al_lightning.labels.people import People
from al_lightning.labels.requests import Request, add_request, asked_in, next_number
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import chunks
from al_lightning.labels.whereabouts import CHANGING_COLUMN, follow

DEFAULT_VALIDATION = 0.2
_FORESEEN = 3000

Pick = Callable[[int, list[SampleId]], list[SampleId]]
"""Chooses up to so many unlabeled samples, as if the listed ones had labels already."""


class Draft(NamedTuple):
    """What is settled about a request before the model has its say."""

    to_pick: int
    """How many samples are still to be picked."""
    validation: list[SampleId]
    """Those that are drawn at random."""
    hidden: list[SampleId]
    """These and all earlier ones, with their copies. No model or selector may learn from them."""
    unlabeled: list[SampleId]
    """Pending, skipped or disputed. They are not picked again, so they count as covered."""


class Part:
    """Some of a pool's samples, each with what it has in common with its copies."""

    def __init__(self, groups: dict[SampleId, str]) -> None:
        self.groups = groups

    @cached_property
    def copies(self) -> dict[str, list[SampleId]]:
        copies: dict[str, list[SampleId]] = {}
        for sample, group in self.groups.items():
            copies.setdefault(group, []).append(sample)
        return copies

    @cached_property
    def drawing_order(self) -> list[SampleId]:
        """One of each set of copies, by key: a random order that no change to the pool disturbs."""
        return [self.copies[key][0] for key in sorted(self.copies)]


class Round:
    """A ledger and its pool. Making one finds each sample on record, or refuses the pool.

    Args:
        ledger: its caller holds the lock.
        catalog: the pool as it is now.
        say: is told of all that a user should know.
    """

    def __init__(self, ledger: Ledger, catalog: Catalog, say: Callable[[str], None]) -> None:
        self.ledger, self.catalog, self.say = ledger, catalog, say
        self._drawn = 0  # how much of the drawing order is known to be taken
        for line in follow(ledger, catalog).details:
            say(line)

    def narrow(self, part: Part) -> None:
        """Draw only from this random part of the pool."""
        if vars(self).get("_part") is not part:
            self._part, self._drawn = part, 0

    def take_label_column(self) -> None:
        """If the pool is a table, say how it was read, and take the labels that it brings."""
        read = self.catalog.notes if isinstance(self.catalog, Table) else []
        for line in [*read, *take_label_column(self.ledger, self.catalog)]:
            self.say(line)

    def collect(self, people: People) -> None:
        """Take the answers that wait in their folder."""
        for line in people.collect(self.ledger, self.catalog):
            self.say(line)

    def say_unused(self) -> None:
        if gone := [each.name for each in self.samples("missing AND state = 'labeled'")]:
            self.say(
                f"{len(gone)} labeled {'images' if self.catalog.folder else 'samples'} are gone or "
                f"changed; their labels are kept but unused: {brief(gone)}."
                + f" {CHANGING_COLUMN}."
                * isinstance(self.catalog, Table)
            )
        if disputed := [each.name for each in self.samples("state = 'disputed'")]:
            self.say(
                f"{len(disputed)} samples are in dispute, so have no label: {brief(disputed)}."
            )

    def samples(self, condition: str, *parameters: Any) -> list[Sample]:
        with self.ledger.transaction() as db:
            return list(samples.where(db, condition, *parameters))

    def training(self) -> list[Sample]:
        return self.samples("state = 'labeled' AND NOT missing AND NOT validation")

    def pending(self) -> list[Sample]:
        return self.samples(samples.PENDING)

    def awaits(self, request: Request) -> bool:
        """Whether not one answer to it has come, though some could."""
        with self.ledger.transaction() as db:
            asked = asked_in(db, request.number).values()
        return all(each.state == "open" for each in asked) and not all(s.missing for s in asked)

    def hidden(self, drawn: Iterable[SampleId] = (), before: float = math.inf) -> list[SampleId]:
        """The validation samples of the rounds `before` one, these new ones, and all copies."""
        with self.ledger.transaction() as db:
            query = "SELECT name FROM samples WHERE validation AND NOT missing AND round < ?"
            held = [*(name for (name,) in db.execute(query, (before,))), *drawn]
        groups = (self._part.groups[each] for each in held if each in self._part.groups)
        return [sample for group in groups for sample in self._part.copies[group]]

    def draft(self, count: int, share: float | None, barred: Collection[SampleId] = ()) -> Draft:
        """Begin a request for `count` samples.

        Args:
            count: how many, if the pool has so many left.
            share: the part of them to draw at random. None is a fifth, from the time that there
                are four labels for each class; until then, each is worth more for training.
            barred: samples that must never be requested.
        """
        with self.ledger.transaction() as db:
            (before,) = db.execute("SELECT COUNT(*) FROM requested").fetchone()
            if share is None:
                enough = samples.count(db, samples.TAKEN) + count >= 4 * len(
                    Classes.load(db).in_use
                )
                share = DEFAULT_VALIDATION * enough
        # Counted over all requests, so that small ones too add up to the share.
        at_random = int(share * (before + count) + 1e-9) - int(share * before + 1e-9)
        drawn = self._draw(at_random, count, barred) if at_random else []
        unlabeled = self.samples(
            f"state != 'labeled' AND {samples.TAKEN} AND NOT missing AND NOT validation"
        )
        return Draft(count - len(drawn), drawn, self.hidden(drawn), [s.name for s in unlabeled])

    def request(
        self,
        draft: Draft,
        pick: Pick,
        cycle: int | None = None,
        arrange: Callable[[list[Any]], list[Any]] = list,
    ) -> Request | None:
        """Complete the draft and put it on record. None if it is empty, unless it is a cycle's."""
        ids = arrange([*self._picks(draft, pick), *draft.validation])
        seen = self.catalog.sightings(ids)
        with self.ledger.transaction(write=True) as db:
            answered_meanwhile = samples.taken_keys(db, (each.key for each in seen))
            seen = [each for each in seen if each.key not in answered_meanwhile]
            if not seen and cycle is None:
                return None
            ids, at_random = [each.id for each in seen], set(draft.validation)
            number = next_number(db)
            request = Request(ids, [each for each in ids if each in at_random], number, cycle=cycle)
            return add_request(db, request, samples.enrol(db, seen), now(db))

    def foreseen(self, at_least: int = 0) -> list[SampleId]:
        """The present and the likely future validation samples, on which to try each model."""
        return [
            *dict.fromkeys([*self._part.drawing_order[: max(_FORESEEN, at_least)], *self.hidden()])
        ]

    def record_model(self, labels: int, checksum: int, classes: Mapping[SampleId, Any]) -> None:
        """Note the class ids that a model gives the foreseen samples, for the learning curve."""
        keys = self.catalog.keys(self.hidden())
        by_key = {
            keys.get(each) or self._part.groups[each]: label for each, label in classes.items()
        }
        with self.ledger.transaction(write=True) as db:
            validation.record_model(db, labels, checksum, by_key)

    @cached_property
    def _part(self) -> Part:
        return Part(self.catalog.groups(self.catalog.ids))

    def _draw(self, wanted: int, count: int, barred: Collection[SampleId]) -> list[SampleId]:
        """So many of a request of `count`, or as large a part of what the pool has left."""
        free: dict[str, SampleId] = {}
        barred_keys, order = set(self.catalog.keys(barred).values()), self._part.drawing_order
        for chunk in chunks(islice(order, self._drawn, None), max(count, 20)):
            keys = self.catalog.keys(chunk)
            with self.ledger.transaction() as db:
                taken = samples.taken_keys(db, keys.values())
            for sample, key in keys.items():
                if key not in taken and key not in barred_keys:
                    free.setdefault(key, sample)
            self._drawn += 0 if free else len(chunk)
            if len(free) >= count:
                break
        return [*free.values()][: wanted * min(len(free), count) // count]

    def _picks(self, draft: Draft, pick: Pick) -> list[SampleId]:
        """Only the picks are read. Those that prove to be copies are replaced by more picks."""
        picks: dict[str, SampleId] = {}
        drawn = set(self.catalog.keys(draft.validation).values())
        passed: list[SampleId] = []
        reach = 1
        while wanted := (draft.to_pick - len(picks)) * reach:
            keys = self.catalog.keys(offered := pick(wanted, passed))
            with self.ledger.transaction() as db:
                taken = samples.taken_keys(db, keys.values()) | drawn
            for sample, key in keys.items():
                if key not in taken and len(picks) < draft.to_pick:
                    picks.setdefault(key, sample)
            if len(offered) < wanted:
                break
            passed, reach = passed + offered, 2 * reach
        return [*picks.values()]
