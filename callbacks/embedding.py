"""Features of a whole pool from a frozen encoder, each computed once."""

import hashlib
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from al_lightning.callbacks.predictor import predicting
from al_lightning.callbacks.progress import with_progress
from al_lightning.core.source import Source
from al_lightning.inputs.embedding import Precision, Vectors, best_device, digest_of, images_at_once
from al_lightning.inputs.encoders.pretrained import pretrained
from al_lightning.ops.calling import as_vectors, in_mode, main_output, run
from al_lightning.ops.encoders import PretrainedEncoder
from al_lightning.ops.nested import columns, map_floats, take
from al_lightning.ops.taps import Tap, layer_named
from al_lightning.ops.views import ImageViews


class Embedding:
    """Pass it to `Acquisition(features=)`, or call it on a datamodule.

    The cache goes by the content of each prepared input. A changed file or transform is therefore
    never served a stale vector, and a renamed or copied file is not encoded again.

    Args:
        encoder: any module, or the name of a pretrained image model.
        layer: take this layer's output, not the encoder's.
        size: for a model by name, the side at which images are encoded.
        exact: keep a model by name from computing in half precision.
        cache: a folder, which holds one file for each encoder; None keeps nothing.
    """

    reads_files = True
    """Whether a model by name gets a folder's images at its own size, and not the datamodule's."""

    def __init__(
        self,
        encoder: nn.Module | str,
        *,
        layer: str | None = None,
        size: int | None = None,
        exact: bool = False,
        cache: str | os.PathLike[str] | None = "al_cache",
    ) -> None:
        if not isinstance(encoder, nn.Module | str):
            raise TypeError(f"encoder must be an nn.Module or a model's name, not {encoder!r}.")
        self.encoder = pretrained(encoder, size) if isinstance(encoder, str) else encoder
        self.side = self.encoder.size if isinstance(self.encoder, PretrainedEncoder) else None
        self.layer = None if layer is None else layer_named(self.encoder, layer)
        self.size, self.exact = size, exact or self.side is None
        self.cache, self._layer_name = None if cache is None else Path(cache), layer

    def __call__(
        self, data: Source, device: torch.device | str | None = None, split: str = "pool"
    ) -> Tensor:
        """A float32 row for each sample of the pool, on the CPU. A GPU is used if there is one."""
        device = torch.device(device or best_device())
        size = len(data.pool) if split == "pool" else data.held_out_sizes[split]
        return self.encode_share(data, torch.arange(size), device, None, split)

    def encode(self, inputs: Any) -> Tensor:
        """The vectors of one prepared batch, with no cache."""
        with Tap([self.layer] if self.layer else [], outputs=True).reading() as seen:
            output = run(self.encoder, inputs)
        if isinstance(output, Mapping) and "last_hidden_state" in output:
            output = _mean_of_real_tokens(output["last_hidden_state"], inputs)
        return as_vectors(seen[-1] if seen else main_output(output)).float()

    def encode_share(
        self, data: Source, share: Tensor, device: torch.device, trainer: Any, split: str = "pool"
    ) -> Tensor:
        """The rows of these positions. A Trainer, if given, brings its hooks and progress bar."""
        home = next(self.encoder.parameters(), torch.empty(0)).device
        precision, vectors, rows = Precision(device, self.exact), None, []
        in_doubt = False
        total = math.ceil(len(share) / data.eval_batch_size)
        batches = with_progress(
            self._batches(data, split, share, device), total, "Embedding", trainer
        )
        try:
            with (
                predicting(trainer.lightning_module, trainer) if trainer else nullcontext(),
                torch.autocast(device.type, enabled=False),
                torch.no_grad(),
                in_mode(self.encoder.to(device), training=False),
            ):
                for inputs in batches:
                    if vectors is None:
                        vectors = Vectors(self.cache, self._name(inputs, precision))
                        # Tokens cannot be made up, so a kept vector has to show a changed encoder.
                        in_doubt = self.cache is not None and not _is_all_floats(inputs)
                    keys = _digests(inputs)
                    if in_doubt and (known := vectors.known(keys)):
                        vectors.confirm(keys[known[0]], self.encode(take(inputs, known[:1])))
                        in_doubt = False
                    rows.append(vectors.get(keys, partial(self._encode_new, inputs, precision))[1])
        finally:
            self.encoder.to(home)
            if vectors is not None:
                vectors.write()
        return torch.cat(rows) if rows else torch.empty(0, 0)

    def prepared(self, inputs: Any, views: object) -> Any:
        """A plain view made by `views`, as the encoder takes it."""
        weights = next(self.encoder.parameters(), torch.empty(0))
        inputs = map_floats(lambda tensor: tensor.to(weights.dtype), inputs)
        if self.side is None:
            return inputs
        if isinstance(views, ImageViews):
            return views.unnormalised(inputs)
        if torch.is_tensor(inputs) and inputs.ndim == 4:
            images = inputs / 255 if inputs.dtype == torch.uint8 else inputs
            if torch.compiler.is_exporting() or (images.min() >= 0 and images.max() <= 1):
                return images
        raise ValueError(
            "An encoder by name normalises images itself, so it needs batches of shape "
            "(N, C, H, W) with values from 0 to 1, or uint8. Pass a module to use other inputs."
        )

    def _batches(
        self, data: Source, split: str, share: Tensor, device: torch.device
    ) -> Iterator[Any]:
        read = getattr(data, "read_again", None) if self.side and self.reads_files else None
        if read and (images := read(self.side, split, share)) is not None:
            return (self.prepared(each.to(device), None) for each in images)
        views = getattr(data, "views", None)
        return (self.prepared(inputs, views) for inputs, _ in data.batches(split, share, device))

    def _encode_new(
        self, inputs: Any, precision: Precision, places: list[int]
    ) -> Iterator[tuple[list[int], Tensor]]:
        step = images_at_once(self.side, precision.device) if self.side else len(places)
        for some in (places[start : start + step] for start in range(0, len(places), step)):
            whole = len(some) == len(next(columns(inputs)))
            yield some, precision(self.encode, inputs if whole else take(inputs, some))

    def _name(self, inputs: Any, precision: Precision) -> str:
        """A digest of the encoder's weights, and of what it does with them."""
        if self.cache is None:
            return ""
        weights = hashlib.sha256()
        for tensor in (*self.encoder.parameters(), *self.encoder.buffers()):
            weights.update(_bytes(tensor.reshape(1, -1))[0])
        layers = [(name, type(each).__name__) for name, each in self.encoder.named_modules()]
        parts: list[Any] = [
            weights.hexdigest(),
            layers,
            self._layer_name,
            self.side,
            precision.allowed,
        ]
        if _is_all_floats(inputs):
            # Weights do not show a changed `forward`; its answer to a fixed input does. Three
            # digits leave room for another machine's rounding.
            generator = torch.Generator().manual_seed(0)
            probe = map_floats(
                lambda t: torch.rand(t.shape, generator=generator).to(t), take(inputs, [0])
            )
            answer = self.encode(probe)[0].cpu()
            summary = torch.rand(3, len(answer), generator=generator) @ answer.abs()
            parts += len(answer), [f"{x:.3g}" for x in summary.tolist()]
        return digest_of(*parts)


