"""Dropout at prediction time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)


def dropout_layers(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, _DROPOUTS) and 0 < layer.p < 1]


@contextmanager
def fixed_dropout(layers: list[nn.Module], seed: int) -> Iterator[None]:
    """Apply one draw of dropout to layers in eval mode.

    All samples get the same mask, so a sample's result does not depend on its batch or rank.
    """
    generator = torch.Generator().manual_seed(seed)
    seeds = torch.randint(2**31, (len(layers),), generator=generator).tolist()
    with ExitStack() as hooks:
        for layer, layer_seed in zip(layers, seeds, strict=True):
            hooks.enter_context(layer.register_forward_hook(partial(_mask, layer_seed)))
        yield


def _mask(seed: int, layer: Any, arguments: Any, output: Tensor) -> Tensor:
    whole_channels = not isinstance(layer, nn.Dropout)
    shape = (output.shape[1], *[1] * (output.ndim - 2)) if whole_channels else output.shape[1:]
    kept = torch.rand(shape, generator=torch.Generator().manual_seed(seed)) >= layer.p
    return output * (kept / (1 - layer.p)).to(output)
