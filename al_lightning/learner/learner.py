"""The round as three calls: ask, teach, predict."""

import operator
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from al_lightning.core.catalog import Catalog, SampleId, Sighting
from al_lightning.core.keywords import Unpack
from al_lightning.core.labels import Labels
from al_lightning.core.text import as_meant, brief, check_class_number
from al_lightning.inputs.tables import Choices
from al_lightning.labels import Changes, People
from al_lightning.labels.database import LedgerInUse
from al_lightning.labels.files import SKIP
from al_lightning.labels.importing import Options, import_answers
from al_lightning.labels.ledger import as_id
from al_lightning.labels.request_files import write_request
from al_lightning.labels.requests import latest_request, next_number, present_in
from al_lightning.labels.round import Round
from al_lightning.labels.teaching import samples_meant, teach
from al_lightning.labels.whereabouts import check_pool
from al_lightning.learner.model import Guess, Predictions
from al_lightning.project.directory import REPORT, hold

if TYPE_CHECKING:
    from al_lightning.core.selector import Selector
    from al_lightning.datamodules import PoolDataModule
    from al_lightning.datamodules.options import PoolOrFolderOptions

EMBEDDING_SECONDS = 180
_PATIENCE_SECONDS = 120


class Learner:
    """Picks what to label and learns from the answers, one step at a time.

    All that it knows is in the project's folder, which the command line and `People` can also open.

    Args:
        samples: a folder of images; a table, as a file, a DataFrame or a Hugging Face Dataset; a
            list of texts; or an array, dense or sparse. With `model`, a folder, an array, any
            map-style Dataset, or a `PoolDataModule`. An id is a relative path, a cell of the
            table's id column, or else a position.
        classes: their names; with `model`, in the order of its logits. A project remembers them.
        project: the folder for the labels.
        model: a trained module to pick and predict with, in place of the default model.
        selector: by default, the default recipe's, or `Margin()` with `model`.
        validation: the share of each request that is drawn at random, to measure with. By default
            a fifth, once there are four labels for each class; with `model`, none.
        names: False ignores what the class names mean. For images, it can also name the SigLIP or
            CLIP model that reads them.
        descriptions: by class, a few words that are read in place of its name.
        source: (samples, labels) from another domain, as a start; or a folder with a subfolder for
            each class. The project keeps it until it is given False.
        encoder: the name of a pretrained model for the images or texts, or the file of a saved
            module for images.
        size: for a folder, the side at which the encoder or `model` gets the images.
        exact: keep the encoder from computing in half precision.
        embed_for: the seconds that a request may spend on embedding more of a large pool.
        id_column: of a table, the column that names each row, or "" if there is none.
        label_column: of a table, the column with the labels so far, or "" if there is none.
        columns: of a table, those to learn from; by default, all that have no other role.
        ignore: of a table, those not to learn from.
        encoding: of a table's file, if it is not to be detected.
        features: with `model`, as for `Acquisition`.
        predict: with `model`, as for `Acquisition`.
        seed: of the picks and of training.
        say: gets each notice, such as that files were skipped. By default they go to stderr.
    """

    def __init__(
        self,
        samples: Any,
        classes: Sequence[str] | None = None,
        *,
        project: str | os.PathLike[str],
        model: Any = None,
        selector: "Selector | None" = None,
        validation: float | None = None,
        names: bool | str | None = None,
        descriptions: Mapping[str, str] | None = None,
        source: Any = None,
        encoder: str | os.PathLike[str] | None = None,
        size: int | None = None,
        exact: bool | None = None,
        embed_for: float = EMBEDDING_SECONDS,
        id_column: str | None = None,
        label_column: str | None = None,
        columns: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        encoding: str | None = None,
        features: Any = None,
        predict: Callable[[Any, Any], Any] | None = None,
        seed: int = 0,
        say: Callable[[str], None] | None = None,
    ) -> None:
        if validation is not None and not 0 <= validation < 1:
            raise ValueError(f"validation must be at least 0 and below 1, not {validation}.")
        if not embed_for > 0:
            raise ValueError(f"embed_for must be a positive number of seconds, not {embed_for}.")
        if isinstance(classes, str):
            raise ValueError(f"classes must be a list of names, not {classes!r}.")
        self.folder, self.seed = Path(project), operator.index(seed)
        self._say, self._said = say or partial(print, file=sys.stderr), set[str]()
        self._round: Round | None = None
        self._handed_out: dict[SampleId, Sighting] = {}
        listed = [] if classes is None else [*map(str, classes)]
        from al_lightning.learner import opening  # it loads torch

        start = opening.HeadStart(names, descriptions, source).checked(own_model=model is not None)
        choices = Choices(id_column, label_column, columns, ignore, encoding)
        if model is None:
            how = opening.Encoding(os.fspath(encoder) if encoder else None, size, exact, embed_for)
            opened = opening.with_default_model(
                samples, listed, self.folder, selector, how, choices, self.seed, self._say_once
            )
        else:
            opened = opening.with_own_model(
                samples,
                listed,
                self.folder,
                selector,
                model,
                size,
                choices,
                features=features,
                predict=predict,
            )
        self.ledger, self._model, self._numbered = opened
        self.ledger.pool = self._model.catalog
        check_pool(self.ledger, self._model.catalog())
        if added := self.ledger.adopt_classes(self._numbered):
            self._say(f"New classes: {brief(added)}")
        if model is not None:
            self.ledger.update_settings(logits=self.ledger.class_table().adopt(self._numbered))
        start.give_to(self._model, self.ledger, self._numbered, self._say_once)
        if validation is not None:
            self.ledger.update_settings(validation=validation)
        self.ledger.update_settings(started=True)
        self._has_names = bool(self.classes)
        self.validation = self.ledger.settings().get("validation", None if model is None else 0)
        with suppress(LedgerInUse), self.holding(patience=0):
            pass  # so that the other interfaces know the pool

    @property
    def classes(self) -> list[str]:
        """Those in use."""
        return self.ledger.classes()

    @property
    def ids(self) -> list[SampleId]:
        """The samples of the pool, in the order of `predict`."""
        return self._model.catalog().readable()

    def ask(self, count: int) -> list[SampleId]:
        """The ids to label next, sorted. They are on record, and never asked for again.

        There are fewer than `count` only when the pool has no more.
        """
        if operator.index(count) < 1:
            raise ValueError(f"count must be at least 1, not {count}.")
        with self.holding() as round_:
            self._model.prepare(round_, count)
            draft = round_.draft(count, self.validation)
            with self.ledger.transaction() as db:
                seed = self.seed * 2**20 + next_number(db)
            request = round_.request(draft, self._model.picker(round_, draft, seed), arrange=sorted)
            return self._hand_out(round_, request.samples) if request else []

    def pending(self) -> list[SampleId]:
        """The ids that have been asked for, and have no answer yet."""
        with self.holding() as round_:
            return self._hand_out(round_, sorted(each.name for each in round_.pending()))

    def teach(
        self, labels: Mapping[Any, Any] | str | os.PathLike[str], by: str | None = None
    ) -> Changes:
        """Record answers, all or none. They are on disk when it returns.

        Args:
            labels: class names by id, with None to skip a sample or withdraw one's label. Or a
                label file, as `al-lightning import` takes it.
            by: who answers. With no name they are the owner's, and correct everybody else's.

        Returns:
            What they changed. A label that is corrected, withdrawn or disputed is also announced.
        """
        catalog = self._model.catalog()
        if isinstance(labels, str | os.PathLike):
            changes = import_answers(self.ledger, catalog, Path(labels), Options(by))
        elif hasattr(labels, "items"):
            changes = self._teach_by_id(labels, by, catalog)
        else:
            raise TypeError(
                "teach takes a mapping from id to label, as from dict(zip(ids, labels))."
            )
        for line in changes.details:
            self._say(line)
        return changes

    def labels(self) -> Labels:
        """The label that stands for each sample that has one, by its present id."""
        labels = self.ledger.labels()
        self._handed_out |= {each: labels.sighting(each) for each in labels}
        return labels

    def predict(self, new_samples: Any = None) -> list[Guess]:
        """A (class, confidence) for each sample of the pool, or for new ones, in order.

        The default model first trains on any labels that have come since it last did.
        """
        return [guess for _, guess in self.predictions(new_samples).guesses]

    def predictions(self, new_samples: Any = None) -> Predictions:
        """The same, each with its sample's id."""
        with self.holding() as round_:
            if (predicted := self._model.classify_all(round_, new_samples)) is None:
                raise ValueError("The project has no labels to train on yet.")
            return predicted

    def datamodule(self, **options: Unpack["PoolOrFolderOptions"]) -> "PoolDataModule":
        """The pool with the labels so far, for `Trainer.fit`. Validation samples are held out.

        Args:
            **options: those of `PoolDataModule`, or of `ImageFolderDataModule` for a folder, or
                of `TableDataModule` for a table.
        """
        table = self.ledger.class_table()
        # A class that is merged or retired keeps its place, as a network has a logit there.
        order = dict.fromkeys([*table.adopt(self._numbered), *table.in_use])
        classes = [*map(table.name, order)] or None
        return self._model.datamodule(self.labels(), {"classes": classes, **options})

    def write_request(self) -> int:
        """Write the latest request for people: a page, a sheet and Label Studio's tasks.

        Returns how many samples are in them. Their answers go to `teach`, or into `answers/`.
        """
        with self.holding() as round_:
            with self.ledger.transaction() as db:
                if (request := latest_request(db)) is None:
                    raise ValueError("There is no request yet. Call ask first.")
                ids = present_in(db, request.number)
            guesses = dict(zip(ids, self._model.classify(round_, ids) or (), strict=False))
            return write_request(
                round_,
                request,
                People(self.folder),
                partial(self._model.preview, round_.catalog),
                guesses,
            )

    def write_report(self) -> Path | None:
        """Write the default model's report, and return its path; None if there are no labels."""
        with self.holding() as round_:
            return path if self._model.write_report(round_, path := self.folder / REPORT) else None

    @contextmanager
    def holding(self, patience: float = _PATIENCE_SECONDS) -> Iterator[Round]:
        """Keep the project for several calls, which then all see the pool as it is now."""
        if self._round is not None:
            yield self._round
            return
        with hold(self.ledger, patience):
            self._round = Round(self.ledger, self._model.catalog(), self._say_once)
            try:
                self._round.take_label_column()
                self._round.collect(People(self.folder))
                self._round.say_unused()
                yield self._round
            finally:
                self._round = None

    def _teach_by_id(self, labels: Mapping[Any, Any], by: str | None, catalog: Catalog) -> Changes:
        handed_out: dict[SampleId, Sighting] | None = self._handed_out
        validation = set()
        if isinstance(labels, Labels):
            placed, gone = labels.place(catalog)
            labels, handed_out = {sample: each.label for sample, each in placed.items()}, None
            validation = {sample for sample, each in placed.items() if each.validation}
            if gone:
                self._say(f"{len(gone)} labeled samples are not in this pool: {brief(gone)}.")
        given = {as_id(sample): self._as_label(sample, label) for sample, label in labels.items()}
        meant = samples_meant(self.ledger, catalog, given, handed_out)
        with self.ledger.transaction(write=True) as db:
            answers = {meant[sample]: label for sample, label in given.items()}
            return teach(db, answers, "teach", by, validation=validation)

    def _as_label(self, sample: Any, label: Any) -> Any:
        """A class's number counts among the classes as they were passed here."""
        label = as_meant(label, self._numbered or self.classes)
        if label is None or (isinstance(label, str) and (self._has_names or label == SKIP)):
            return SKIP if label is None else label
        try:
            label, names = self._model.checked(label), self._numbered or self.classes
            if isinstance(label, int) and names:
                check_class_number(label, names)
                return names[label]
        except ValueError as error:
            raise ValueError(f"Nothing was recorded. Sample {sample!r}: {error}") from None
        return label

    def _hand_out(self, round_: Round, ids: list[SampleId]) -> list[SampleId]:
        """An answer will find its sample, whatever happens to the file's name meanwhile."""
        self._handed_out |= {each.id: each for each in round_.catalog.sightings(ids)}
        return ids

    def _say_once(self, notice: str) -> None:
        if notice not in self._said or notice.startswith("From"):
            self._said.add(notice)
            self._say(notice)
