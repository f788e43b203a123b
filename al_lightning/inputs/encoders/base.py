"""What the default model asks of an encoder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from al_lightning.core.catalog import Catalog, SampleId
from al_lightning.core.files import content_digest
from al_lightning.inputs.embedding import Vectors
from al_lightning.ops.encoders import folder_named

_CHOSEN = ("name", "size", "exact")


class Step(NamedTuple):
    """A run of samples that have been embedded."""

    tried: int
    """How many, counting those that could not be read."""
    ids: list[SampleId]
    features: Tensor
    worked: bool
    """Whether any of them had to go through a network."""


class Encoder(ABC):
    """Turns one kind of sample into rows of features."""

    kind: ClassVar[str]

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Plain data: the arguments that make it again."""

    @property
    def choices(self) -> dict[str, Any]:
        """What a project remembers of it: its kind, and the settings that a user can give."""
        given = {name: each for name, each in self.settings.items() if name in _CHOSEN}
        return {"kind": self.kind, **given}

    @property
    def weights(self) -> str | None:
        """Its network's name, or a digest of the files that hold it."""
        return None

    @property
    def gives_measurements(self) -> bool:
        """Whether its features are mostly the user's own columns, once it is fitted."""
        return False

    def unload(self) -> None:  # noqa: B027, as most have little to free
        """Free the memory of its network, until that is next needed."""

    def raw(self, catalog: Any, ids: Sequence[SampleId]) -> Any:
        """These samples as plain data for `of_raw`, if their features change with the pool."""
        return None

    def of_raw(self, raw: Any) -> Tensor | None:
        """None if they do not fit the pool any more."""
        return None

    @abstractmethod
    def fit(self, pool: Any) -> None:
        """Adapt to a pool's catalog. No label plays a part."""

    @abstractmethod
    def steps(self, catalog: Any, ids: Sequence[SampleId]) -> Iterator[Step]:
        """These samples in order, in steps of seconds. Unreadable ones are left out."""

    @abstractmethod
    def __call__(self, inputs: Any) -> Tensor:
        """The features of one batch, in the form that the trained model takes."""

    @abstractmethod
    def open(self, samples: Any) -> Catalog:
        """New samples, in any form that the pool may have."""


def located(name: str) -> str:
    """A name that means the same from any working folder."""
    if Path(name).is_file():
        return str(Path(name).resolve())
    return str(folder.resolve()) if (folder := folder_named(name)) else name


def weights_of(name: str) -> str:
    if Path(name).is_file():
        return content_digest(Path(name), most=None)
    if not (folder := folder_named(name)):
        return name
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    seen = (path for path in files if "/." not in f"/{path.relative_to(folder).as_posix()}")
    return " ".join(content_digest(path, most=None) for path in seen)


def confirm_unchanged(vectors: Vectors, answer: Tensor, name: str) -> None:
    """A name on a hub can pass to new weights, whose vectors must not mix with the old ones."""
    if not vectors.confirm(b"probe", answer):
        raise ValueError(
            f"The weights of {name} have changed, so its cached features were dropped. Run this "
            "again to make them anew."
        )
