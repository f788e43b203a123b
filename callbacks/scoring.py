"""The pass over the pool."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from al_lightning.callbacks.features import Frozen
from al_lightning.callbacks.last_cycle import MOST_KEPT_VALUES, LastCycle
from al_lightning.callbacks.predictor import Predictor, predicting
from al_lightning.callbacks.progress import with_progress
from al_lightning.callbacks.scored_pool import ScoredPool
from al_lightning.core.scan import Scan, broken_rows
from al_lightning.core.selector import Pointwise, Selector, shuffled
from al_lightning.core.source import Source
from al_lightning.core.task import Task
from al_lightning.core.text import brief
from al_lightning.ops.ranks import Ranks

_BATCHES_PER_CHUNK = 64
_NONE = torch.empty(0, dtype=torch.int64)


class Scorer:
    """Runs a module over the pool. Each rank takes its share, and rank 0 gets the results.

    Args:
        trainer: brings its precision and progress bar; None outside a fit.
        features: frozen features, used in place of the module's.
        candidates: score only this many unlabeled samples, drawn afresh in each round.
    """

    def __init__(
        self,
        source: Source,
        predictor: Predictor,
        device: torch.device,
        trainer: Any = None,
        features: Frozen | None = None,
        candidates: int | None = None,
    ) -> None:
        self.source, self.predictor, self.device, self.trainer = source, predictor, device, trainer
        self.features, self.candidates = features, candidates
        self.ranks = Ranks.of(trainer)
        own_task = getattr(predictor.module, "task", None)
        self.task = own_task if isinstance(own_task, Task) else source.task
        predictor.task = self.task

    def predicting(self) -> AbstractContextManager[None]:
        return predicting(self.predictor.module, self.trainer)

    def needs_from_module(self, selector: Selector) -> set[str]:
        supplied = {"previous_logits", *["features"] * (self.features is not None)}
        return set(selector.needs) - supplied

    def collect(
        self, positions: Tensor, work: Callable[[Tensor], Iterable[dict[str, Tensor]]]
    ) -> dict[str, Tensor]:
        """`Ranks.collect`, with the module ready to predict."""
        self.ranks.copy_buffers_from_first(self.predictor.module)
        with self.predicting():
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

    def scan(
        self,
        selector: Selector,
        count: int,
        seed: int,
        covered: Tensor = _NONE,
        hidden: Tensor = _NONE,
        last_cycle: LastCycle | None = None,
    ) -> ScoredPool:
        """All that the selector needs in order to pick `count` samples.

        Args:
            covered: unlabeled samples that it is to treat as labeled.
            hidden: unlabeled samples that it must not see.
            last_cycle: the model that COD compares with.
        """
        pool, positions = self.source.pool, self.source.pool.unlabeled
        if len(covered) or len(hidden):
            positions = positions[~torch.isin(positions, torch.cat([covered, hidden]))]
        if self.candidates is not None:
            generator = torch.Generator().manual_seed(seed + 1)
            positions = shuffled(positions, generator)[: max(self.candidates, count)].sort().values
        if not isinstance(selector, Pointwise):
            positions = torch.cat([positions, pool.labeled, covered]).sort().values
        tensors, kept = {}, list[Tensor]()
        if self.needs_from_module(selector):
            earlier = last_cycle or LastCycle()
            tensors = self.collect(
                positions, lambda s: self._pass(selector, s, seed, earlier, kept)
            )
        if self.features is not None and "features" in selector.needs and self.ranks.rank == 0:
            tensors["features"] = self.features.of(positions)
        labeled = (pool.cycles[positions] >= 0) | torch.isin(positions, covered)
        classes = None if len(covered) else pool.known_classes(positions[labeled])
        scan = Scan(tensors, labeled, self.task, classes)
        own_logits = (self.ranks.share(positions), torch.cat(kept)) if kept else None
        return ScoredPool(selector, positions, scan, self.device, seed, own_logits)

    def _pass(
        self, selector: Selector, share: Tensor, seed: int, earlier: LastCycle, kept: list[Tensor]
    ) -> Iterator[dict[str, Tensor]]:
        """Named tensors for these positions; just `score`, for a pointwise selector.

        Logits that the next cycle can compare with are added to `kept`.
        """
        compares = "previous_logits" in selector.needs
        previous = earlier.kept_logits(share) if compares else None
        rerun = compares and previous is None and earlier.weights is not None
        network, start = earlier.network(self.predictor, self.device) if rerun else None, 0
        for tensors in self._chunks(selector, share, seed, network):
            rows = slice(start, start := start + len(next(iter(tensors.values()))))
            if previous is not None:
                tensors["previous_logits"] = previous[rows].to(self.device)
            self._check_finite(tensors, share[rows])
            if compares and _worth_keeping(tensors["logits"], len(share)):
                kept.append(tensors["logits"].cpu())
            if isinstance(selector, Pointwise):
                tensors = self.score(selector, tensors, share[rows])
            yield tensors

    def _chunks(
        self, selector: Selector, share: Tensor, seed: int, earlier: Callable[[Any], Tensor] | None
    ) -> Iterator[dict[str, Tensor]]:
        """The outputs of many batches at a time, so that small batches add little overhead."""
        needs = self.needs_from_module(selector)
        dropout_seeds = range(seed, seed + getattr(selector, "passes", 0))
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
