"""Tracing and ONNX export that take the same example before and after a fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from al_lightning.core.namespaces import LightningModule
from al_lightning.ops.calling import in_mode


class Exportable(LightningModule):
    """An example is what `forward` takes, and not a batch for the last fit's datamodule."""

    def to_torchscript(
        self,
        file_path: Any = None,
        method: str | None = "script",
        example_inputs: Any = None,
        **kwargs: Any,
    ) -> Any:
        with self._ready_for(example_inputs):
            return super().to_torchscript(file_path, method, example_inputs, **kwargs)

    def to_onnx(self, file_path: Any = None, input_sample: Any = None, **kwargs: Any) -> Any:
        with self._ready_for(input_sample):
            return super().to_onnx(file_path, input_sample, **kwargs)

    @contextmanager
    def _ready_for(self, example: Any) -> Iterator[None]:
        example = self.example_input_array if example is None else example
        # With a Trainer, Lightning would send the example through the datamodule's batch hooks.
        trainer, self.trainer = self._trainer, None
        try:
            with in_mode(self, training=False):
                if example is not None and any(map(is_lazy, self.parameters())):
                    example = self.transfer_batch_to_device(example, self.device, 0)
                    with torch.no_grad():  # lazy heads learn their width
                        self(*example if isinstance(example, tuple) else [example])
                yield
        finally:
            self.trainer = trainer
