"""From a module and a batch of inputs to the named tensors that a selector needs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn

from al_lightning.core import internals
from al_lightning.ops.calling import as_vectors, in_mode, logits_of
from al_lightning.ops.dropout import DropoutPasses
from al_lightning.ops.taps import Tap, layer_named

Predict = Callable[[Any, Any], Tensor | Mapping[str, Tensor]]


class Predictor(nn.Module):
    """A module itself, so that it can also be called with an earlier cycle's weights."""

    def __init__(self, module: nn.Module, predict: Predict | None, feature_layer: str | None):
        super().__init__()
        self.module, self.predict = module, predict
        self._scan = getattr(module, "scan", None) if hasattr(module, "labeled_views") else None
        if feature_layer is None:
            linear = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
            self._features = Tap(linear, outputs=False)
        else:
            self._features = Tap([layer_named(module, feature_layer)], outputs=True)
        self._dropout = DropoutPasses(module)

    def forward(
        self, inputs: Any, needs: Collection[str] = (), dropout_seeds: range = range(0)
    ) -> dict[str, Tensor]:
        """All that the module offers, with those of `needs` that can be derived from it."""
        if "features" in needs:
            with self._features.reading() as seen:
                outputs = self._outputs(inputs, needs)
            if seen:
                outputs.setdefault("features", as_vectors(seen[-1]))
        else:
            outputs = self._outputs(inputs, needs)
        if "dropout_logits" in needs and "dropout_logits" not in outputs and self._dropout.layers:
            outputs["dropout_logits"] = self._dropout(
                lambda: self._outputs(inputs, ())["logits"], dropout_seeds
            )
        return outputs

    def _outputs(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        if self.predict is not None:
            outputs = self.predict(self.module, inputs)
            return dict(outputs) if isinstance(outputs, Mapping) else {"logits": outputs}
        if self._scan is not None:
            return self._scan(inputs, needs)
        return {"logits": logits_of(self.module, inputs)}


@contextmanager
def predicting(module: nn.Module, trainer: Any) -> Iterator[None]:
    """Eval mode, no gradients and the precision of the Trainer, if any. It leaves no trace."""
    inference = internals.inference(trainer) if trainer else internals.inference_alone(module)
    with in_mode(module, training=False), inference:
        yield
