"""From a table's rows to features: its texts by a sentence model, beside its other columns."""

import gc
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from al_lightning.core.catalog import SampleId
from al_lightning.inputs.encoders.base import Encoder, Step
from al_lightning.inputs.encoders.texts import SentenceEncoder
from al_lightning.inputs.tables import Table, open_like
from al_lightning.inputs.tables.columns import words_in

_ROWS_IN_A_STEP, _CHARACTERS_IN_A_STEP = 4096, 200_000
_MOST_SUMMED_UP = 100_000
_WORDS_IN_A_SENTENCE = 5

Cells = Mapping[str, Sequence[str]]


class TableEncoder(Encoder):
    """Encodes the columns that a table learns from, and no other.

    Args:
        name: of the sentence model, if there is text.
        exact: never compute in half precision.
        layout: the pool's columns and how to read them. `fit` sets it, as it does the next two.
        summaries: of each column that is not text.
        text_weight: of the texts, beside those columns.
        cache: a folder for the texts' vectors.
    """

    kind = "table"

    def __init__(
        self,
        name: str | None = None,
        exact: bool = False,
        layout: dict[str, Any] | None = None,
        summaries: dict[str, list[Any]] | None = None,
        text_weight: float = 1.0,
        cache: Path | None = None,
    ) -> None:
        self.sentences, self.exact = SentenceEncoder(name, exact, cache), exact
        self.layout, self.summaries, self.text_weight = layout or {}, summaries or {}, text_weight
        self._fitted: Table | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "name": self.sentences.name,
            "exact": self.exact,
            "layout": self.layout,
            "summaries": self.summaries,
            "text_weight": self.text_weight,
        }

    @property
    def weights(self) -> str | None:
        return self.sentences.weights if self._text_columns else None

    def unload(self) -> None:
        self.sentences = SentenceEncoder(self.sentences.name, self.exact, self.sentences.cache)
        gc.collect()  # a model refers to itself

    def fit(self, pool: Table) -> None:
        if pool is self._fitted:
            return
        self._fitted, self.layout, self.summaries = pool, pool.layout, {}
        stride = 1 + len(pool.ids) // _MOST_SUMMED_UP
        for name, cells in pool.keyed.items():
            if pool.kinds[name] != "text":
                from al_lightning.inputs.encoders.columns import summary_of  # slow to import

                self.summaries[name] = summary_of(pool.kinds[name], cells[::stride])
        words = [
            words_in(text) for text in self._texts(pool.keyed, range(0, len(pool.ids), stride))
        ]
        # Sentences say more than all the other columns. A name or a phrase is one column more.
        wordy = any(words) and sum(words) >= _WORDS_IN_A_SENTENCE * sum(map(bool, words))
        self.text_weight = 2 * math.sqrt(len(self.summaries)) if wordy and self.summaries else 1.0

    def open(self, samples: Any) -> Table:
        if isinstance(samples, Table):
            return samples
        one_text = isinstance(samples, str) and not _names_a_file(samples)
        return open_like(
            [samples] if one_text or isinstance(samples, dict) else samples, self.layout
        )

    @property
    def gives_measurements(self) -> bool:
        return bool(self.summaries) and self.text_weight == 1

    def of_phrases(self, phrases: Sequence[str], width: int) -> Tensor:
        """Features of this width for bare texts, with zeros for all other columns."""
        vectors = self.sentences(phrases)
        return F.pad(vectors, (0, width - vectors.shape[1]))

    def __call__(self, samples: Any) -> Tensor:
        table = self.open(samples)
        return torch.cat([step.features for step in self.steps(table, table.ids)])

    def raw(self, catalog: Table, ids: Sequence[SampleId]) -> Cells:
        rows = catalog.rows(ids)
        return {name: [cells[row] for row in rows] for name, cells in catalog.keyed.items()}

    def of_raw(self, raw: Cells) -> Tensor | None:
        if raw.keys() != self.layout["forms"].keys():
            return None
        rows = range(len(next(iter(raw.values()))))
        try:
            return self._features(raw, rows, self._texts(raw, rows), self._transformers())
        except ValueError:  # a column is now of another kind
            return None

    def steps(self, catalog: Table, ids: Sequence[SampleId]) -> Iterator[Step]:
        transformers, start = self._transformers(), 0
        while start < len(ids):
            rows = catalog.rows(ids[start : start + _ROWS_IN_A_STEP])
            texts = _first_of(self._texts(catalog.keyed, rows))
            before, some = len(self.sentences.vectors.encoded), ids[start : start + len(texts)]
            features = self._features(catalog.keyed, rows[: len(texts)], texts, transformers)
            yield Step(len(some), [*some], features, len(self.sentences.vectors.encoded) > before)
            start += len(some)

    @property
    def _text_columns(self) -> list[str]:
        return [name for name, (kind, _) in self.layout["forms"].items() if kind == "text"]

    def _texts(self, table: Cells, rows: Sequence[int]) -> list[str]:
        columns = [cells for name, cells in table.items() if name in self._text_columns]
        return ["\n".join(cells[row] for cells in columns if cells[row]) for row in rows]

    def _transformers(self) -> dict[str, Callable[[Sequence[str]], Any]]:
        if not self.summaries:
            return {}
        from al_lightning.inputs.encoders.columns import transformer_of

        forms = self.layout["forms"]
        return {name: transformer_of(forms[name][0], each) for name, each in self.summaries.items()}

    def _features(
        self, cells: Cells, rows: Sequence[int], texts: list[str], transformers: dict[str, Any]
    ) -> Tensor:
        parts = [self.text_weight * self.sentences(texts)] if self._text_columns else []
        for name, transform in transformers.items():
            parts.append(torch.from_numpy(transform([cells[name][row] for row in rows])))
        if self.summaries:  # the model goes by a row's direction, which this makes tell its size
            parts.append(torch.full((len(parts[0]), 1), 3 * math.sqrt(len(self.summaries))))
        return torch.cat(parts, 1)


def _first_of(texts: list[str]) -> list[str]:
    """As many as take seconds to encode."""
    characters = 0
    for count, text in enumerate(texts, 1):
        if (characters := characters + len(text)) > _CHARACTERS_IN_A_STEP:
            return texts[:count]
    return texts


def _names_a_file(text: str) -> bool:
    """A misspelt path must not be classified as a text."""
    suffixes = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")
    try:
        return text.lower().endswith(suffixes) or (bool(text) and Path(text).exists())
    except (OSError, ValueError):  # too long for a name, or with a null in it
        return False
