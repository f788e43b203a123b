"""A user's trained module in a project. It is scored as `Acquisition` would, and never trained."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from al_lightning.callbacks.features import Features, frozen_features
from al_lightning.callbacks.predictor import Predict, Predictor
from al_lightning.callbacks.scoring import Scorer
from al_lightning.callbacks.trial import try_module
from al_lightning.core.catalog import Catalog, Preview, SampleId
from al_lightning.core.labels import Labels
from al_lightning.core.pool import Pool
from al_lightning.core.selector import Selector
from al_lightning.core.task import Multiclass
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule, TableDataModule
from al_lightning.datamodules.splits import Splits
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.tables import open_like
from al_lightning.labels.round import Draft, Pick, Round
from al_lightning.learner.model import Guess, Predictions
from al_lightning.ops.guesses import best_classes
from al_lightning.selection import Margin


class OwnModel:
    """Its arguments are those of `Learner`, with `cache` for what a folder's files hold."""

    def __init__(
        self,
        samples: Any,
        classes: list[str],
        module: nn.Module,
        selector: Selector | None,
        size: int | None,
        cache: Path,
        features: Features | None,
        predict: Predict | None,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"model must be a trained nn.Module, not {type(module).__name__}.")
        self.selector = selector or Margin()
        if "previous_logits" in self.selector.needs:
            raise ValueError(
                f"{type(self.selector).__name__} needs two snapshots of a model. Use it with "
                "Acquisition, or pass both sets of logits to al_lightning.select."
            )
        self.samples, self.module, self.size, self.cache = samples, module, size, cache
        self.features, self.predict = features, predict
        data = self._datamodule(samples, classes)
        if data.pool.labels and not (isinstance(data, TableDataModule) and data.table.labels):
            raise ValueError("Pass the datamodule without labeled=, and its labels to teach.")
        self.class_names: list[str] = classes or data.pool.classes or []
        """In the order of the logits."""
        self.data = data.with_labels(Labels(), self.class_names or None)
        with self._scorer(self.data, features) as scorer:
            self._found = try_module(scorer, [self.selector], None, paid=True)
            self.class_count = self._found.class_count
            self._task = scorer.task
            self._outputs = scorer.outputs(torch.arange(1), ["logits"]).get("logits")
        self._files = self._listing()

    def catalog(self) -> Catalog:
        if (files := self._listing()) != self._files:
            self.data, self._files = self._datamodule(self.samples, self.class_names), files
        return self.data.catalog

    def prepare(self, round_: Round, count: int) -> None:
        """It scores the pool when it picks."""

    def _listing(self) -> dict[SampleId, str] | None:
        if not isinstance(self.samples, str | os.PathLike):
            return None
        return (folder := Folder(Path(self.samples), self.cache)).marks(folder.ids)

    def picker(self, round_: Round, draft: Draft, seed: int) -> Pick:
        pool = self.data.pool
        pool.remove([*pool.labels])
        numbers = {each: n for n, each in enumerate(self._class_ids(round_))}
        training = round_.training()
        positions = pool.positions(each.name for each in training).tolist()
        labels = (
            numbers.get(s.label, s.label) if isinstance(s.label, int) else None for s in training
        )
        pool.add(dict(zip(positions, labels, strict=True)), cycle=0)
        covered, hidden = pool.positions(draft.unlabeled), pool.positions(draft.hidden)
        with self._scorer(self.data, self.features) as scorer:
            scored = scorer.scan(self.selector, draft.to_pick, seed, covered, hidden)
        return lambda count, passed: pool.ids(scored.pick(count, pool.positions(passed)))

    def classify(self, round_: Round, ids: Sequence[SampleId]) -> list[Guess]:
        positions, order = self.data.pool.positions(ids).unique(return_inverse=True)
        guesses = self._guesses(round_, self.data, positions)
        return [guesses[row] for row in order.tolist()]

    def classify_all(self, round_: Round, samples: Any) -> Predictions:
        data = self.data if samples is None else self._with_new(samples)
        positions = torch.arange(len(data.pool))
        guesses = self._guesses(round_, data, positions)
        return Predictions(None, [*zip(data.pool.ids(positions), guesses, strict=True)])

    def preview(self, catalog: Catalog, sample: SampleId) -> Preview:
        return self.data.preview(int(self.data.pool.positions([sample])))

    def checked(self, label: Any) -> Any:
        encoded = Pool(0).encode(label, self.class_count)
        if self.class_count and not isinstance(encoded, int):
            raise ValueError("the model takes one class for each sample")
        if isinstance(self._task, Multiclass) or (isinstance(encoded, int) and self.class_names):
            return encoded
        values = torch.as_tensor(encoded).float()  # so that 3 and 3.0 are one answer
        if self._outputs is not None and values.numel() != self._outputs.numel():
            raise ValueError(
                f"it has {values.numel()} values, and the model {self._outputs.numel()}"
            )
        return values

    def write_report(self, round_: Round, path: Path) -> bool:
        raise ValueError("The report is of the default model. In a fit, add the Report callback.")

    def datamodule(self, labels: Labels, options: dict[str, Any]) -> Any:
        classes = options.pop("classes")
        if isinstance(self.samples, PoolDataModule) and options:
            raise ValueError(f"Give {', '.join(options)} to the datamodule that Learner got.")
        return self._datamodule(self.samples, classes, options).with_labels(labels, classes)

    def _with_new(self, samples: Any) -> PoolDataModule:
        """They are prepared just as the pool's samples are."""
        if isinstance(samples, PoolDataModule):
            return samples
        if isinstance(self.data, TableDataModule):
            table = open_like(samples, self.data.table.layout)
            return self.data.with_samples(self.data.dataset_of(table), table.ids)
        paths = [samples] if isinstance(samples, str | os.PathLike) else samples
        of_files = isinstance(paths, list) and all(isinstance(p, str | os.PathLike) for p in paths)
        if not (isinstance(self.data, ImageFolderDataModule) and of_files):
            return self.data.with_samples(self._as_dataset(samples))
        if len(paths) == 1 and (root := Path(paths[0])).is_dir():
            return self.data.with_samples(*self.data.images_in(root, self.data.listed(root), None))
        return self.data.with_samples(self.data.files([*map(Path, paths)]))

    def _as_dataset(self, samples: Any) -> Any:
        if not isinstance(samples, np.ndarray | Tensor):
            return samples
        rows = samples.detach() if isinstance(samples, Tensor) else torch.tensor(samples)
        own_type = next(self.module.parameters(), rows).dtype
        return TensorDataset(rows.to(own_type) if rows.is_floating_point() else rows)

    def _class_ids(self, round_: Round) -> list[int]:
        classes = round_.ledger.class_table()
        return [classes.current(each) for each in classes.adopt(self.class_names)]

    def _guesses(self, round_: Round, data: PoolDataModule, positions: Tensor) -> list[Guess]:
        if not len(positions):
            return []
        self._found.require_logits()
        with self._scorer(data) as scorer:
            logits = scorer.outputs(positions, ["logits"])["logits"]
        if not isinstance(scorer.task, Multiclass) or logits.ndim != 2:
            raise ValueError("predict gives one class for each sample, which this task has not.")
        classes = round_.ledger.class_table()
        names: list[Any] = [*map(classes.offered, self._class_ids(round_))]
        return best_classes(logits, names[: logits.shape[1]] or range(logits.shape[1]))

    @contextmanager
    def _scorer(self, data: PoolDataModule, features: Features | None = None) -> Iterator[Scorer]:
        """The module stays on its device, and its transfer hooks run as they would in a fit."""
        device = next(self.module.parameters(), torch.empty(0)).device
        layer = self.features if isinstance(self.features, str) else None
        data.scored_by = self.module if hasattr(self.module, "on_after_batch_transfer") else None
        try:
            frozen = frozen_features(features, data, device, None, self.selector)
            yield Scorer(data, Predictor(self.module, self.predict, layer), device, features=frozen)
        finally:
            data.scored_by = None

    def _datamodule(
        self, samples: Any, classes: list[str] | None, options: dict[str, Any] | None = None
    ) -> PoolDataModule:
        """With no `options` at all it is only for scoring, so it takes a dataset that augments."""
        if isinstance(samples, PoolDataModule):
            return samples
        if isinstance(samples, str | os.PathLike):
            defaults: dict[str, Any] = {"image_size": self.size or 224, "cache": self.cache}
            return ImageFolderDataModule(
                samples, classes=classes or None, **defaults | (options or {})
            )
        samples = self._as_dataset(samples)
        if options is not None:
            return PoolDataModule(samples, **options)
        data = PoolDataModule(None, eval_batch_size=256 if type(samples) is TensorDataset else 64)
        data.given = Splits(samples, scored_as_read=True)
        return data
