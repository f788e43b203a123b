"""What `Learner` asks of a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.core.labels import Labels
from al_lightning.labels.round import Draft, Pick, Round

Guess = tuple[Any, float]
"""A class and the model's confidence in it."""


class Model(Protocol):
    """A model together with the pool in the form that it takes."""

    def catalog(self) -> Catalog:
        """The pool as it is now."""

    def picker(self, round_: Round, draft: Draft, seed: int) -> Pick:
        """Learn from the labels so far, if it is ours to train, and get ready to pick."""

    def classify(self, round_: Round, ids: Sequence[SampleId]) -> list[Guess] | None:
        """None if it has no labels to learn from."""

    def classify_new(
        self, round_: Round, samples: Any
    ) -> tuple[list[SampleId], list[Guess] | None]:
        """The same for samples that are not in the pool, with their ids."""

    def picture(self, sample: SampleId) -> Any:
        """A PIL image to show to people, or None if the sample is not one."""

    def checked(self, label: Any) -> Any:
        """A class number, or whatever else it can train on. Raises ValueError for the rest."""

    def write_report(self, round_: Round, path: Path) -> bool:
        """Whether there was anything to report on."""

    def datamodule(self, labels: Labels, options: dict[str, Any]) -> Any:
        """A `PoolDataModule` of the pool."""
