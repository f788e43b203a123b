"""Taking the sets out of another datamodule's loaders."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch.utils.data import DataLoader, Subset, default_collate, default_convert

from al_lightning.datamodules.held_out import HeldOut, Several
from al_lightning.datamodules.rows import batch_size_of, drawn_part, root_and_rows


def collate_of(loader: DataLoader[Any]) -> Any:
    return None if loader.collate_fn in (default_collate, default_convert) else loader.collate_fn


def held_out_sets(loaders: Any, method: str) -> Several | None:
    """From whatever `val_dataloader` or `test_dataloader` returned."""
    combined = loaders if hasattr(loaders, "flattened") else None
    given = loaders if combined is None else combined.iterables
    flat = _flattened(given)
    if other := [each for each in flat if not isinstance(each, DataLoader)]:
        raise TypeError(
            f"{method} must return a DataLoader, or a list or dict of them, not a "
            f"{type(other[0]).__name__}."
        )
    sets = [*map(_held_out, flat)]
    keys = [*given] if isinstance(given, Mapping) and len(given) == len(flat) else None
    return Several(sets, keys, combined) if any(sets) else None


def training_set(loader: DataLoader[Any], held_out: list[Any]) -> Any:
    """What the loader draws, less the rows that a sampler has set aside for those datasets."""
    sizes = [len(each) for each in held_out if hasattr(each, "__len__")]
    part = drawn_part(loader, min(sizes, default=math.inf))
    root, rows = root_and_rows(part)
    aside = set[int]()
    for other_root, other_rows in map(root_and_rows, held_out):
        if other_root is root and _are_numbers(other_rows) and len(other_rows or ()) < len(root):
            aside.update(other_rows or ())
    if not aside or not (rows is None or _are_numbers(rows)):
        return part
    rows = [*range(len(root))] if rows is None else rows
    kept = [place for place, row in enumerate(rows) if row not in aside]
    # With nothing left, the datamodule means to evaluate on its training rows.
    return Subset(part, kept) if 0 < len(kept) < len(rows) else part


def share_rows(first: Any, second: Any) -> bool:
    """Whether two Subsets, of datasets that look alike, have a row number in common."""
    (root, rows), (other_root, other_rows) = root_and_rows(first), root_and_rows(second)
    if not (_are_numbers(rows) and _are_numbers(other_rows) and type(root) is type(other_root)):
        return False
    return len(root) == len(other_root) and not set(rows or ()).isdisjoint(other_rows or ())


def datasets_in(*groups: Several | None) -> list[Any]:
    return [each.dataset for group in groups if group for each in group.sets if each]


def with_settings(group: Several | None, **settings: Any) -> Several | None:
    """With these in place of each loader's own."""
    if group is None:
        return None
    return replace(group, sets=[each and replace(each, **settings) for each in group.sets])


def _held_out(loader: DataLoader[Any]) -> HeldOut | None:
    dataset = drawn_part(loader)
    if hasattr(dataset, "__len__") and not len(dataset):
        return None
    return HeldOut(dataset, batch_size_of(loader), collate_of(loader))


def _flattened(loaders: Any) -> list[Any]:
    if isinstance(loaders, Mapping):
        loaders = [*loaders.values()]
    if isinstance(loaders, list | tuple):
        return [each for part in loaders for each in _flattened(part)]
    return [] if loaders is None else [loaders]


def _are_numbers(rows: list[Any] | None) -> bool:
    return bool(rows) and all(hasattr(row, "__index__") for row in rows or ())
