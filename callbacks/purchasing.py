"""Getting a cycle's labels: what to ask for, and whom."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from al_lightning.callbacks.bookkeeper import Bookkeeper
from al_lightning.callbacks.scoring import Scorer
from al_lightning.core.oracle import Oracle
from al_lightning.core.selector import Selector
from al_lightning.labels.ledger import Request
from al_lightning.labels.people import People
from al_lightning.labels.requests import items_of, write_request
from al_lightning.labels.standing import Standing
from al_lightning.labels.validation import FORESEEN, in_drawing_order, learning_curve


@dataclass
class Purchasing:
    """Every rank makes the same calls, and ends with the same pool."""

    scorer: Scorer
    books: Bookkeeper
    oracle: Oracle | People | None
    oracle_batch_size: int | None
    class_count: int | None
    validation_share: float

    def request(
        self, cycle: int, budget: int, selector: Selector, seed: int
    ) -> tuple[Request, bool]:
        """This cycle's request, which is on record when it returns, and whether it took scoring."""
        ranks, held = self.scorer.ranks, self.books.holdings
        if (request := ranks.on_first(lambda: self.books.ledger.requests().get(cycle))) is not None:
            return request, False
        pool = self.scorer.source.pool
        count = max(budget - len(pool.labeled) - len(held.validation) - held.pending, 0)
        at_random = min(int(self.validation_share * budget) - held.validation_asked, count)
        asked, validation = torch.tensor(held.unanswered, dtype=torch.int64), []
        free = pool.unlabeled[~torch.isin(pool.unlabeled, asked)]
        if at_random > 0:
            validation = in_drawing_order(pool.ids(free), at_random)
        count, picks = min(count, len(free)) - len(validation), []
        if count > 0:
            picks = pool.ids(
                self.scorer.pick(selector, count, seed, asked, self._positions(validation))
            )
        request = Request([*picks, *validation], validation, {})
        ranks.on_first(lambda: self.books.account.record_request(request, cycle))
        return request, count > 0

    def buy(self, cycle: int, request: Request) -> bool:
        """Whether there is something new to train on. If not, people have yet to answer."""
        ranks, oracle = self.scorer.ranks, self.oracle
        if not isinstance(oracle, People):
            terms = (oracle, self.oracle_batch_size, self.class_count)
            ranks.on_first(lambda: self.books.account.buy(cycle, *terms))
            self.books.refresh_pool(cycle)
            return True
        self.books.refresh_pool(cycle)
        untouched = ranks.on_first(lambda: Standing(self.books.ledger).untouched(cycle))
        if untouched:
            self._ask_people(oracle, cycle, request)
        nothing_to_learn = (
            cycle == 0 and self.books.holdings.pending and not len(self.scorer.source.pool.labeled)
        )
        return not (untouched or nothing_to_learn)

    def validation_accuracy(self, last_budget: int) -> dict[str, float]:
        """Put the model's classes for the present and future validation samples on record."""
        pool, ranks = self.scorer.source.pool, self.scorer.ranks
        everything = pool.ids(torch.arange(len(pool)))
        foreseen = in_drawing_order(
            everything, max(FORESEEN, int(2 * self.validation_share * last_budget))
        )
        known = torch.tensor([*self.books.holdings.validation], dtype=torch.int64)
        positions = torch.cat([self._positions(foreseen), known]).unique()
        outputs = self.scorer.outputs(positions, ["logits"])

        def record() -> dict[str, float]:
            count = len(pool.classes) if pool.classes else None
            classes = map(pool.decode, outputs["logits"][:, :count].argmax(1).tolist())
            self.books.ledger.record_predictions(
                len(pool.labeled), dict(zip(pool.ids(positions), classes, strict=True))
            )
            curve = [
                each
                for each in learning_curve(self.books.ledger)
                if each.labels == len(pool.labeled)
            ]
            return {"val_accuracy": curve[0].accuracy} if curve and len(known) else {}

        return ranks.on_first(record)

    def _ask_people(self, people: People, cycle: int, request: Request) -> None:
        source, classes = self.scorer.source, self.scorer.source.pool.classes or []
        positions = self._positions(request.samples).sort().values
        trained = cycle and self.class_count and classes
        logits = self.scorer.outputs(positions, ["logits"]).get("logits") if trained else None

        def write() -> None:
            pictures = map(source.picture, positions.tolist())
            pairs = zip(source.pool.ids(positions), pictures, strict=True)
            items = list(items_of(request, pairs, logits, classes))
            write_request(people.folder, cycle + 1, items, classes, source.folder)

        self.scorer.ranks.on_first(write)

    def _positions(self, samples: list[Any]) -> Tensor:
        found = map(self.scorer.source.pool.position, samples)
        return torch.tensor([each for each in found if each is not None], dtype=torch.int64)
