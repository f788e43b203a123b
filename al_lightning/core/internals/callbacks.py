"""The insides of Lightning's own callbacks."""

from collections.abc import Callable
from typing import Any

from torch import nn

from al_lightning.core.internals.patching import Patch, wrapped


def around_stopping_check(early_stopping: Any, wrapper: Callable[..., None]) -> Patch:
    return wrapped(early_stopping, "_run_early_stopping_check", wrapper)


def averaged_model(weight_averaging: Any) -> Any:
    return weight_averaging._average_model


def pruning_epochs(pruning: Any, epoch: Callable[[], int]) -> Patch:
    return wrapped(pruning, "_run_pruning", lambda original, _: original(epoch()))


def keeps_masks(pruning: Any) -> bool:
    return not pruning._make_pruning_permanent


def order_parameters(layer: nn.Module, names: list[str]) -> None:
    """Pruning moves a weight to the end, and an optimizer's saved state goes by the order."""
    for name in names:
        layer._parameters[name] = layer._parameters.pop(name)


def is_the_tuners(callback: Any) -> bool:
    """Whether it is a finder that will end the fit once it has its result."""
    return getattr(callback, "_early_exit", False)


def tuned_names(finder: Any) -> list[str]:
    """The attributes that a `LearningRateFinder` or a `BatchSizeFinder` may set."""
    name = getattr(finder, "_batch_arg_name", None) or finder._attr_name
    return [name] if name else ["lr", "learning_rate"]
