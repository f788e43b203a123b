"""Dropout at prediction time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


class DropoutPasses:
    """Passes of a network in eval mode, each under one draw of dropout.

    All samples get the same masks, so a sample's result does not depend on its batch or rank.
    What runs before the first dropout, often all but the head, is computed once for all passes.
    """

    def __init__(self, network: nn.Module) -> None:
        self.layers = [layer for layer in network.modules() if _drops(layer)]
        self._steady_parts = list(dict.fromkeys(_steady_parts(network)))
        self._seeds = range(0)
        self._masks: dict[tuple[int, int], Tensor] = {}

    def __call__(self, predict: Callable[[], Tensor], seeds: range) -> Tensor:
        """What `predict` gives under each seed, as (samples, passes, ...)."""
        if seeds != self._seeds:
            self._seeds, self._masks = seeds, {}
        self._shared: dict[int, Tensor] = {}
        passes = []
        with ExitStack() as changes:
            for number, layer in enumerate(self.layers):
                changes.enter_context(layer.register_forward_hook(partial(self._drop, number)))
            for part in self._steady_parts:
                changes.callback(_restore_forward, part, vars(part).get("forward"))
                vars(part)["forward"] = partial(self._once, part.forward)
            changes.callback(self._shared.clear)
            for seed in seeds:
                self._seed, self._calls, self._sharing = seed, 0, True
                passes.append(predict())
        return torch.stack(passes, dim=1)

    def _once(self, forward: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        if not self._sharing:
            return forward(*arguments, **named)
        call, self._calls = self._calls, self._calls + 1
        if call in self._shared:
            return self._shared[call].clone()  # the next layer may work in place
        inputs = [each for each in (*arguments, *named.values()) if isinstance(each, Tensor)]
        versions = [each._version for each in inputs]
        self._sharing = False  # a part may run inside another, and is then not a call of its own
        output, self._sharing = forward(*arguments, **named), True
        if isinstance(output, Tensor) and versions == [each._version for each in inputs]:
            self._shared[call] = output.clone()
        return output

    def _drop(self, number: int, layer: Any, arguments: Any, output: Tensor) -> Tensor:
        self._sharing = False
        by_channel = not isinstance(layer, nn.Dropout)
        shape = (output.shape[1], *[1] * (output.ndim - 2)) if by_channel else output.shape[1:]
        mask = self._masks.get((number, self._seed))
        if mask is None or mask.shape != shape:
            generator = torch.Generator().manual_seed(self._seed)
            generator.manual_seed(int(torch.randint(2**31, (number + 1,), generator=generator)[-1]))
            kept = torch.rand(shape, generator=generator) >= layer.p
            mask = self._masks[number, self._seed] = (kept / (1 - layer.p)).to(output)
        return output * mask


def _drops(layer: nn.Module) -> bool:
    return isinstance(layer, _DROPOUTS) and 0 < layer.p < 1


def _steady_parts(module: nn.Module) -> Iterator[nn.Module]:
    """The largest parts that have weights and no dropout."""
    for part in module.children():
        if isinstance(part, nn.ModuleList | nn.ModuleDict) or any(map(_drops, part.modules())):
            yield from _steady_parts(part)
        elif next(part.parameters(), None) is not None:
            yield part


def _restore_forward(part: nn.Module, own: Any) -> None:
    del vars(part)["forward"]
    vars(part).update({} if own is None else {"forward": own})
