"""Several sets under `val` or `test`, and how each of them is read."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from torch.utils.data import Dataset


@dataclass(frozen=True)
class HeldOut:
    """A held-out set that came with a loader of its own. A `collate` of None is the default."""

    dataset: Any
    batch_size: int | None
    collate: Callable[[list[Any]], Any] | None


@dataclass(frozen=True)
class Several:
    """Sets in the order of `dataloader_idx`; None keeps the place of an empty one.

    Attributes:
        keys: their names, if they came in a dict.
        combined: the CombinedLoader that they came in.
    """

    sets: list[Any]
    keys: list[Any] | None = None
    combined: Any = None

    @classmethod
    def of(cls, given: Any) -> "Several":
        """What was passed as `val=` or `test=`. A list of samples is one set."""
        if isinstance(given, Several):
            return given
        if isinstance(given, Mapping) and given and all(isinstance(key, str) for key in given):
            return cls([*given.values()], [*given])
        if isinstance(given, list | tuple) and given and all(map(_is_a_set, given)):
            return cls([*given])
        return cls([given])

    def names(self, split: str) -> list[str]:
        """The prefixes of their metrics."""
        if self.keys is not None and len(self.keys) > 1:
            return [f"{split}_{key}" for key in self.keys]
        return [f"{split}_{index}" if index else split for index in range(len(self.sets))]

    def arranged(self, loaders: list[Any]) -> Any:
        """A loader for each set, in the form in which the sets came."""
        if self.combined is not None:
            combined = copy(self.combined)
            combined.flattened = loaders
            return combined
        if self.keys is not None:
            return dict(zip(self.keys, loaders, strict=True))
        return loaders if len(loaders) > 1 else loaders[0]


def _is_a_set(value: Any) -> bool:
    return isinstance(value, Dataset) or hasattr(value, "__getitems__")
