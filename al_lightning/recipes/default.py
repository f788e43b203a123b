"""Putting the recipe together."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.core.keywords import Unpack
from al_lightning.datamodules import PoolDataModule
from al_lightning.inputs.array import Array
from al_lightning.inputs.encoders import ArrayEncoder
from al_lightning.recipes.arrays import ArrayClassifier, SparsePool
from al_lightning.recipes.fitting import Known, fit_head
from al_lightning.recipes.geometry import ANCHORS, Geometry
from al_lightning.recipes.hints import Hint
from al_lightning.recipes.options import LoopOptions
from al_lightning.recipes.picking import FIRST, later
from al_lightning.recipes.source import source_classes, source_pair
from al_lightning.recipes.spreading import Spreading

BATCHES: dict[str, Any] = {"steps_per_epoch": 1, "eval_batch_size": 4096}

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
    source: tuple[Any, Any] | None = None,
    seed: int = 0,
    **options: Unpack[LoopOptions],
) -> Recipe:
    """The default recipe on features. Returns a module, a datamodule and a callback.

    Args:
        x: a row of features for each sample, as a tensor, an array or a sparse matrix. Columns
            in their own units are scaled.
        num_classes: how many classes there are.
        budgets: the total number of labels that each cycle trains on.
        y: the samples' classes, for a simulation; otherwise pass `oracle=`.
        test: features and classes, for reported metrics.
        val: the same, for metrics that a stop rule may use.
        labeled: a mapping from row to label, or with `y`, the rows that start labeled.
        classes: their names, if the oracle answers with names.
        source: features and classes from another domain, as a start.
        seed: fixes the whole run.
        **options: those of `Acquisition`, such as `oracle=` and `ledger=`.
    """
    array, encoder = Array(x, name="x"), ArrayEncoder()
    encoder.fit(array)
    features = encoder(array.values)

    def dataset(rows: Array, targets: Any) -> TensorDataset:
        if array.is_sparse and encoder.axes is not None:
            inputs = features if rows is array else encoder(rows.values)
        else:
            inputs = torch.from_numpy(rows.values.toarray() if rows.is_sparse else rows.values)
        return TensorDataset(
            inputs, *[] if targets is None else [_checked_classes(targets, inputs)]
        )

    held_out: dict[str, Any] = {
        name: dataset(Array(pair[0], encoder.width, name), pair[1])
        for name, pair in {"val": val, "test": test}.items()
        if pair is not None
    }
    data = (partial(SparsePool, array) if array.is_sparse else PoolDataModule)(
        dataset(array, y),
        labeled=labeled,
        classes=classes,
        seed=seed,
        **BATCHES,
        **held_out,
    )
    geometry, hints = Geometry.of(features, seed, encoder.gives_measurements), []
    if source is not None:
        rows, labels = source_pair(source)
        others = encoder(Array(rows, encoder.width, "source").values)
        known = source_classes(labels, range(len(others)), classes or num_classes)
        hints = [Hint.of_source(geometry.space, others, known, num_classes)]
    head = fit_head(geometry, Known.nothing(num_classes), hints).head
    module = Spreading(ArrayClassifier(encoder, head), geometry, num_classes, hints)
    return module, data, new_loop(geometry, hints, budgets, seed, options)


def new_loop(
    geometry: Geometry, hints: list[Hint], budgets: Iterable[int], seed: int, options: LoopOptions
) -> Acquisition:
    size, budgets = len(geometry.features), [*budgets]
    defaults: LoopOptions = {
        "selector": later(bool(hints)),
        "first": FIRST,
        "epochs_per_cycle": 1,
    }
    if "features" not in options:
        defaults["features"] = geometry.for_selection(torch.arange(size))
    if "selector" not in options and size > (enough := 2 * max([ANCHORS, *budgets])):
        defaults["candidates"] = enough
    return Acquisition(budgets=budgets, seed=seed, **defaults | options)


def _checked_classes(values: Any, rows: Any) -> Tensor:
    classes = torch.as_tensor(values).cpu()
    if classes.shape != (len(rows),) or (classes != classes.long()).any():
        raise ValueError(
            f"Expected a class number for each of {len(rows)} rows, not {tuple(classes.shape)} "
            "values."
        )
    return classes.long()
