"""The round inside a fit. Rank 0 keeps the ledger, and every rank's pool follows it."""

import uuid
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from al_lightning.callbacks.last_cycle import LastCycle
from al_lightning.callbacks.pool_feed import PoolFeed
from al_lightning.callbacks.run_files import Plan, check_plan, checkpoint_beside, new_ledger_path
from al_lightning.callbacks.scored_pool import ScoredPool
from al_lightning.callbacks.scoring import Scorer
from al_lightning.callbacks.state import RunState
from al_lightning.core.catalog import SampleId
from al_lightning.core.namespaces import announce, namespace_of
from al_lightning.core.oracle import Oracle
from al_lightning.core.selector import Selector
from al_lightning.labels import Changes, Ledger, LedgerError, People, Request
from al_lightning.labels.answers import Answer, add_answers
from al_lightning.labels.oracle import OracleCall
from al_lightning.labels.request_files import write_request
from al_lightning.labels.requests import present_in, read_requests
from al_lightning.labels.round import Round
from al_lightning.labels.samples import PENDING, Sample, having, latest_round
from al_lightning.labels.schema import chunks
from al_lightning.labels.teaching import take_given
from al_lightning.labels.validation import learning_curve
from al_lightning.ops.guesses import best_classes

# Loader workers of a killed run keep its lock until they notice, within 5 seconds.
LOCK_PATIENCE = 8
_NOT_OF_A_CYCLE = "SELECT number FROM requests WHERE cycle IS NULL"


