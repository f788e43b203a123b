"""Putting the recipe together."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.core.scan import broken_rows
from al_lightning.core.text import brief
from al_lightning.datamodules import PoolDataModule
from al_lightning.ops.geometry import Geometry
from al_lightning.recipes.spreading import Head, Spreading
from al_lightning.selection import MaxHerding, UncertaintyHerding

DEFAULT_ENCODER = "vit_small_patch14_dinov2.lvd142m"
FIRST = MaxHerding(sigma=0.8, exact=False)
LATER = UncertaintyHerding(sigma=0.6, temperature=2.0, exact=False)
BATCHES: dict[str, Any] = {"batch_size": 32, "unlabeled_batch_size": 256, "eval_batch_size": 4096}

Recipe = tuple[Spreading, PoolDataModule, Acquisition]


def on_features(
    x: Any,
    num_classes: int,
    budgets: Iterable[int],
    *,
    y: Any = None,
    test: tuple[Any, Any] | None = None,
    val: tuple[Any, Any] | None = None,
    labeled: Any = None,
    classes: list[str] | None = None,
    seed: int = 0,
    **options: Any,
) -> Recipe:
    """The default recipe on embeddings. Returns a module, a datamodule and a callback.

    Args:
        x: a row of features for each sample, as a tensor or an array.
        num_classes: how many classes there are.
        budgets: the total number of labels that each cycle trains on.
        y: the samples' classes, for a simulation; otherwise pass `oracle=`.
        test: features and classes, for reported metrics.
        val: the same, for metrics that a stop rule may use.
        labeled: a mapping from row to label, or with `y`, the rows that start labeled.
        classes: their names, if the oracle answers with names.
        seed: fixes the whole run.
        **options: those of `Acquisition`, such as `oracle=` and `ledger=`.
    """
    x = _checked_features(x, "x")
    held_out: dict[str, Any] = {
        name: TensorDataset(
            _checked_features(pair[0], name, x.shape[1]), _checked_classes(pair[1], pair[0])
        )
        for name, pair in {"val": val, "test": test}.items()
        if pair is not None
    }
    rows = TensorDataset(x) if y is None else TensorDataset(x, _checked_classes(y, x))
    data = PoolDataModule(
        rows,
        labeled=labeled,
        classes=classes,
        steps_per_epoch=steps_for(num_classes),
        seed=seed,
        **BATCHES,
        **held_out,
    )
    geometry = Geometry(x, seed)
    module = new_module(new_head(geometry, num_classes, seed), geometry, num_classes)
    return module, data, new_loop(geometry, budgets, seed, options)


def steps_for(num_classes: int) -> int:
    return round(100 * math.sqrt(max(num_classes, 9)))


def new_head(geometry: Geometry, num_classes: int, seed: int) -> Head:
    if num_classes < 2:
        raise ValueError(f"There must be at least 2 classes, not {num_classes}.")
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return Head(geometry.centre.cpu(), geometry.projection.cpu(), num_classes)


def new_module(network: nn.Module, geometry: Geometry, num_classes: int) -> Spreading:
    return Spreading(network, geometry, num_classes, lr=0.01)


def new_loop(
    geometry: Geometry, budgets: Iterable[int], seed: int, options: dict[str, Any]
) -> Acquisition:
    defaults: dict[str, Any] = {
        "selector": LATER,
        "first": FIRST,
        "epochs_per_cycle": 1,
        "features": geometry.for_selection,
    }
    return Acquisition(budgets=budgets, seed=seed, **defaults | options)


def _checked_features(values: Any, name: str, width: int | None = None) -> Tensor:
    rows = torch.as_tensor(values).detach().float().cpu()
    if rows.ndim != 2 or 0 in rows.shape or rows.shape[1] != (width or rows.shape[1]):
        raise ValueError(
            f"{name} must have shape (samples, {width or 'width'}), not {tuple(rows.shape)}."
        )
    if broken := broken_rows(rows):
        raise ValueError(f"{name} has NaN or infinite values in rows {brief(broken)}.")
    return rows


def _checked_classes(values: Any, rows: Any) -> Tensor:
    classes = torch.as_tensor(values).cpu()
    if classes.shape != (len(rows),) or (classes != classes.long()).any():
        raise ValueError(
            f"Expected a class number for each of {len(rows)} rows, not {tuple(classes.shape)} "
            "values."
        )
    return classes.long()
