"""From what is passed as `labeled=` to positions in the pool."""

import warnings
from collections.abc import Mapping
from typing import Any

from al_lightning.core.catalog import Catalog, Labels, SampleId
from al_lightning.core.pool import Label, Pool
from al_lightning.core.text import brief


def place(given: Any, pool: Pool, catalog: Catalog) -> tuple[dict[int, Label], set[int]]:
    """The labels by position, with None for the dataset's own; and the validation samples."""
    if not isinstance(given, Mapping):
        given = dict.fromkeys(given.tolist() if hasattr(given, "tolist") else given)
    known = given if isinstance(given, Labels) else Labels()
    places = _by_content(known, catalog)
    labels: dict[int, Label] = {}
    validation = set()
    for sample, label in given.items():
        if isinstance(sample, bool | float):
            raise ValueError(f"labeled= takes positions or ids, not {sample!r}.")
        if (now := places.get(sample, sample)) is None:
            continue
        if (position := pool.position(now if isinstance(now, str) else int(now))) is None:
            raise ValueError(f"labeled= names {sample!r}, which is not among {len(pool)} samples.")
        labels[position] = None if label is None else pool.encode(label, counted=sample in places)
        validation.update([position] * (sample in known.validation))
    return labels, validation


def _by_content(labels: Labels, catalog: Catalog) -> dict[SampleId, SampleId | None]:
    wanted = [labels.sightings[sample] for sample in labels if sample in labels.sightings]
    places = dict(zip((each.id for each in wanted), catalog.find(wanted), strict=True))
    gone = [sample for sample, now in places.items() if now is None]
    if gone and len(gone) == len(places):
        raise ValueError(
            f"None of the samples of {labels.ledger} is in this pool. If the same ids hold the "
            "same samples, only prepared in another way, pass labeled=dict(labels) to go by id."
        )
    if gone:
        warnings.warn(
            f"{len(gone)} labeled samples are not in this pool: {brief(gone)}.", stacklevel=2
        )
    return places
