"""Features of a whole pool from a frozen encoder, each computed once."""

import hashlib
import math
import os
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from al_lightning.callbacks.predictor import predicting
from al_lightning.callbacks.progress import with_progress
from al_lightning.core.cache import Cache
from al_lightning.core.source import Source
from al_lightning.ops.calling import as_vectors, in_mode, main_output, run
from al_lightning.ops.encoders import TimmEncoder
from al_lightning.ops.nested import columns, map_floats, take
from al_lightning.ops.taps import Tap, layer_named
from al_lightning.ops.views import ImageViews


class Embedding:
    """Pass it to `Acquisition(features=)`, or call it on a datamodule.

    The cache goes by the content of each prepared input. A changed file or transform is therefore
    never served a stale vector, and a renamed or copied file is not encoded again.

    Args:
        encoder: any module, or the name of a pretrained timm model.
        layer: take this layer's output, not the encoder's.
        size: for a timm model, the side at which images are encoded.
        cache: a folder, which holds one file for each encoder; None keeps nothing.
    """

    def __init__(
        self,
        encoder: nn.Module | str,
        *,
        layer: str | None = None,
        size: int | None = None,
        cache: str | os.PathLike[str] | None = "al_cache",
    ) -> None:
        if not isinstance(encoder, nn.Module | str):
            raise TypeError(f"encoder must be an nn.Module or a timm name, not {encoder!r}.")
        self.encoder = TimmEncoder(encoder, size) if isinstance(encoder, str) else encoder
        self.layer = None if layer is None else layer_named(self.encoder, layer)
        self.cache = None if cache is None else Path(cache)

    def __call__(
        self, data: Source, device: torch.device | str | None = None, split: str = "pool"
    ) -> Tensor:
        """A float32 row for each sample of the pool, on the CPU. A GPU is used if there is one."""
        device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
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
        total, cache, rows = math.ceil(len(share) / data.eval_batch_size), None, bytearray()
        batches = with_progress(data.batches(split, share, device), total, "Embedding", trainer)
        try:
            with (
                predicting(trainer.lightning_module, trainer) if trainer else nullcontext(),
                torch.autocast(device.type, enabled=False),
                torch.no_grad(),
                in_mode(self.encoder.to(device), training=False),
            ):
                for inputs, _ in batches:
                    inputs = self.prepared(inputs, getattr(data, "views", None))
                    cache = cache or Cache(self._cache_file(inputs))
                    rows += b"".join(self._vectors(inputs, cache))
        finally:
            self.encoder.to(home)
            if cache is not None:
                cache.write()
        return torch.from_numpy(np.frombuffer(rows, np.float32)).view(len(share), -1 if rows else 0)

    def prepared(self, inputs: Any, views: object) -> Any:
        """A plain view made by `views`, as the encoder takes it."""
        weights = next(self.encoder.parameters(), torch.empty(0))
        inputs = map_floats(lambda tensor: tensor.to(weights.dtype), inputs)
        if not isinstance(self.encoder, TimmEncoder):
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

    def _vectors(self, inputs: Any, cache: Cache) -> list[bytes]:
        keys = _digests(inputs)
        vectors = cache.get(keys)
        if new := {key: row for row, key in enumerate(keys) if key not in vectors}:
            fresh = self.encode(inputs if len(new) == len(keys) else take(inputs, [*new.values()]))
            computed = dict(zip(new, map(bytes, fresh.cpu().contiguous().numpy()), strict=True))
            cache.add(computed.items())
            vectors |= computed
        return [vectors[key] for key in keys]

    def _cache_file(self, inputs: Any) -> Path | None:
        """Named for the encoder's weights, and for what it does with them."""
        if self.cache is None:
            return None
        digest = hashlib.sha256()
        for tensor in (*self.encoder.parameters(), *self.encoder.buffers()):
            digest.update(_bytes(tensor.reshape(1, -1))[0])
        # Weights do not show a changed `forward`; its answer to a fixed input does. Three digits
        # leave room for another machine's rounding.
        generator = torch.Generator().manual_seed(0)
        probe = map_floats(
            lambda t: torch.rand(t.shape, generator=generator).to(t), take(inputs, [0])
        )
        answer = self.encode(probe)[0].cpu()
        summary = torch.rand(3, len(answer), generator=generator) @ answer.abs()
        digest.update(
            " ".join([str(len(answer)), *(f"{x:.3g}" for x in summary.tolist())]).encode()
        )
        return self.cache / f"{digest.hexdigest()[:24]}.sqlite"


def _bytes(tensor: Tensor) -> Any:
    """A buffer for each row, of any dtype."""
    return tensor.detach().cpu().reshape(len(tensor), -1).contiguous().view(torch.uint8).numpy()


def _digests(inputs: Any) -> list[bytes]:
    parts = list(columns(inputs))
    form = [(each.dtype, each.shape[1:]) for each in parts if torch.is_tensor(each)]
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
