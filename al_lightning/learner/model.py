"""What `Learner` asks of a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from al_lightning.core.catalog import Catalog, Preview, SampleId
from al_lightning.core.labels import Labels
from al_lightning.labels.round import Draft, Pick, Round

Guess = tuple[Any, float]
"""A class and the model's confidence in it."""


class Predictions(NamedTuple):
    catalog: Catalog | None
    """Of the samples, if it is at hand."""
    guesses: list[tuple[SampleId, Guess]]


class Model(Protocol):
    """A model together with the pool in the form that it takes."""

    def catalog(self) -> Catalog:
        """The pool as it is now."""

    def prepare(self, round_: Round, count: int) -> None:
        """Get ready for a request of so many, before any of it is drawn."""

    def picker(self, round_: Round, draft: Draft, seed: int) -> Pick:
        """Learn from the labels so far, if it is ours to train, and get ready to pick."""

    def classify(self, round_: Round, ids: Sequence[SampleId]) -> list[Guess] | None:
        """None if it has no labels to learn from."""

    def classify_all(self, round_: Round, samples: Any) -> Predictions | None:
        """The same for all these new samples, or with None, for the whole pool."""

    def preview(self, catalog: Catalog, sample: SampleId) -> Preview:
        """What people are shown of it."""

    def checked(self, label: Any) -> Any:
        """A class number, or whatever else it can train on. Raises ValueError for the rest."""

    def write_report(self, round_: Round, path: Path) -> bool:
        """Whether there was anything to report on."""

    def datamodule(self, labels: Labels, options: dict[str, Any]) -> Any:
        """A `PoolDataModule` of the pool."""
