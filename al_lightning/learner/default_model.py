"""The default model in a project: trained on the labels so far, and kept until they change."""

import hashlib
import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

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
from al_lightning.ops.geometry import Geometry
from al_lightning.project.classifier import Classifier, saved_head
from al_lightning.recipes.head import FIRST, LATER, train_head
from al_lightning.selection.standalone import select


class DefaultModel:
    def __init__(
        self, pool: EmbeddedPool, folder: Path, selector: Selector | None, seed: int
    ) -> None:
        self.pool, self.folder, self.selector, self.seed = pool, folder, selector, seed
        self._geometry: tuple[str, Geometry] | None = None
        self._classifier: Classifier | None = None

    def catalog(self) -> Catalog:
        return self.pool.catalog()

    def preview(self, catalog: Catalog, sample: SampleId) -> Preview:
        return catalog.preview(sample)

    def prepare(self, round_: Round, count: int) -> None:
        self.pool.rows(round_, wanted=count)

    def picker(self, round_: Round, draft: Draft, seed: int) -> Pick:
        rows = self.pool.rows(round_)
        classifier = self._trained(round_, rows, draft.hidden)
        shown = torch.ones(len(rows.ids), dtype=torch.bool)
        shown = shown.index_fill_(0, rows.numbers(draft.hidden), False).nonzero().flatten()
        labeled = (each.name for each in round_.training())
        covered = torch.isin(shown, rows.numbers([*labeled, *draft.unlabeled]))
        features = self._geometry_of(rows).for_selection[shown]
        logits = classifier and classifier.head(rows.features)[shown]
        selector = self.selector or LATER
        if logits is None and "logits" in selector.needs:
            selector = FIRST

        def pick(count: int, passed: list[SampleId]) -> list[SampleId]:
            taken = (covered | torch.isin(shown, rows.numbers(passed))).nonzero().flatten()
            if not (count := min(count, len(shown) - len(taken))):
                return []
            picks = select(
                selector, count, features=features, logits=logits, labeled=taken, seed=seed
            )
            return [rows.ids[row] for row in shown[picks].tolist()]

        return pick

    def classify(self, round_: Round, ids: Sequence[SampleId]) -> list[Guess] | None:
        if not round_.training():
            return None
        classifier = self._trained(round_, rows := self.pool.rows(round_), round_.hidden())
        return classifier.classify(rows.features[rows.numbers(ids)]) if classifier else None

    def classify_all(self, round_: Round, samples: Any) -> Predictions | None:
        if not round_.training():
            return None
        whole = samples is None
        rows = self.pool.rows(round_, 0, math.inf) if whole else self.pool.rows(round_)
        catalog = round_.catalog if whole else self.pool.encoder.open(samples)
        classifier = self._trained(round_, rows, round_.hidden())
        assert classifier is not None
        by_row = classifier.classify(rows.features) if whole else []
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
        if not round_.training():
            return False
        classifier = self._trained(round_, rows := self.pool.rows(round_), round_.hidden())
        assert classifier is not None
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
            features=self._geometry_of(rows).for_selection[mapped].cpu(),
            predicted=classifier.head(rows.features[mapped]).argmax(1),
            labels=torch.tensor([labels.get(row, -1) for row in mapped.tolist()]),
            classes=classifier.classes,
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
        device = best_device()
        if self._geometry is None:
            with (
                suppress(FileNotFoundError, saved.DamagedFile),
                torch.serialization.safe_globals([Geometry]),
            ):
                self._geometry = saved.load(path, device)
        if self._geometry is None or self._geometry[0] != origin:
            self._geometry = None  # its memory is needed
            self._geometry = origin, Geometry(rows.features.to(device), self.seed)
            saved.save(self._geometry, path)
        return self._geometry[1]

    def _trained(self, round_: Round, rows: Rows, hidden: list[SampleId]) -> Classifier | None:
        """Trained afresh, unless the saved one has seen these very labels and samples."""
        if not (labels := _labels(round_, rows)):
            return None
        classes, held_out = round_.ledger.class_table(), rows.numbers(hidden).unique()
        settings = repr(self.pool.encoder.settings)
        origin = self._made_from(
            rows, settings, classes.names, sorted(labels.items()), held_out.tolist()
        )
        if self._classifier is not None and self._classifier.trained_on == origin:
            return self._classifier
        head = saved_head(self.folder, origin, round_.say) or train_head(
            rows.features, self._geometry_of(rows), labels, held_out, len(classes.names), self.seed
        )
        foreseen = round_.foreseen()
        numbers: Tensor = head(rows.features[rows.numbers(foreseen)]).argmax(1)
        guesses = dict(zip(foreseen, torch.tensor(classes.in_use)[numbers].tolist(), strict=True))
        round_.record_model(len(labels), sum(each.checksum for each in round_.training()), guesses)
        self._classifier = Classifier(self.pool.encoder, head, classes.names, origin)
        self._classifier.save(self.folder)
        return self._classifier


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
