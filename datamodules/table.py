"""A pool of texts, or of a table's rows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import TensorDataset

from al_lightning.core.catalog import Preview
from al_lightning.core.keywords import Unpack
from al_lightning.core.pool import Pool
from al_lightning.core.text import brief
from al_lightning.datamodules.options import OptionsWithoutSplits
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.encoders import TableEncoder
from al_lightning.inputs.tables import Choices, Table, open_like, open_table


class TableDataModule(PoolDataModule):
    """Ids are those of the id column, or else positions. A label column gives starting labels.

    Inputs are rows of `width` frozen features. With a `collate_fn` or transforms of your own, they
    are the texts themselves, or for several columns, dicts of strings.

    Args:
        table: a file, a DataFrame, a Hugging Face Dataset, or a list of texts or of dicts.
        val: more rows with the same columns, each with a label.
        test: more of them.
        extra: rows to learn from, which are never offered for labeling.
        id_column: the column that names each row, or "" if there is none.
        label_column: the column with the labels so far, or "" if there is none.
        columns: those to learn from; by default, all that have no other role.
        ignore: those not to learn from.
        encoding: of a text file, if it is not to be detected.
        encoder: the name of a sentence model, for the texts.
        cache: a folder for the texts' vectors; None keeps nothing.
        **options: those of `PoolDataModule`. `labeled=` takes the place of the label column.

    Attributes:
        table: what was read. Its `notes` say which role each column has.
    """

    def __init__(
        self,
        table: Any,
        *,
        val: Any = None,
        test: Any = None,
        extra: Any = None,
        id_column: str | None = None,
        label_column: str | None = None,
        columns: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        encoding: str | None = None,
        encoder: str | None = None,
        cache: str | os.PathLike[str] | None = "al_cache",
        **options: Unpack[OptionsWithoutSplits],
    ) -> None:
        if not isinstance(table, Table):
            choices = Choices(id_column, label_column, columns, ignore, encoding)
            table = open_table(table, options.get("classes") or (), choices)
        self.table: Table = table
        if options.get("classes") is None and table.classes:
            options["classes"] = table.classes
        if options.get("labeled") is None:
            options["labeled"] = {each: table.labels[each] for each in table.keys(table.labels)}
        self._as_written = bool(options.get("collate_fn") or options.get("eval_transform"))
        self._encoder = TableEncoder(encoder, cache=None if cache is None else Path(cache))
        super().__init__(None, **options)
        self._others = {"val": val, "test": test, "extra": extra}

    @property
    def width(self) -> int:
        """How many features a row has."""
        return len(self.datasets.splits.train[0][0])

    def features(self, samples: Any = None) -> Tensor:
        """The frozen features of the pool, as for `Acquisition(features=)`, or of other rows."""
        self._encoder.fit(self.table)
        return self._encoder(self.table if samples is None else samples)

    def load(self) -> Splits:
        given = {split: each for split, each in self._others.items() if each is not None}
        sets = {split: self._other_set(split, each) for split, each in given.items()}
        names: Any = None if isinstance(self.table.ids, range) else self.table.ids
        return replace(self.given, train=self.dataset_of(self.table), names=names, **sets)

    def dataset_of(self, table: Table, targets: list[Any] | None = None) -> Any:
        """Any rows with the pool's columns, prepared as the pool's are."""
        if not self._as_written:
            return TensorDataset(
                self.features(table), *([torch.tensor(targets)] if targets else [])
            )
        inputs: list[Any] = [*map(table.preview, table.ids)]
        if len(table.kinds) == 1:
            (inputs,) = table.cells.values()
        return [*zip(inputs, targets, strict=True)] if targets else [(each,) for each in inputs]

    def new_pool(self, splits: Splits) -> Pool:
        pool, filled = super().new_pool(splits), self.table.keys(self.table.ids)
        pool.reserve(pool.positions(each for each in self.table.ids if each not in filled))
        return pool

    @cached_property
    def catalog(self) -> Table:
        return self.table

    def preview(self, position: int) -> Preview:
        return self.table.preview(self.table.ids[position])

    def _other_set(self, split: str, source: Any) -> Any:
        if split == "extra":
            return self.dataset_of(open_like(source, self.table.layout))
        classes = self.given.classes or ()
        table = open_like(source, self.table.layout, classes)
        if unlabeled := [each for each in table.ids if each not in table.labels]:
            raise ValueError(f"Each row of {split}= needs a label. {brief(unlabeled)} have none.")
        reader = Pool(0, classes=classes)
        return self.dataset_of(table, [reader.encode(table.labels[each]) for each in table.ids])
