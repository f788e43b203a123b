"""The default model in a project: trained on the labels so far, and kept until they change."""

import hashlib
import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from al_lightning.core import saved
from al_lightning.core.catalog import Catalog, Preview, SampleId
from al_lightning.core.labels import Labels
from al_lightning.core.pool import Pool
from al_lightning.core.selector import Selector, shuffled
from al_lightning.inputs.array import Array
from al_lightning.inputs.embedding import best_device, digest_of
from al_lightning.labels.database import CACHE
from al_lightning.labels.requests import asked_in, latest_request
from al_lightning.labels.round import Draft, Pick, Round
from al_lightning.learner.embedded import EmbeddedPool, Rows
from al_lightning.learner.model import Guess, Predictions
from al_lightning.learner.names import Names
from al_lightning.learner.source import Source
from al_lightning.ops.guesses import best_classes
from al_lightning.project.classifier import Classifier, saved_origin
from al_lightning.recipes.fitting import Fit, Known, fit_head
from al_lightning.recipes.geometry import Geometry, Outline
from al_lightning.recipes.picking import FIRST, candidates, later
from al_lightning.selection.standalone import select


class _Trained(NamedTuple):
    classifier: Classifier
    fit: Fit
    geometry: Geometry
    has_hints: bool

    def logits(self, rows: Tensor) -> Tensor:
        return self.fit.head.of_pool(self.geometry, rows).cpu()

    def classify(self, rows: Tensor) -> list[Guess]:
        return best_classes(self.logits(rows), self.classifier.classes)


