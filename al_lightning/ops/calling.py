"""Calling a network that someone else wrote."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

INPUT_KEYS = ("image", "images", "img", "x", "input", "inputs", "features", "pixel_values")
_OUTPUT_KEYS = ("logits", "out")


class Arguments(tuple[Any, ...]):
    """Several inputs to one call. A plain tuple is one input, such as a batch of strings."""


def _main_key(inputs: Mapping[str, Any]) -> str | None:
    keys = list(inputs) if len(inputs) == 1 else [key for key in INPUT_KEYS if key in inputs]
    return keys[0] if len(keys) == 1 else None


def map_input(function: Callable[[Any], Any], inputs: Any) -> Any:
    """Apply a transform to the image in a dict such as {"image", "path"}; else to the whole."""
    if isinstance(inputs, Mapping) and (key := _main_key(inputs)) is not None:
        return {**inputs, key: function(inputs[key])}
    result = function(inputs)
    return Arguments(result) if isinstance(inputs, Arguments) else result


def run(network: nn.Module, inputs: Any) -> Any:
    """Call the network on a tensor, on several, or on those of a dict that it asks for."""
    if isinstance(inputs, Tensor):
        return network(inputs)
    positional, named = arguments_for(network, inputs)
    return network(*positional, **named)


def arguments_for(network: nn.Module, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and the named arguments with which `run` calls the network."""
    if isinstance(inputs, Arguments):
        return tuple(inputs), {}
    if not isinstance(inputs, Mapping):
        return (inputs,), {}
    parameters = _parameters_of(network)
    named = {key: value for key, value in inputs.items() if key in parameters}
    first = next(iter(parameters.values()), None)
    lacks_first = (
        first and first.kind is first.POSITIONAL_OR_KEYWORD and first.default is first.empty
    )
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if takes_any and (named or not lacks_first):
        named = dict(inputs)
    if named:
        return (), named
    key = _main_key(inputs)
    return (inputs if key is None or "batch" in parameters else inputs[key],), {}


def _parameters_of(network: nn.Module) -> Mapping[str, inspect.Parameter]:
    """Those of `forward`, or of the network to which it hands `*args, **kwargs`."""
    network = getattr(network, "_orig_mod", network)
    parameters = inspect.signature(network.forward).parameters
    kinds = [each.kind for each in parameters.values()]
    hands_on = kinds == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
    if hands_on and (inner := inner_network(network)):
        return _parameters_of(network.get_submodule(inner))
    return parameters


def inner_network(module: nn.Module) -> str | None:
    """The name of the module's one part with weights, if it has just one."""
    parts = [name for name, part in module.named_children() if any(True for _ in part.parameters())]
    return parts[0] if len(parts) == 1 else None


def main_output(output: Any) -> Tensor:
    """The logits in a network's result: a tensor, a dict's `logits` or `out`, a tuple's first."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, Mapping):
        for key in _OUTPUT_KEYS:
            if key in output:
                return output[key]
    elif isinstance(output, tuple | list) and output:
        return main_output(output[0])
    raise TypeError(
        f"Cannot find logits in the {type(output).__name__} that the network returned. Return a "
        "tensor, a tuple that starts with one, or a dict with 'logits' or 'out'."
    )


def logits_of(network: nn.Module, inputs: Any) -> Tensor:
    return main_output(run(network, inputs))


def jointly(network: nn.Module, batches: Sequence[Any]) -> Sequence[Tensor]:
    """The logits of each batch. Batches that stack share one pass, and so BatchNorm statistics."""
    shapes = {batch.shape[1:] if isinstance(batch, Tensor) else None for batch in batches}
    if len(batches) == 1 or len(shapes) > 1 or None in shapes:
        return [logits_of(network, batch) for batch in batches]
    return logits_of(network, torch.cat(list(batches))).split([len(batch) for batch in batches])


def modes_of(module: nn.Module) -> list[tuple[nn.Module, bool]]:
    return [(each, each.training) for each in module.modules()]


def restore_modes(modes: list[tuple[nn.Module, bool]]) -> None:
    for each, training in modes:
        each.training = training


@contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """Switch to train or eval mode, then give each submodule its own earlier mode back."""
    modes = modes_of(module)
    module.train(training)
    try:
        yield
    finally:
        restore_modes(modes)


def as_vectors(activations: Tensor) -> Tensor:
    """One vector a sample: the mean over tokens of (N, T, D), or over pixels of (N, D, H, W)."""
    if activations.ndim <= 2:
        return activations.reshape(activations.shape[0], -1)  # len() fixes an export's batch size
    return activations.mean(1) if activations.ndim == 3 else activations.flatten(2).mean(2)
