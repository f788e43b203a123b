"""Telling logits from probabilities by the operations that made them.

Values cannot tell: an untrained network's logits may all lie between 0 and 1.
"""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode


class Origin(IntEnum):
    """In this order, because a mixture of two is the later one."""

    CONSTANT = 0
    DECISION = 1
    PROBABILITY = 2
    EXPONENTIAL = 3
    """On the way to a softmax or a sigmoid that is written out by hand."""
    SCORE = 4


_SQUASHING = {"sigmoid", "hardsigmoid", "softmax", "safe_softmax", "special_expit"}
_CLIPPING = {"clamp", "clip", "hardtanh"}
_DECIDING = {"round", "sign", "heaviside", "floor", "ceil", "bernoulli"}
_WEIGHING = {"addmm", "mm", "bmm", "mv", "addmv", "baddbmm", "matmul", "linear", "convolution"}
_UNSQUASHING = {"log", "log2", "log1p", "logit", "log_softmax", "neg", "sub"}
_MAY_NORMALISE = {"exp", "div", "sub", "mm", "lift_fresh"}


class Origins(TorchDispatchMode):
    """Follows each tensor that is made while it is active. Views share their base's origin."""

    def __init__(self) -> None:
        super().__init__()
        self._origins: dict[StorageWeakRef | None, Origin] = {}
        self._read: set[StorageWeakRef | None] = set()
        self._weighed: set[StorageWeakRef | None] = set()

    def are_probabilities(self, tensor: Tensor) -> bool:
        if _memory(tensor) not in self._origins:
            return _sums_to_one(tensor)
        in_range = not ((tensor < 0) | (tensor > 1.01)).any()
        return self._of(tensor) is Origin.PROBABILITY and in_range

    def are_decisions(self, tensor: Tensor) -> bool:
        return not tensor.is_floating_point() or self._of(tensor) is Origin.DECISION

    def was_read(self, tensor: Tensor) -> bool:
        return _memory(tensor) in self._read

    def went_into_a_layer(self, tensor: Tensor) -> bool:
        return _memory(tensor) in self._weighed

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.__name__.split(".")[0].strip("_")
        inputs = [*_tensors((args, kwargs))]
        memories = [*map(_memory, inputs)]
        self._read.update(memories)
        if name in _WEIGHING:
            self._weighed.update(memories)
        for output in _tensors(result):
            is_view = _memory(output) in memories and name != "lift_fresh"
            if not is_view or func.__name__.split(".")[0].endswith("_"):
                self._origins[_memory(output)] = self._made_by(name, args, inputs, output)
        return result

    def _of(self, tensor: Tensor) -> Origin:
        is_setting = tensor.ndim == 0 or not tensor.is_floating_point()
        return self._origins.get(_memory(tensor), Origin.CONSTANT if is_setting else Origin.SCORE)

    def _made_by(self, name: str, args: Any, inputs: list[Tensor], output: Tensor) -> Origin:
        if name.endswith("_like") or name.startswith("new_"):
            return Origin.CONSTANT
        sources = inputs[1:] if name == "copy" else inputs
        mixture = max(map(self._of, sources), default=Origin.CONSTANT)
        if name in _DECIDING or not output.is_floating_point():
            return min(mixture, Origin.DECISION)
        if name in _SQUASHING or (name in _CLIPPING and _numbers(args) == [0, 1]):
            return Origin.PROBABILITY
        if name in _MAY_NORMALISE and mixture > Origin.DECISION and _sums_to_one(output):
            return Origin.PROBABILITY
        if name == "exp":
            return Origin.EXPONENTIAL
        if name in ("div", "reciprocal") and mixture is self._of(inputs[-1]) is Origin.EXPONENTIAL:
            return Origin.PROBABILITY
        if name in _WEIGHING or (name in _UNSQUASHING and mixture > Origin.DECISION):
            return Origin.SCORE
        return mixture


def _memory(tensor: Tensor) -> StorageWeakRef | None:
    try:
        return StorageWeakRef(tensor.untyped_storage())
    except (RuntimeError, ValueError):  # sparse, or a lazy layer's that is not made yet
        return None


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(part)


def _numbers(args: Any) -> list[float]:
    return [round(each, 2) for each in args if isinstance(each, int | float)]


def _sums_to_one(values: Tensor) -> bool:
    """Over axis 1, or over the last, from where a permutation may yet move the classes."""
    if values.ndim < 2 or not values.is_floating_point() or not values.numel() or values.min() < 0:
        return False
    slack = max(1e-5, 2 * torch.finfo(values.dtype).eps)
    return any(
        values.shape[axis] > 1 and bool((values.float().sum(axis) - 1).abs().max() < slack)
        for axis in (1, -1)
    )