class SharedRound:
    """Every rank makes the same calls, in the same order.

    Args:
        scorer: has the pool, the module and the ranks.
        oracle: None reveals the dataset's targets.
        class_count: how many classes the network tells apart, if that is fixed.
    """

    def __init__(
        self, scorer: Scorer, oracle: Oracle | People | None, class_count: int | None
    ) -> None:
        self.scorer, self.oracle, self.class_count = scorer, oracle, class_count
        self.source, self.pool, self.on_first = (
            scorer.source,
            scorer.source.pool,
            scorer.ranks.on_first,
        )

    def open(self, path: Path | None, state: RunState, plan: Plan, fit: ExitStack) -> None:
        """Hold the ledger until `fit` is closed, and note its place and its run in `state`."""
        state.ledger, state.run = self.on_first(lambda: self._open(path, state, plan, fit))
        self.pool.ledger = Path(state.ledger)
        self.update_pool(state.cycle)
        if state.answers is not None:
            now = self.on_first(lambda: sum(each.kind == "label" for each in self.ledger.entries()))
            state.labels, state.answers = (
                self.labels.checksum if now == state.answers else None,
                None,
            )

    def update_pool(self, cycle: int) -> None:
        self.labels = self.on_first(lambda: self._feed.update(cycle))
        self.labels.apply_to(self.pool)

    def begin_training(self) -> str:
        """An id for training from the first cycle, which the run's earlier checkpoints lack."""
        training = self.on_first(lambda: uuid.uuid4().hex)
        self.on_first(lambda: self.ledger.update_settings(training=training))
        return training

    def mark_finished(self) -> None:
        self.on_first(lambda: self.ledger.update_settings(finished=True))

    def recorded_request(self, cycle: int) -> Request | None:
        def find() -> Request | None:
            with self.ledger.transaction() as db:
                return next(iter(read_requests(db, "cycle = ?", cycle)), None)

        return self.on_first(find)

    def new_request(
        self, cycle: int, budget: int, share: float, selector: Selector, seed: int, last: LastCycle
    ) -> tuple[Request, ScoredPool | None]:
        """Pick up to the budget, and put that on record."""
        pool, scored = self.pool, None
        count = max(budget - len(pool.labels) - len(pool.validation) - self.labels.awaited, 0)
        count *= self.oracle is not None or self.source.has_targets
        draft = self.on_first(lambda: self._round.draft(count, share, self._barred))
        if draft.to_pick:
            self.scorer.ranks.on_each(self._heed_sigterm)
            covered, hidden = pool.positions(draft.unlabeled), pool.positions(draft.hidden)
            scored = self.scorer.scan(selector, draft.to_pick, seed, covered, hidden, last)

        def pick(count: int, passed: list[SampleId]) -> list[SampleId]:
            assert scored is not None
            return pool.ids(scored.pick(count, pool.positions(passed)))

        request = self.on_first(lambda: self._round.request(draft, pick, cycle))
        assert request is not None
        return request, scored

    def get_answers(self, request: Request, batch_size: int | None) -> bool:
        """Whether there is something new to train on. If not, people have yet to answer."""
        assert request.cycle is not None
        self.scorer.ranks.on_each(self._heed_sigterm)
        if not isinstance(self.oracle, People):
            self.on_first(lambda: self._ask_oracle(request, batch_size))
            self.update_pool(request.cycle)
            return True
        self.update_pool(request.cycle)
        if self.on_first(lambda: self._round.awaits(request)):
            self._ask_people(self.oracle, request)
            return False
        return bool(request.cycle or self.pool.labels or not self.labels.awaited)

    def validation_accuracy(self, most_validation: int) -> dict[str, float]:
        """Put the model's classes for the present and future validation samples on record."""
        pool = self.pool
        positions = pool.positions(self.on_first(lambda: self._round.foreseen(most_validation)))
        positions = positions.sort().values
        outputs = self.scorer.outputs(positions, ["logits"])

        def record() -> dict[str, float]:
            numbers = outputs["logits"][:, : len(pool.classes or ()) or None].argmax(1).tolist()
            ids = [self._feed.class_ids[n] for n in numbers] if pool.classes else numbers
            classes = dict(zip(pool.ids(positions), ids, strict=True))
            self._round.record_model(len(pool.labels), self.labels.training_checksum, classes)
            with self.ledger.transaction() as db:
                curve = learning_curve(db, fewest_labels=len(pool.labels))
            return {"val_accuracy": curve[0].accuracy} if curve and pool.validation else {}

        return self.on_first(record)

    # On rank 0.

    def _open(
        self, path: Path | None, state: RunState, plan: Plan, fit: ExitStack
    ) -> tuple[str, str]:
        path = self._place(path, state, plan)
        self.ledger = ledger = Ledger(path, create=True)
        fit.enter_context(ledger.lock(LOCK_PATIENCE, f"Another run is using the ledger {path}."))
        check_plan(ledger, plan)
        say, pool = partial(announce, self.scorer.trainer), self.pool
        self._round = Round(ledger, self.source.catalog, say)
        self._feed = PoolFeed(self._round, self.source, self.class_count)
        self._barred = pool.ids(pool.reserved)
        with ledger.transaction(write=True):
            settings = ledger.settings()
            run = settings.get("run") or uuid.uuid4().hex
            ledger.update_settings(run=run, plan=settings.get("plan", {}) | plan, finished=False)
            self._feed.number_classes()
        if pool.ledger != ledger.path:
            for line in self._take_given(state.cycle).details:
                say(f"From labeled=: {line}")
        for line in self._reveal_again().details if self.oracle is None else ():
            say(f"From the dataset's targets: {line}")
        if elsewhere := self._round.samples(f"{PENDING} AND request IN ({_NOT_OF_A_CYCLE})"):
            say(f"{len(elsewhere)} samples are still with people, and count towards the budgets.")
        if isinstance(self.oracle, People):
            self._round.collect(self.oracle)
        self._round.say_unused()
        return str(ledger.path), run

    def _place(self, path: Path | None, state: RunState, plan: Plan) -> Path:
        if state.ledger is not None:
            path = path or Path(state.ledger)
            if not path.is_file():
                raise LedgerError(
                    f"The checkpoint's labels are in a ledger, and there is none at {path}. Pass "
                    "its present place as ledger=."
                )
            if Ledger(path).settings().get("run") != state.run:
                raise LedgerError(f"The checkpoint and the ledger {path} are of different runs.")
        if path is None or not path.exists():
            labeled, budget = len(self.pool.labels) + len(self.pool.validation), plan["budgets"][0]
            if labeled > budget:
                raise ValueError(
                    f"The pool already has {labeled} labels, over the first budget of {budget}. "
                    "Budgets are totals. For a new experiment, make a new datamodule."
                )
            path = path or new_ledger_path(self.scorer.trainer.default_root_dir, self.source, plan)
            checkpoint_beside(path).unlink(missing_ok=True)
        return path

    def _take_given(self, cycle: int) -> Changes:
        pool = self.pool
        labels = {**pool.labels, **pool.validation}
        by_id = dict(zip(pool.ids(torch.tensor([*labels])), labels.values(), strict=True))
        given = {
            each: None if (label := by_id[each.id]) is None else self._feed.stored(label, True)
            for each in self.source.catalog.sightings([*by_id])
        }
        with self.ledger.transaction(write=True) as db:
            own = read_requests(db, "cycle = ?", cycle)
            validation = set(pool.ids(torch.tensor([*pool.validation])))
            return take_given(db, given, validation, own[0].number if own else latest_round(db))

    def _ask_oracle(self, request: Request, batch_size: int | None) -> None:
        pending = [each for each in self._round.pending() if each.request == request.number]
        if callable(self.oracle):
            for asked in chunks(pending, batch_size or len(pending)):
                OracleCall(self.ledger, asked, self._feed.stored, self._heed_sigterm)(self.oracle)
        else:
            self._reveal(pending, {})

    def _heed_sigterm(self) -> None:
        """Lightning only notes the signal, and would act on it after the next batch."""
        if self.scorer.trainer.received_sigterm:
            raise namespace_of(self.scorer.trainer).utilities.exceptions.SIGTERMException

    def _reveal(self, asked: list[Sample], before: dict[int, Any]) -> Changes:
        """Record the dataset's targets, where they are not what it gave `before`."""
        changes = Changes()
        if asked and self.source.has_targets:
            targets = self.source.reveal(self.pool.positions(s.name for s in asked).tolist())
            answers = [
                Answer(s.row, s.name, "label", None if t is None else self._feed.stored(t, True))
                for s, t in zip(asked, targets, strict=True)
            ]
            news = [a for a in answers if a.sample not in before or before[a.sample] != a.label]
            with self.ledger.transaction(write=True) as db:
                add_answers(db, news, "dataset", changes)
        return changes

    def _reveal_again(self) -> Changes:
        """A simulation's targets may have been put right since they were revealed."""
        with self.ledger.transaction() as db:
            query = "SELECT sample, label FROM answers WHERE source = 'dataset' ORDER BY id"
            before = {row: label for row, label in db.execute(query) if label is not None}
            revealed = [each for each in having(db, "id", before) if not each.missing]
        return self._reveal(revealed, before)

    def _ask_people(self, people: People, request: Request) -> None:
        pool = self.pool

        def present() -> list[SampleId]:
            with self.ledger.transaction() as db:
                return present_in(db, request.number)

        positions = pool.positions(self.on_first(present)).sort().values
        trained = request.cycle and self.class_count and pool.classes
        logits = self.scorer.outputs(positions, ["logits"]).get("logits") if trained else None

        def write() -> None:
            suggestions: dict[SampleId, Any] = {}
            if logits is not None:
                classes, ids = self.ledger.class_table(), self._feed.class_ids
                guesses = best_classes(logits, [classes.offered(each) for each in ids])
                suggestions = dict(zip(pool.ids(positions), guesses, strict=True))

            def preview(sample: SampleId) -> Any:
                return self.source.preview(int(pool.positions([sample])))

            write_request(self._round, request, people, preview, suggestions)

        self.on_first(write)
