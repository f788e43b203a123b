"""The pass over the pool, and the selection that follows it."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from al_lightning.callbacks.features import Frozen
from al_lightning.callbacks.last_cycle import MOST_KEPT_VALUES, LastCycle
from al_lightning.callbacks.predictor import Predictor, predicting
from al_lightning.callbacks.progress import with_progress
from al_lightning.core.scan import Scan, broken_rows
from al_lightning.core.selector import Pointwise, Selector, shuffled
from al_lightning.core.source import Source
from al_lightning.core.task import Task
from al_lightning.core.text import brief
from al_lightning.ops.ranks import Ranks

_BATCHES_PER_CHUNK = 64
_NONE = torch.empty(0, dtype=torch.int64)


class Scorer:
    """Each rank scans its share of the pool, and rank 0 selects.

    Args:
        features: frozen features, used in place of the module's.
        candidates: score only this many unlabeled samples, drawn afresh in each round.
    """

    def __init__(
        self,
        trainer: Any,
        predictor: Predictor,
        ranks: Ranks,
        last_cycle: LastCycle,
        features: Frozen | None,
        candidates: int | None,
    ) -> None:
        self.trainer, self.predictor, self.ranks = trainer, predictor, ranks
        self.last_cycle, self.features, self.candidates = last_cycle, features, candidates
        self.source: Source = trainer.datamodule
        own_task = getattr(predictor.module, "task", None)
        self.task = own_task if isinstance(own_task, Task) else self.source.task
        self.device: torch.device = trainer.strategy.root_device
        self.scores: Any = None
        """On rank 0, the (positions, scores) of the last round, if it had scores."""
        self.score_means: dict[str, float] = {}
        self.kept: tuple[Tensor, Tensor] | None = None

    def needs_from_module(self, selector: Selector) -> set[str]:
        supplied = {"previous_logits", *["features"] * (self.features is not None)}
        return set(selector.needs) - supplied

    def collect(
        self, positions: Tensor, work: Callable[[Tensor], Iterable[dict[str, Tensor]]]
    ) -> dict[str, Tensor]:
        """`Ranks.collect`, with the module ready to predict."""
        self.ranks.copy_buffers_from_first(self.predictor.module)
        with predicting(self.trainer):
            return self.ranks.collect(positions, work)

    def outputs(self, positions: Tensor, names: list[str]) -> dict[str, Tensor]:
        """On rank 0, the named tensors that the module has, for a few sorted positions."""

        def scan(share: Tensor) -> Iterator[dict[str, Tensor]]:
            for inputs, _ in self.source.batches("pool", share, self.device):
                outputs = self.predictor(inputs, names)
                yield {name: outputs[name] for name in names if name in outputs}

        tensors = self.collect(positions, scan)
        if self.features is not None and "features" in names and self.ranks.rank == 0:
            tensors["features"] = self.features.of(positions)
        return tensors

    def pick(
        self,
        selector: Selector,
        count: int,
        seed: int,
        asked: Tensor = _NONE,
        withheld: Tensor = _NONE,
    ) -> Tensor:
        """The positions to label, on every rank.

        Args:
            asked: unlabeled samples that selectors treat as labeled, as they were requested before.
            withheld: unlabeled samples that selectors do not see.
        """
        pool, positions = self.source.pool, self.source.pool.unlabeled
        if len(asked) or len(withheld):
            positions = positions[~torch.isin(positions, torch.cat([asked, withheld]))]
        if self.candidates is not None:
            generator = torch.Generator().manual_seed(seed + 1)
            positions = shuffled(positions, generator)[: max(self.candidates, count)].sort().values
        if not isinstance(selector, Pointwise):
            positions = torch.cat([positions, pool.labeled, asked]).sort().values
        tensors = {}
        if self.needs_from_module(selector):
            tensors = self.collect(positions, lambda share: self._scan(selector, share, seed))
        picks, self.score_means = self.ranks.on_first(
            lambda: self._select(selector, count, seed, positions, tensors, asked)
        )
        return picks

    def _select(
        self,
        selector: Selector,
        count: int,
        seed: int,
        positions: Tensor,
        tensors: dict[str, Tensor],
        asked: Tensor,
    ) -> tuple[Tensor, dict[str, float]]:
        pool = self.source.pool
        if self.features is not None and "features" in selector.needs:
            tensors["features"] = self.features.of(positions)
        self.scores = (positions, tensors["score"]) if "score" in tensors else None
        labeled = (pool.cycles[positions] >= 0) | torch.isin(positions, asked)
        classes = None if len(asked) else pool.known_classes(positions[labeled])
        scan = Scan(
            {name: tensor.to(self.device) for name, tensor in tensors.items()},
            labeled.to(self.device),
            self.task,
            None if classes is None else classes.to(self.device),
        )
        rows = selector(scan, count, seed)
        terms = {name: each for name, each in tensors.items() if name.startswith("score_")}
        means = {f"pool_{name}": float(each.mean()) for name, each in terms.items()}
        means |= {f"picked_{name}": float(each[rows].mean()) for name, each in terms.items()}
        return positions[rows], means

    def _scan(self, selector: Selector, share: Tensor, seed: int) -> Iterator[dict[str, Tensor]]:
        """Named tensors for these positions; just `score`, for a pointwise selector."""
        compares = "previous_logits" in selector.needs
        previous = self.last_cycle.kept_logits(share) if compares else None
        rerun = compares and previous is None and self.last_cycle.weights is not None
        kept, start = [], 0
        for tensors in self._chunks(selector, share, seed, rerun):
            rows = slice(start, start := start + len(next(iter(tensors.values()))))
            if previous is not None:
                tensors["previous_logits"] = previous[rows].to(self.device)
            self._check_finite(tensors, share[rows])
            if compares and _worth_keeping(tensors["logits"], len(share)):
                kept.append(tensors["logits"].cpu())
            if isinstance(selector, Pointwise):
                tensors = self.score(selector, tensors, share[rows])
            yield tensors
        self.kept = (share, torch.cat(kept)) if kept else None

    def _chunks(
        self, selector: Selector, share: Tensor, seed: int, rerun_last_cycle: bool
    ) -> Iterator[dict[str, Tensor]]:
        """The outputs of many batches at a time, so that small batches add little overhead."""
        needs = self.needs_from_module(selector)
        dropout_seeds = range(seed, seed + getattr(selector, "passes", 0))
        earlier = self.last_cycle.network(self.predictor, self.device) if rerun_last_cycle else None
        total = math.ceil(len(share) / self.source.eval_batch_size)
        batches = self.source.batches("pool", share, self.device)
        # Filled in place: small tensors kept from each batch would scatter the large ones over the
        # heap, which slows a convolutional network by a tenth.
        chunk: dict[str, Tensor] = {}
        filled, room = 0, _BATCHES_PER_CHUNK * self.source.eval_batch_size
        for inputs, _ in with_progress(batches, total, "Scoring", self.trainer):
            everything = self.predictor.forward(inputs, needs, dropout_seeds)
            outputs = {name: everything[name] for name in needs}
            if earlier is not None:
                outputs["previous_logits"] = earlier(inputs)
            if any(each.ndim > 2 for each in outputs.values()):
                yield {name: each.float() for name, each in outputs.items()}
                continue
            chunk = chunk or {
                n: t.new_empty(room, *t.shape[1:], dtype=torch.float32) for n, t in outputs.items()
            }
            start, filled = filled, filled + len(next(iter(outputs.values())))
            for name in outputs:
                chunk[name][start:filled] = outputs[name]
            del everything, outputs
            if filled == room:
                yield chunk
                chunk, filled = {}, 0
        if filled:
            yield {name: each[:filled] for name, each in chunk.items()}

    def score(
        self, selector: Pointwise, tensors: dict[str, Tensor], positions: Tensor
    ) -> dict[str, Tensor]:
        """The `score` of these samples, and its named parts."""
        if self.features is not None and "features" in selector.needs:
            tensors["features"] = self.features.of(positions).to(self.device)
        unlabeled = torch.zeros(len(positions), dtype=torch.bool, device=self.device)
        with torch.autocast(self.device.type, enabled=False):
            scan = Scan(tensors, unlabeled, self.task)
            scores, parts = selector.score(scan), selector.parts(scan)
        if scores.shape != positions.shape:
            raise ValueError(f"{type(selector).__name__}.score must give one number a sample.")
        self._check_finite({"scores": scores}, positions)
        return {"score": scores} | {f"score_{name}": part for name, part in parts.items()}

    def _check_finite(self, tensors: dict[str, Tensor], positions: Tensor) -> None:
        for name, tensor in tensors.items():
            if rows := broken_rows(tensor):
                raise ValueError(
                    f"The {name} of samples {brief(self.source.pool.ids(positions[rows]))} are NaN "
                    "or infinite, so nothing was bought. Check those inputs, and whether training "
                    "diverged."
                )


def _worth_keeping(logits: Tensor, samples: int) -> bool:
    return logits.ndim <= 2 and samples * logits[0].numel() <= MOST_KEPT_VALUES
