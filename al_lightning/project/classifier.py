"""A project's trained model, as a file and as a module."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core import saved
from al_lightning.ops.guesses import best_classes
from al_lightning.project.directory import MODEL
from al_lightning.project.encoding import Encoder
from al_lightning.recipes.head import Head

FORMAT_VERSION = 1


class Classifier(nn.Module):
    """Maps uint8 images of side `encoder.size` to logits, in the order of `classes`.

    That of a project on features has no encoder, and takes rows of features.
    """

    def __init__(
        self, encoder: Encoder | None, head: Head, classes: list[str], trained_on: str
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head.eval()
        self.classes, self.trained_on = classes, trained_on

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.encoder(inputs) if self.encoder else inputs)

    def predict(self, paths: Iterable[str | os.PathLike[str]]) -> list[tuple[str, float]]:
        """The class and the confidence of each image file."""
        if (encoder := self.encoder) is None:
            raise ValueError("This project is on features, not on files: call classify(features).")
        return [self.classify(encoder(encoder.load(Path(path))[None]))[0] for path in paths]

    @torch.no_grad()
    def classify(self, features: Tensor) -> list[tuple[str, float]]:
        """The class and the confidence of each row of features."""
        return best_classes(self.head(features), self.classes)

    def save(self, folder: Path) -> None:
        content = {
            "format": FORMAT_VERSION,
            "encoder": self.encoder and self.encoder.name,
            "size": self.encoder and self.encoder.size,
            "encoder_key": self.encoder and self.encoder.key,
            "classes": self.classes,
            "trained_on": self.trained_on,
            "head": self.head.state_dict(),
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
    encoder = content["encoder"] and Encoder(content["encoder"], content["size"])
    if encoder and encoder.key != content["encoder_key"]:
        raise ValueError(
            f"The encoder {encoder.name} is missing, or has changed since {path} was trained."
        )
    return Classifier(encoder, _head_of(content), content["classes"], content["trained_on"])


def saved_head(project: Path, trained_on: str, say: Callable[[str], None]) -> Head | None:
    """That of the project's model, if it is whole and was trained on just this."""
    try:
        content = _read(project / MODEL)
    except FileNotFoundError:
        return None
    except saved.DamagedFile as damage:
        say(f"{damage} The model is trained again.")
        return None
    return _head_of(content) if content["trained_on"] == trained_on else None


def _read(path: Path) -> dict[str, Any]:
    content = saved.load(path)
    if not isinstance(content, dict) or "trained_on" not in content:
        raise ValueError(f"{path} is not a project's model. Move it out of the project's folder.")
    if content["format"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format {content['format']}; upgrade al_lightning.")
    return content


def _head_of(content: dict[str, Any]) -> Head:
    weights = content["head"]
    with torch.random.fork_rng([]):
        head = Head(weights["centre"], weights["projection"], len(content["classes"]))
    head.load_state_dict(weights)
    return head.eval().requires_grad_(False)
