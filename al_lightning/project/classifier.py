"""A project's trained model, as a file and as a module."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core import saved
from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.inputs.embedding import digest_of
from al_lightning.inputs.encoders import KINDS, Encoder, ImageEncoder
from al_lightning.inputs.encoders.base import Step
from al_lightning.ops.guesses import best_classes
from al_lightning.project.directory import MODEL
from al_lightning.recipes.head import restored_head

FORMAT_VERSION = 2
NO_GUESS = (None, 0.0)


class Classifier(nn.Module):
    """Maps a batch to logits, in the order of `classes`.

    A batch is uint8 images of side `encoder.size`, rows of an array, or texts or a table.
    """

    def __init__(
        self, encoder: Encoder, head: nn.Module, classes: list[str], trained_on: str
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head.eval()
        self.classes, self.trained_on = classes, trained_on

    def forward(self, inputs: Any) -> Tensor:
        return self.head(self.encoder(inputs))

    def predict(self, samples: Any) -> list[tuple[Any, float]]:
        """The class and the confidence of each image file, text or row."""
        return [guess for _, guess in self.predictions(samples)[1]]

    def predictions(self, samples: Any) -> tuple[Catalog, list[tuple[SampleId, tuple[Any, float]]]]:
        """The samples' catalog, and the same with each one's id."""
        catalog = self.encoder.open(samples)
        return catalog, [*self.guesses(catalog, self.encoder.steps(catalog, catalog.ids))]

    def guesses(
        self, catalog: Catalog, steps: Iterable[Step]
    ) -> Iterator[tuple[SampleId, tuple[Any, float]]]:
        """For the samples of these steps. A row with nothing in it gets no class."""
        for step in steps:
            filled = catalog.groups(step.ids)
            guesses = self.classify(step.features) if step.ids else []
            for each, guess in zip(step.ids, guesses, strict=True):
                if each not in catalog.unreadable:
                    yield each, guess if each in filled else NO_GUESS

    @torch.no_grad()
    def classify(self, features: Tensor) -> list[tuple[str, float]]:
        """The class and the confidence of each row of the encoder's features."""
        return best_classes(self.head(features).cpu(), self.classes)

    def save(self, folder: Path) -> None:
        content = {
            "format": FORMAT_VERSION,
            "kind": self.encoder.kind,
            "encoder": self.encoder.settings,
            "weights": self.encoder.weights,
            "classes": self.classes,
            "trained_on": self.trained_on,
            "head": {name: each.cpu() for name, each in self.head.state_dict().items()},
        }
        saved.save(content, folder / MODEL)


def load_classifier(project: str | os.PathLike[str]) -> Classifier:
    """The default model as it was last trained in this project."""
    how = "Import labels, then run `al-lightning next` or `predict`."
    if not (path := Path(project, MODEL)).is_file():
        raise FileNotFoundError(f"There is no {path}. {how}")
    try:
        content = _read(path)
    except saved.DamagedFile as damage:
        raise ValueError(f"{damage} Run `al-lightning predict` to train it again.") from None
    encoder: Encoder
    if content["format"] == 1:  # it was trained on the middle of each image
        encoder = ImageEncoder(content["encoder"], content["size"], exact=True, fit="crop")
        same = digest_of(encoder.weights, encoder.size) == content["encoder_key"]
    else:
        encoder = KINDS[content["kind"]](**content["encoder"])
        same = encoder.weights == content["weights"]
    if not same:
        raise ValueError(
            f"The encoder {encoder.settings['name']} is missing, or has changed since {path} was "
            "trained."
        )
    return Classifier(
        encoder, restored_head(content["head"]), content["classes"], content["trained_on"]
    )


def saved_origin(project: Path, say: Callable[[str], None]) -> str | None:
    """What the project's model was trained on, if there is one and it is whole."""
    try:
        return _read(project / MODEL)["trained_on"]
    except FileNotFoundError:
        return None
    except saved.DamagedFile as damage:
        say(f"{damage} The model is trained again.")
        return None


def _read(path: Path) -> dict[str, Any]:
    content = saved.load(path)
    if not isinstance(content, dict) or "trained_on" not in content:
        raise ValueError(f"{path} is not a project's model. Move it out of the project's folder.")
    if content["format"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format {content['format']}; upgrade al_lightning.")
    return content
