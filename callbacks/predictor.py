"""From a module and a batch of inputs to the named tensors that a selector needs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.core import internals
from al_lightning.core.task import Multiclass, Task
from al_lightning.ops.calling import as_vectors, in_mode, logits_of, main_output
from al_lightning.ops.dropout import DropoutPasses
from al_lightning.ops.origins import Origins
from al_lightning.ops.taps import Tap, layer_named

Predict = Callable[[Any, Any], Tensor | Mapping[str, Tensor]]


class Predictor(nn.Module):
    """A module itself, so that it can also be called with an earlier cycle's weights.

    Its first call finds out which outputs are probabilities. It gives those as logits too.

    Attributes:
        task: turns probabilities into logits.
        origins: how the outputs of the first call were made.
        probabilities: the names of the outputs that the module gives as probabilities.
    """

    def __init__(self, module: nn.Module, predict: Predict | None, feature_layer: str | None):
        super().__init__()
        self.module, self.predict = module, predict
        self.task: Task = Multiclass()
        self.origins: Origins | None = None
        self.probabilities: list[str] = []
        self._dimensions: dict[str, int] = {}
        self._scan = getattr(module, "scan", None) if hasattr(module, "labeled_views") else None
        if feature_layer is None:
            linear = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
            self._features = Tap(linear, outputs=False)
        else:
            self._features = Tap([layer_named(module, feature_layer)], outputs=True)
        self._dropout = DropoutPasses(module)

    @property
    def calls_a_method(self) -> bool:
        """Whether the outputs are those that one of our methods also trains on."""
        return self.predict is None and self._scan is not None

    def forward(
        self, inputs: Any, needs: Collection[str] = (), dropout_seeds: range = range(0)
    ) -> dict[str, Tensor]:
        """All that the module offers, with those of `needs` that can be derived from it."""
        if "features" in needs:
            with self._features.reading() as seen:
                outputs = self._outputs(inputs, needs)
            if seen:
                outputs.setdefault("features", as_vectors(self._batched("tap", _plain(seen[-1]))))
        else:
            outputs = self._outputs(inputs, needs)
        if "dropout_logits" in needs and "dropout_logits" not in outputs and self._dropout.layers:
            outputs["dropout_logits"] = self._dropout(
                lambda: self._outputs(inputs, ())["logits"], dropout_seeds
            )
        return outputs

    def _outputs(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        outputs = (self._followed if self.origins is None else self._as_given)(inputs, needs)
        outputs = {name: self._batched(name, each) for name, each in outputs.items()}
        for name in self.probabilities:
            if name in outputs:
                outputs[name] = self.task.logits_from(outputs[name].float())
        return outputs

    def _batched(self, name: str, output: Any) -> Any:
        """`squeeze()` also drops the batch dimension of a last batch that has one sample."""
        if not torch.is_tensor(output):
            return output
        most = self._dimensions[name] = max(self._dimensions.get(name, 1), output.ndim)
        return output if output.ndim == most else output[None]

    def _followed(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        try:
            with torch.compiler.set_stance("force_eager"), Origins() as origins:
                outputs = self._as_given(inputs, needs)
        except RuntimeError:  # a few kernels cannot be followed; a real fault comes again
            origins, outputs = Origins(), self._as_given(inputs, needs)
        self.origins = origins
        self.probabilities = [
            name
            for name, each in outputs.items()
            if name.endswith("logits") and torch.is_tensor(each) and origins.are_probabilities(each)
        ]
        return outputs

    def _as_given(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        if self.predict is not None:
            outputs = self.predict(self.module, inputs)
            if isinstance(outputs, Mapping):
                return {name: _plain(each) for name, each in outputs.items()}
            return {"logits": _plain(main_output(outputs))}
        if self._scan is not None:
            return self._scan(inputs, needs)
        return {"logits": _plain(logits_of(self.module, inputs))}


def _plain(value: Any) -> Any:
    """A subclass such as MONAI's would carry each sample's metadata into scores and metrics."""
    is_subclass = type(value) is not Tensor and isinstance(value, Tensor)
    return value.as_subclass(Tensor) if is_subclass else value


@contextmanager
def predicting(module: nn.Module, trainer: Any) -> Iterator[None]:
    """Eval mode, no gradients and the precision of the Trainer, if any. It leaves no trace."""
    inference = internals.inference(trainer) if trainer else internals.inference_alone(module)
    with in_mode(module, training=False), inference:
        yield
