"""The keywords that a method passes on to its base class, for type checkers."""

from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from torch.optim import Optimizer

from al_lightning.core.task import Task


class OptionsWithoutRate(TypedDict, total=False):
    """Those of `Method`, for a subclass with its own default for `lr`."""

    weight_decay: float
    optimizer: Callable[[Iterable[Any]], Optimizer] | None
    decay_all: bool
    schedule: Callable[[float], float] | None
    task: Task | str | None
    compiled: bool


class MethodOptions(OptionsWithoutRate, total=False):
    lr: float


class EncoderOptions(MethodOptions, total=False):
    encoder_rate: float


class TeacherOptions(MethodOptions, total=False):
    ema_decay: float | None


class PseudoLabelingOptions(TeacherOptions, total=False):
    weight: float


class ConsistencyOptions(MethodOptions, total=False):
    weight: float | None
    strong_views: bool
    ramp_up: float
    noise: float | None
    beta1_ramp_down: float


class MeanTeacherOptions(ConsistencyOptions, TeacherOptions, total=False):
    pass
