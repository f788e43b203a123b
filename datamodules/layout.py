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
        if isinstance(item, list) and _are_crops(item):
            raise ValueError(
                "Each item is a list of samples, such as random crops, and a label is bought for "
                "one sample. Have the dataset give one dict an item, and crop in the module."
            )
        if isinstance(item, tuple | list) and len(item) > 2 and np.ndim(item[1]) > 0:
            raise ValueError(
                f"Items have {len(item)} parts: pass the index of the target as target_key=."
            )
        return cls(1)

    def split(self, item: Any) -> tuple[Any, Any]:
        """(inputs, target), with None for a missing target. Parts after the target are dropped."""
        if isinstance(self.key, str):
            key = self._key_in(item)
            return {k: v for k, v in item.items() if k != key}, item.get(key)
        parts = _parts(item)
        inputs = parts[: self.key] or parts[1:]
        target = parts[self.key] if self.key < len(parts) else None
        return inputs[0] if len(inputs) == 1 else Arguments(inputs), target

    def join(self, inputs: Any, target: Any, like: Any = ()) -> Any:
        """The reverse of `split`, with the type and the further parts of the item `like`."""
        if isinstance(self.key, str):
            return dict(inputs) if target is None else {**inputs, self._key_in(like): target}
        if target is None and not isinstance(like, tuple | list):
            return inputs
        parts = list(inputs) if isinstance(inputs, Arguments) else [inputs]
        if target is not None:
            parts.insert(self.key, target)
        parts += _parts(like)[len(parts) :]
        if len(getattr(like, "_fields", ())) == len(parts):
            return like._make(parts)
        return parts if isinstance(like, list) else tuple(parts)

    def _key_in(self, item: Any) -> int | str:
        """Hugging Face's collators rename the target to `labels`."""
        renamed = self.key in ("label", "label_ids") and isinstance(item, Mapping)
        return "labels" if renamed and self.key not in item and "labels" in item else self.key


def mask_key(item: Any) -> str | None:
    """Where a dict of an image and its mask has the mask, if it has no target of a usual name."""
    if not isinstance(item, Mapping) or any(name in item for name in _TARGET_KEYS):
        return None
    return "mask" if "mask" in item and ("image" in item or "img" in item) else None


def _are_crops(parts: list[Any]) -> bool:
    alike = all(isinstance(each, Mapping) and each.keys() == parts[0].keys() for each in parts)
    return bool(parts) and alike and any(name in parts[0] for name in _TARGET_KEYS)


def _parts(item: Any) -> list[Any]:
    return list(item) if isinstance(item, tuple | list) else [item]
