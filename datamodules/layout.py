"""Where the input and the target sit in a dataset's items, and so in its batches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from al_lightning.ops.calling import Arguments

_TARGET_KEYS = ("label", "labels", "target", "targets", "y")


@dataclass(frozen=True)
class Layout:
    """The target's key in a dict or index in a tuple, whether or not items have one."""

    key: int | str

    @classmethod
    def of(cls, item: Any, key: int | str | None) -> "Layout":
        if key is not None:
            if isinstance(item, Mapping) != isinstance(key, str):
                raise ValueError(f"target_key={key!r} does not fit a {type(item).__name__}.")
            negative = isinstance(key, int) and key < 0
            return cls(key % len(item) if negative else key)
        if isinstance(item, Mapping):
            found = [name for name in _TARGET_KEYS if name in item]
            if len(found) > 1:
                raise ValueError(f"Any of {found} could be the target: pass target_key=.")
            return cls(found[0] if found else "label")
        if isinstance(item, tuple | list) and len(item) > 2 and np.ndim(item[1]) > 0:
            raise ValueError(
                f"Items have {len(item)} parts: pass the index of the target as target_key=."
            )
        return cls(1)

    def split(self, item: Any) -> tuple[Any, Any]:
        """(inputs, target), with None for a missing target. Parts after the target are dropped."""
        if isinstance(self.key, str):
            return {k: v for k, v in item.items() if k != self.key}, item.get(self.key)
        parts = _parts(item)
        inputs = parts[: self.key] or parts[1:]
        target = parts[self.key] if self.key < len(parts) else None
        return inputs[0] if len(inputs) == 1 else Arguments(inputs), target

    def join(self, inputs: Any, target: Any, like: Any = ()) -> Any:
        """The reverse of `split`, with the type and the further parts of the item `like`."""
        if isinstance(self.key, str):
            return {**inputs, self.key: target}
        parts = list(inputs) if isinstance(inputs, Arguments) else [inputs]
        parts.insert(self.key, target)
        parts += _parts(like)[len(parts) :]
        if len(getattr(like, "_fields", ())) == len(parts):
            return like._make(parts)
        return parts if isinstance(like, list) else tuple(parts)


def _parts(item: Any) -> list[Any]:
    return list(item) if isinstance(item, tuple | list) else [item]