class DefaultModel:
    def __init__(
        self, pool: EmbeddedPool, folder: Path, selector: Selector | None, seed: int
    ) -> None:
        self.pool, self.folder, self.selector, self.seed = pool, folder, selector, seed
        self.names, self.source = Names(pool.encoder, folder), Source(pool, folder)
        self._geometry: tuple[str, Geometry] | None = None
        self._last: _Trained | None = None

    def catalog(self) -> Catalog:
        return self.pool.catalog()

    def preview(self, catalog: Catalog, sample: SampleId) -> Preview:
        return catalog.preview(sample)

    def prepare(self, round_: Round, count: int) -> None:
        self.pool.rows(round_, wanted=count)

    def picker(self, round_: Round, draft: Draft, seed: int) -> Pick:
        rows = self.pool.rows(round_)
        trained = self._trained(round_, rows, draft.hidden, waits=bool(round_.training()))
        geometry, hidden = self._geometry_of(rows), rows.numbers(draft.hidden)
        covered = [*(each.name for each in round_.training()), *draft.unlabeled]
        selector = self.selector or later(bool(trained and trained.has_hints))
        if not trained and "logits" in selector.needs:
            selector = FIRST

        def pick(count: int, passed: list[SampleId]) -> list[SampleId]:
            barred = rows.numbers([*covered, *passed]).to(geometry.device)
            # A selector of the user's own sees the whole pool.
            reach = len(rows.ids) if self.selector else count
            among = candidates(geometry, trained and trained.fit, barred, hidden, reach, seed)
            taken = torch.isin(among.rows, barred).nonzero().flatten()
            if not (count := min(count, len(among.rows) - len(taken))):
                return []
            outputs: dict[str, Any] = {"features": among.features, "logits": among.logits}
            picks = select(selector, count, labeled=taken, seed=seed, **outputs)
            return [rows.ids[row] for row in among.rows.cpu()[picks].tolist()]

        return pick

    def classify(self, round_: Round, ids: Sequence[SampleId]) -> list[Guess] | None:
        if not (found := self._from_labels(round_)):
            return None
        rows, trained = found
        return trained.classify(rows.numbers(ids))

    def classify_all(self, round_: Round, samples: Any) -> Predictions | None:
        if not round_.training():
            if not self._trained(round_, self.pool.rows(round_), round_.hidden()):
                return None
            round_.say("There are no labels yet, so predictions rest on class names or the source.")
        whole = samples is None
        rows = self.pool.rows(round_, 0, math.inf) if whole else self.pool.rows(round_)
        if not (trained := self._trained(round_, rows, round_.hidden())):
            return None
        catalog = round_.catalog if whole else self.pool.encoder.open(samples)
        classifier = trained.classifier
        by_row = trained.classify(torch.arange(len(rows.ids))) if whole else []
        guesses: dict[SampleId, Guess] = {s: by_row[row] for s, row in rows.of.items() if whole}
        rest = [each for each in catalog.ids if each not in guesses]
        guesses.update(classifier.guesses(catalog, self.pool.steps(catalog, rest)))
        for notice in catalog.notices():
            round_.say(notice)
        if catalog.folder and not guesses:
            raise ValueError(f"There are no readable images in {catalog.folder}.")
        return Predictions(catalog, [(s, guesses[s]) for s in catalog.ids if s in guesses])

    def checked(self, label: Any) -> int:
        number = Pool(0).encode(label, class_count=sys.maxsize)
        if not isinstance(number, int):
            raise ValueError("the default model takes one class for each sample")
        return number

    def datamodule(self, labels: Labels, options: dict[str, Any]) -> Any:
        from al_lightning import datamodules  # it loads Lightning

        if isinstance(catalog := self.catalog(), Array):
            return datamodules.PoolDataModule(catalog.as_dataset(), labeled=labels, **options)
        options = {"cache": self.folder / CACHE, "labeled": labels, **options}
        if catalog.folder:
            return datamodules.ImageFolderDataModule(catalog.folder, **options)
        options.setdefault("encoder", self.pool.encoder.settings["name"])
        return datamodules.TableDataModule(catalog, **options)

    def write_report(self, round_: Round, path: Path) -> bool:
        if not (found := self._from_labels(round_)):
            return False
        rows, trained = found
        from al_lightning.report.page import MAPPED, Snapshot, write_report  # slow to import

        with round_.ledger.transaction() as db:
            latest = latest_request(db)
            asked = asked_in(db, latest.number).values() if latest else ()
        picked = rows.numbers(s.name for s in asked if not s.validation and not s.missing)
        labels, names = _labels(round_, rows), {rows.of[s.name]: s.name for s in round_.training()}
        some = shuffled(torch.arange(len(rows.ids)), torch.Generator().manual_seed(0))[:MAPPED]
        mapped = torch.cat([some, torch.tensor([*labels]), picked]).unique()
        ids = [names.get(row, rows.ids[row]) for row in mapped.tolist()]
        snapshot = Snapshot(
            ids=ids,
            features=trained.geometry.for_selection(mapped).cpu(),
            predicted=trained.logits(mapped).argmax(1),
            labels=torch.tensor([labels.get(row, -1) for row in mapped.tolist()]),
            classes=trained.classifier.classes,
            picked=torch.searchsorted(mapped, picked).tolist(),
            preview=lambda row: round_.catalog.preview(ids[row]),
        )
        write_report(path, round_.ledger, round_.catalog, snapshot)
        return True

    def _made_from(self, rows: Rows, *more: object) -> str:
        return digest_of(_code_digest(), self.pool.encoder.weights, rows.digest, self.seed, *more)

    def _geometry_of(self, rows: Rows) -> Geometry:
        """Kept from round to round while the pool is the same, as it takes longest to make."""
        path, origin = self.folder / CACHE / "geometry.pt", self._made_from(rows)
        if self._geometry is None or self._geometry[0] != origin:
            self._geometry = self._last = kept = None  # their memory is needed
            with suppress(FileNotFoundError, saved.DamagedFile):
                kept = saved.load(path, best_device())
            if kept is None or kept[0] != origin:
                kept = origin, *Outline.of(rows.features, self.seed, best_device())
                saved.save(kept, path)
            measured = self.pool.encoder.gives_measurements
            self._geometry = origin, Geometry(rows.features, Outline(*kept[1:]), measured)
        return self._geometry[1]

    def _from_labels(self, round_: Round) -> tuple[Rows, _Trained] | None:
        """The model, once a label has come. Until then people are shown none of its guesses."""
        if not round_.training():
            return None
        trained = self._trained(round_, rows := self.pool.rows(round_), round_.hidden())
        return trained and (rows, trained)

    def _trained(
        self, round_: Round, rows: Rows, hidden: list[SampleId], waits: bool = True
    ) -> _Trained | None:
        """The model of these very labels and samples, or None if it has nothing to go by.

        Unless it `waits`, it does without the class names if they would take long to read.
        """
        geometry, labels = self._geometry_of(rows), sorted(_labels(round_, rows).items())
        found = self.names.hint(round_, rows, geometry, waits), self.source.hint(round_, geometry)
        if not (hints := [each for each in found if each]) and not labels:
            return None
        classes, held_out = round_.ledger.class_table(), rows.numbers(hidden).unique()
        hinted = [
            hashlib.sha256(each.weights.numpy(force=True).tobytes()).hexdigest() for each in hints
        ]
        shaped_by = repr(self.pool.encoder.settings), classes.names, hinted
        origin = self._made_from(rows, shaped_by, labels, held_out.tolist())
        if self._last is None or self._last.classifier.trained_on != origin:
            pairs = torch.tensor(labels, dtype=torch.int64).view(-1, 2)
            known = Known(pairs[:, 0], pairs[:, 1], len(classes.names), held_out)
            fit, is_first = fit_head(geometry, known, hints), self._last is None
            classifier = Classifier(self.pool.encoder, fit.head, classes.names, origin)
            trained = _Trained(classifier, fit, geometry, bool(hints))
            if not (is_first and saved_origin(self.folder, round_.say) == origin):
                classifier.save(self.folder)
            if labels:
                _record(round_, rows, trained, len(labels))
            self._last = trained
        return self._last


def _record(round_: Round, rows: Rows, trained: _Trained, labels: int) -> None:
    """Note the model's guesses, for the learning curve."""
    in_use, foreseen = torch.tensor(round_.ledger.class_table().in_use), round_.foreseen()
    numbers = in_use[trained.logits(rows.numbers(foreseen)).argmax(1)].tolist()
    checksum = sum(each.checksum for each in round_.training())
    round_.record_model(labels, checksum, dict(zip(foreseen, numbers, strict=True)))


@cache
def _code_digest() -> str:
    """Of all the code that shapes the geometry and the head."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("ops/*.py"), *package.glob("recipes/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _labels(round_: Round, rows: Rows) -> dict[int, int]:
    """The training labels, as numbers among the classes in use, by row."""
    numbers = {each: n for n, each in enumerate(round_.ledger.class_table().in_use)}
    training = round_.training()
    if odd := [each.name for each in training if each.label not in numbers]:
        raise ValueError(f"The label of {odd[0]!r} is not one of the project's classes.")
    return {rows.of[each.name]: numbers[each.label] for each in training}