def _is_all_floats(inputs: Any) -> bool:
    return all(torch.is_tensor(each) and each.is_floating_point() for each in columns(inputs))


def _bytes(tensor: Tensor) -> Any:
    """A buffer for each row, of any dtype."""
    return tensor.detach().cpu().reshape(len(tensor), -1).contiguous().view(torch.uint8).numpy()


def _digests(inputs: Any) -> list[bytes]:
    parts = list(columns(inputs))
    form: list[Any] = [(each.dtype, each.shape[1:]) for each in parts if torch.is_tensor(each)]
    form += sorted(inputs) if isinstance(inputs, Mapping) else ()
    digests = [hashlib.sha256(repr(form).encode()) for _ in range(len(parts[0]))]
    for part in parts:
        rows = _bytes(part) if torch.is_tensor(part) else [repr(each).encode() for each in part]
        for digest, row in zip(digests, rows, strict=True):
            digest.update(row)
    return [digest.digest()[:16] for digest in digests]


def _mean_of_real_tokens(states: Tensor, inputs: Any) -> Tensor:
    if not (isinstance(inputs, Mapping) and "attention_mask" in inputs):
        return states
    mask = inputs["attention_mask"].unsqueeze(2)
    return (states * mask).sum(1) / mask.sum(1).clamp_min(1)
