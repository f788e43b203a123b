"""Reading what goes into or comes out of a network's layers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from al_lightning.ops.calling import main_output


class Tap:
    """Collects the input, or the output, of each of these layers as it runs."""

    def __init__(self, layers: Iterable[nn.Module], *, outputs: bool) -> None:
        self.layers, self.outputs, self._attached = list(layers), outputs, False
        self._hooks: list[RemovableHandle] = []
        self._seen: list[Tensor] | None = None

    @contextmanager
    def reading(self) -> Iterator[list[Tensor]]:
        seen: list[Tensor] = []
        self._seen, stays = seen, self._attached
        self.attach()
        try:
            yield seen
        finally:
            self._seen = None
            if not stays:
                self.detach()

    def attach(self) -> None:
        """Hook on ahead of `reading`, as torch.compile cannot trace the adding of a hook."""
        if not self._attached:
            self._hooks = [layer.register_forward_hook(self._keep) for layer in self.layers]
            self._attached = True

    def detach(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._hooks, self._attached = [], False

    def _keep(self, layer: nn.Module, arguments: tuple[Any, ...], output: Any) -> None:
        if self._seen is not None:
            self._seen.append(main_output(output) if self.outputs else arguments[0])


def layer_named(module: nn.Module, name: str) -> nn.Module:
    try:
        return module.get_submodule(name)
    except AttributeError:
        outer = [each for each, _ in module.named_modules() if each and each.count(".") < 2]
        raise ValueError(f"There is no layer {name!r}; the outer ones are {outer}.") from None
