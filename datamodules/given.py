"""From what is passed as `labeled=` to positions in the pool."""

import warnings
from collections.abc import Mapping
from typing import Any

from al_lightning.core.catalog import Catalog
from al_lightning.core.labels import Labels, Placed
from al_lightning.core.pool import Label, Pool
from al_lightning.core.text import brief


def place(given: Any, pool: Pool, catalog: Catalog) -> tuple[dict[int, Label], set[int]]:
    """The labels by position, with None for the dataset's own; and the validation samples."""
    if not isinstance(given, Mapping):
        given = dict.fromkeys(given.tolist() if hasattr(given, "tolist") else given)
    if isinstance(given, Labels):
        placed, gone = given.place(catalog)
        if gone:
            message = f"{len(gone)} labeled samples are not in this pool: {brief(gone)}."
            warnings.warn(message, stacklevel=2)
    else:
        placed = {sample: Placed(label, False, False) for sample, label in given.items()}
    labels: dict[int, Label] = {}
    validation = set()
    for sample, (label, at_random, by_content) in placed.items():
        if isinstance(sample, bool | float):
            raise ValueError(f"labeled= takes positions or ids, not {sample!r}.")
        if (position := pool.position(sample if isinstance(sample, str) else int(sample))) is None:
            raise ValueError(f"labeled= names {sample!r}, which is not among {len(pool)} samples.")
        if by_content and isinstance(label, str):
            names = [label, *given.other_names.get(label, ())]
            label = next((each for each in names if pool.has_class(each)), label)
        labels[position] = None if label is None else pool.encode(label, counted=by_content)
        validation.update([position] * at_random)
    return labels, validation
