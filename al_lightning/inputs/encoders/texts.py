"""From texts of any length to features, by a sentence model."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.core.catalog import content_key
from al_lightning.core.extras import require
from al_lightning.inputs.embedding import Precision, Vectors, best_device, digest_of
from al_lightning.inputs.encoders.base import confirm_unchanged, located, weights_of
from al_lightning.inputs.encoders.pretrained import quiet_transformers
from al_lightning.ops.encoders import place_of

DEFAULT_TEXT_ENCODER = "ibm-granite/granite-embedding-107m-multilingual"
_LONGEST_WINDOW, _SPARE_TOKENS = 512, 8
_BYTES_IN_A_BATCH = {"cpu": 6_000, "cuda": 100_000}


class SentenceEncoder:
    """A text that is too long for the model is read in windows, whose vectors are averaged.

    Args:
        name: any model that sentence-transformers loads, on the hub or in a folder.
        exact: never compute in half precision.
        cache: a folder for the vectors.
    """

    def __init__(self, name: str | None, exact: bool = False, cache: Path | None = None) -> None:
        self.name, self.cache = located(name or DEFAULT_TEXT_ENCODER), cache
        self.device = best_device()
        self._precision = Precision(self.device, exact)

    @cached_property
    def weights(self) -> str:
        return weights_of(self.name)

    @cached_property
    def model(self) -> Any:
        library = require("sentence_transformers", "text", "Learning from text")
        try:
            with quiet_transformers(), torch.random.fork_rng([]):
                return library.SentenceTransformer(
                    place_of(self.name),
                    device=str(self.device),
                    model_kwargs={"dtype": torch.float32},
                )
        except Exception as error:  # the hub's client and the loaders raise many kinds
            why = str(error).strip().partition("\n")[0]
            raise ValueError(f"Cannot load {self.name} as a sentence model: {why}") from error

    @cached_property
    def vectors(self) -> Vectors:
        shaped_by = (self.weights, _LONGEST_WINDOW, self._precision.allowed)
        return Vectors(self.cache, digest_of(*shaped_by))

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """A row of unit length for each text."""
        keys = [content_key(text.encode(errors="replace")).encode() for text in texts]
        try:
            return self.vectors.get(keys, partial(self._encode_new, texts))[1]
        finally:
            self.vectors.write()

    def windows(self, text: str) -> list[str]:
        """Parts of equal length that each fit the model, and together make the text."""
        room = min(self.model.max_seq_length or _LONGEST_WINDOW, _LONGEST_WINDOW) - _SPARE_TOKENS
        tokenizer = self.model.tokenizer
        # No token is shorter than a byte, and a model with a plain table of words has no limit.
        if _bytes_in(text) <= room or not callable(tokenizer):
            return [text]
        spans = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in spans["offset_mapping"]]
        count = -(-len(starts) // room)
        cuts = [starts[part * len(starts) // count] for part in range(1, count)]
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    def _encode_new(
        self, texts: Sequence[str], places: list[int]
    ) -> Iterator[tuple[list[int], Tensor]]:
        if not self.vectors.encoded:
            confirm_unchanged(self.vectors, self._encode(["A fixed sentence."]), self.name)
        parts = [(row, each) for row, n in enumerate(places) for each in self.windows(texts[n])]
        parts.sort(key=lambda part: _bytes_in(part[1]))  # so that batches need little padding
        encoded = [self._precision(self._encode, batch) for batch in self._batches(parts)]
        rows = torch.tensor([row for row, _ in parts])
        shares = torch.tensor([1.0 + len(window) for _, window in parts])[:, None]
        vectors = F.normalize(torch.cat(encoded).cpu()) * shares
        summed = vectors.new_zeros(len(places), vectors.shape[1]).index_add_(0, rows, vectors)
        yield places, F.normalize(summed)

    def _batches(self, parts: list[tuple[int, str]]) -> Iterator[list[str]]:
        batch: list[str] = []
        for _, window in parts:
            if len(batch) * (_bytes_in(window) + 16) > _BYTES_IN_A_BATCH[self.device.type]:
                yield batch
                batch = []
            batch.append(window)
        yield batch

    def _encode(self, batch: list[str]) -> Tensor:
        return self.model.encode(
            batch, batch_size=len(batch), convert_to_tensor=True, show_progress_bar=False
        ).clone()


def _bytes_in(text: str) -> int:
    return len(text.encode(errors="replace"))
