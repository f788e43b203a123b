"""Asking an oracle, and keeping all that it said even when some of it is unusable."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from al_lightning.core.catalog import SampleId
from al_lightning.core.oracle import Oracle, OracleError
from al_lightning.core.text import brief
from al_lightning.labels import samples
from al_lightning.labels.answers import Answer, add_answers, now
from al_lightning.labels.changes import Changes
from al_lightning.labels.database import Database
from al_lightning.labels.samples import Sample
from al_lightning.labels.schema import as_json
from al_lightning.labels.votes import Kind


class OracleCall:
    """One call of an oracle. If any label is missing or bad, it raises after storing the others.

    Args:
        ledger: where good labels go, and the whole reply if it has a fault.
        asked: the samples to ask about.
        stored: turns an answer into the label to store, or raises ValueError. It may add a class.
        may_go_on: runs before each answer that may cost money, and raises to prevent that.
    """

    def __init__(
        self,
        ledger: Database,
        asked: Sequence[Sample],
        stored: Callable[[Any], Any],
        may_go_on: Callable[[], None],
    ) -> None:
        self.ledger, self.stored, self.may_go_on = ledger, stored, may_go_on
        self.asked = {each.name: each.row for each in asked}
        self._reply: dict[Any, Any] = {}
        self._usable: list[SampleId] = []
        self._faults: list[str] = []

    def __call__(self, oracle: Oracle) -> None:
        replies = self._replies(oracle)
        failure: Exception | None = None
        while True:
            if len(self._reply) < len(self.asked):
                self.may_go_on()
            try:
                part = next(replies, None)
            except _Miscount as miscount:
                self._give_up(miscount.values)
                raise self._error(str(miscount)) from None
            except Exception as error:
                failure, part = error, None
            if part is None:
                break
            self._keep(part)
        faults = self._faults
        if unasked := [sample for sample in self._reply if sample not in self.asked]:
            faults.append(f"it was not asked for {brief(unasked)}")
        if faults:
            self._reject(list(self._reply), list(self._reply.values()))
        if failure is not None:
            faults.insert(0, f"it raised {type(failure).__name__}: {failure}")
        elif unanswered := [sample for sample in self.asked if sample not in self._reply]:
            faults.append(f"it gave no label for {brief(unanswered)}")
        if faults:
            raise self._error(
                f"The oracle gave {len(self._usable)} usable labels of {len(self.asked)}: "
                f"{'; '.join(faults[:5])}."
            ) from failure

    def _replies(self, oracle: Oracle) -> Iterator[Mapping[Any, Any]]:
        """The reply by id: whole, or from a generator, each answer before the next is paid for."""
        ids = list(self.asked)
        reply: Any = oracle(list(ids))
        if isinstance(reply, Mapping):
            yield reply
            return
        if reply is None or isinstance(reply, str | int | float) or getattr(reply, "ndim", 1) == 0:
            reply = [reply]
        if hasattr(reply, "__len__"):
            values = list(reply.cpu() if hasattr(reply, "cpu") else reply)
            if len(values) == len(ids):
                yield dict(zip(ids, values, strict=True))
        else:
            values = []
            for value in reply:
                values.append(value)
                if len(values) > len(ids):
                    break
                yield {ids[len(values) - 1]: value}
        if len(values) != len(ids):
            raise _Miscount(values, len(ids))

    def _keep(self, part: Mapping[Any, Any]) -> None:
        self._reply |= part
        labels = {}
        with self.ledger.transaction(write=True):
            for sample in self.asked if len(part) > 1 else self.asked.keys() & part.keys():
                try:
                    if sample in part:
                        labels[sample] = self.stored(part[sample])
                except ValueError as error:
                    self._faults.append(f"sample {sample!r}: {error}")
            self._record("label", labels)
        self._usable += labels

    def _give_up(self, values: list[Any]) -> None:
        """A generator may have left out any one sample, so what it yielded is out of step."""
        with self.ledger.transaction(write=True):
            self._reject(list(self.asked), values)
            self._record("retraction", dict.fromkeys(self._usable))

    def _record(self, kind: Kind, labels: dict[SampleId, Any]) -> None:
        answers = [Answer(self.asked[name], name, kind, label) for name, label in labels.items()]
        with self.ledger.transaction(write=True) as db:
            add_answers(db, answers, "oracle", Changes())

    def _reject(self, ids: list[Any], values: list[Any]) -> None:
        with self.ledger.transaction(write=True) as db:
            row = (samples.latest_round(db), as_json(ids), as_json(values), now(db))
            db.execute("INSERT INTO rejected VALUES (?, ?, ?, ?)", row)

    def _error(self, message: str) -> OracleError:
        return OracleError(
            f"{message} Nothing bought is lost: what could not be used is in "
            f"Ledger(path).rejected(). Run again with ledger={str(self.ledger.path)!r}, and only "
            "the missing labels are asked for."
        )


class _Miscount(Exception):
    def __init__(self, values: list[Any], asked: int) -> None:
        super().__init__(
            f"The oracle returned {len(values)} labels for {asked} samples, so none can be matched."
        )
        self.values = values
