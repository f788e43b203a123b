"""A pool as the default model takes it: a row of features for each distinct sample.

Of a large pool that is a random part, which grows with each request.
"""

import hashlib
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.inputs.encoders import ArrayEncoder, Encoder
from al_lightning.inputs.encoders.base import Step
from al_lightning.labels.round import Part, Round

MOST_ROWS = 100_000


class Rows(NamedTuple):
    features: Tensor
    digest: str
    """Of the features."""
    ids: list[SampleId]
    """The first of the copies that each row stands for."""
    of: dict[SampleId, int]
    """Each sample's row."""
    part: Part

    def numbers(self, ids: Iterable[SampleId]) -> Tensor:
        return torch.tensor([self.of[each] for each in ids if each in self.of], dtype=torch.int64)


class _Embedded(NamedTuple):
    catalog: Catalog
    rows: Rows
    is_whole: bool


class EmbeddedPool:
    """The part holds the samples on record, and all others up to some point in a random order.

    Args:
        catalog: gives the pool as it is now.
        encoder: for its kind of sample.
        seconds: how long one call may spend on embedding samples that are not on record.
    """

    def __init__(self, catalog: Callable[[], Catalog], encoder: Encoder, seconds: float) -> None:
        self.catalog, self.encoder, self.seconds = catalog, encoder, seconds
        self._last: _Embedded | None = None

    def rows(self, round_: Round, wanted: int | None = None, seconds: float | None = None) -> Rows:
        """The part, to which the round then keeps.

        Args:
            round_: has the pool, and what is on record.
            wanted: makes the part grow, at least until it has so many samples to pick from.
            seconds: in place of the usual time.
        """
        recorded, last = [each.name for each in round_.samples("NOT missing")], self._last
        if not (
            last is not None
            and last.catalog is round_.catalog
            and (
                last.is_whole or (wanted is None and all(each in last.rows.of for each in recorded))
            )
        ):
            last = self._last = None  # its memory is needed
            last = self._last = self._embed(round_, recorded, wanted, seconds or self.seconds)
        round_.narrow(last.rows.part)
        return last.rows

    def steps(self, catalog: Catalog, ids: Sequence[SampleId]) -> Iterator[Step]:
        """The encoder's, with a progress bar if they take a while."""
        with tqdm(None, "Embedding", len(ids), leave=False, disable=None, delay=1) as bar:
            for step in self.encoder.steps(catalog, ids):
                bar.update(step.tried)
                yield step

    def _embed(
        self, round_: Round, recorded: list[SampleId], wanted: int | None, seconds: float
    ) -> _Embedded:
        catalog, ledger = round_.catalog, round_.ledger
        self.encoder.fit(catalog)
        steps: list[Step] = []
        groups: dict[SampleId, str] = {}
        if isinstance(self.encoder, ArrayEncoder):  # it has nothing to wait for
            steps, groups = [*self.steps(catalog, catalog.ids)], catalog.groups(catalog.ids)
            return _Embedded(catalog, _rows(catalog, steps, groups), True)

        for step in self.steps(catalog, recorded):
            steps.append(step)
            groups |= catalog.groups(step.ids)
        order = sorted((each for each in catalog.ids if each not in groups), key=_lot)
        reach = ledger.settings().get("embedded") if wanted is None else None
        end = len(order) if reach is None else bisect_right(order, reach, key=_lot)
        distinct, done, deadline = set(groups.values()), 0, time.monotonic() + seconds
        needed = len(distinct) + (wanted or 0)
        # By lot and not by count, so that a full part stays the same from round to round.
        enough = bisect_right(order, MOST_ROWS / max(len(catalog.ids), 1), key=_lot)
        runs = (order[: min(enough, end)], order[enough:end])
        for step in chain.from_iterable(self.steps(catalog, run) for run in runs):
            steps.append(step)
            groups |= (more := catalog.groups(step.ids))
            distinct.update(more.values())
            done += step.tried
            late = step.worked and time.monotonic() > deadline
            if len(distinct) >= max(needed, 1) and (late or done >= enough):
                break
        for notice in catalog.notices():
            round_.say(notice)
        if not groups:
            raise ValueError(f"There are no readable images in {catalog.folder}.")
        if len(groups) > MOST_ROWS / 2:
            self.encoder.unload()  # the geometry needs the memory
        rows, is_whole = _rows(catalog, steps, groups), done == len(order)
        ledger.update_settings(encoding=self.encoder.choices)
        if is_whole or done:
            ledger.update_settings(embedded=1 if is_whole else _lot(order[done - 1]))
        if copies := len(groups) - len(rows.ids):
            what = "files" if catalog.folder else "rows"
            round_.say(f"Exact copies share their labels: {copies:,} of the {what}.")
        if not is_whole:
            round_.say(self._of_the_part(len(groups), len(catalog.ids), done >= enough))
        return _Embedded(catalog, rows, is_whole)

    def _of_the_part(self, size: int, pool: int, is_full: bool) -> str:
        start = f"Working on a random {size:,} of the {pool:,} samples"
        if is_full:
            return f"{start}, which is enough to pick from and to train on. `predict` covers all."
        return (
            f"{start}. Each new request embeds more of them for {self.seconds:g} seconds, which "
            "embed_for= or --embed-for changes, and `predict` embeds the rest."
        )


def _lot(sample: SampleId) -> float:
    """A number from 0 to 1 that orders samples at random, and needs none of them to be read."""
    digest = hashlib.blake2b(str(sample).encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def _rows(catalog: Catalog, steps: list[Step], groups: dict[SampleId, str]) -> Rows:
    """In the pool's order, whatever the order of the steps. It empties their list."""
    groups = {each: groups[each] for each in catalog.ids if each in groups}
    firsts: dict[str, SampleId] = {}
    for sample, group in groups.items():
        firsts.setdefault(group, sample)
    numbers = {group: row for row, group in enumerate(firsts)}
    of = {sample: numbers[group] for sample, group in groups.items()}
    features = torch.empty(len(firsts), max(step.features.shape[1] for step in steps))
    while steps:
        step = steps.pop()
        kept = [n for n, each in enumerate(step.ids) if firsts.get(groups.get(each, "")) == each]
        if kept:
            features[[of[step.ids[n]] for n in kept]] = step.features[kept]
    digest = hashlib.sha256(features.numpy().data).hexdigest()
    return Rows(features, digest, [*firsts.values()], of, Part(groups))
