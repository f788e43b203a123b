"""One run's hold on its ledger: opening it, and buying each label once."""

import uuid
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from al_lightning.core.oracle import Oracle
from al_lightning.core.pool import Label, SampleId
from al_lightning.core.source import Source
from al_lightning.labels.asking import ask
from al_lightning.labels.identity import check_ledger, describe_pool, pin_files, pool_difference
from al_lightning.labels.ledger import Ledger, LedgerError, Request
from al_lightning.labels.people import People
from al_lightning.labels.standing import Standing

_RUNS = "al_runs"
# Loader workers of a killed run keep its lock until they notice, within 5 seconds.
LOCK_PATIENCE = 8


def new_ledger_path(root: Path, source: Source, plan: dict[str, Any]) -> Path:
    """A fresh place for a ledger, unless this very run was cut short after paying for labels."""
    for path in sorted(root.glob(f"{_RUNS}/*/ledger.sqlite")) if plan["oracle"] else ():
        try:
            ledger = Ledger(path)
        except LedgerError:
            continue
        settings = ledger.settings()
        if (
            settings.get("plan") == plan
            and not settings["finished"]
            and not pool_difference(settings["pool"], source)
            and any(entry.source == "oracle" for entry in ledger.entries())
        ):
            raise LedgerError(
                "This run was started before and has already paid for labels. To go on with it, "
                f"pass ledger={str(path)!r} to Acquisition. To buy them again, pass a new path."
            )
    name = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
    return root / _RUNS / name / "ledger.sqlite"


class Holdings(NamedTuple):
    """What a ledger holds, by position."""

    training: dict[int, dict[int, Label]]
    """Grouped by the cycle in which each label first came."""
    validation: dict[int, Label]
    unanswered: list[int]
    """Pending or skipped, so not to be asked for again."""
    pending: int
    validation_asked: int
    answers: int
    """Labels and corrections; it grows whenever the ledger has news."""
    classes: list[str] | None


class Account:
    """Holds the ledger's lock until closed. Under DDP only rank 0 has one."""

    def __init__(
        self, path: Path, source: Source, plan: dict[str, Any], cycle: int, people: People | None
    ) -> None:
        self.source = source
        self.ledger = Ledger(path, create=True)
        self._lock = FileLock(f"{path}.lock")
        try:
            self._lock.acquire(timeout=LOCK_PATIENCE)
        except Timeout:
            raise LedgerError(f"Another run is using the ledger {path}.") from None
        try:
            self.run = self._adopt(plan, cycle, people)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()

    def holdings(self, cycle: int) -> Holdings:
        """The current labels of the samples that were first labeled in this cycle or before."""
        pool, standing = self.source.pool, Standing(self.ledger)
        requests = [request for number, request in standing.requests.items() if number <= cycle]
        training: dict[int, dict[int, Label]] = {}
        validation: dict[int, Label] = {}
        for key, entry in standing.labels.items():
            position, came = pool.position(entry.sample), standing.first_cycles[key]
            if position is not None and came <= cycle:
                group = validation if key in standing.validation else training.setdefault(came, {})
                group[position] = None if entry.label is None else pool.encode(entry.label)
        pending, skipped = (
            [p for p in map(pool.position, keys) if p is not None]
            for keys in (standing.pending, standing.skipped)
        )
        asked = sum(len(request.validation) for request in requests)
        answers = len(standing.labels) + standing.corrections
        return Holdings(
            training, validation, pending + skipped, len(pending), asked, answers, pool.classes
        )

    def record_request(self, request: Request, cycle: int) -> None:
        with self.ledger.transaction(write=True):
            pin_files(self.ledger, self.source, request.samples)
            self.ledger.record_request(request, cycle)

    def buy(
        self, cycle: int, oracle: Oracle | None, batch_size: int | None, class_count: int | None
    ) -> None:
        """Get the labels that this cycle's request still lacks."""
        pool, known = self.source.pool, self.ledger.labels()
        missing: dict[SampleId, int] = {
            sample: position
            for sample in self.ledger.requests()[cycle].samples
            if sample not in known and (position := pool.position(sample)) is not None
        }

        def validate(answer: Any) -> Any:
            return pool.decode(pool.encode(answer, class_count))

        if oracle is None:
            revealed = self.source.reveal(list(missing.values()))
            labels = [None if label is None else validate(label) for label in revealed]
            self.ledger.record(dict(zip(missing, labels, strict=True)), cycle, "dataset")
            return
        samples, step = list(missing), batch_size or len(missing) or 1
        for start in range(0, len(samples), step):
            ask(oracle, samples[start : start + step], validate, self.ledger, cycle)

    def _adopt(self, plan: dict[str, Any], cycle: int, people: People | None) -> str:
        pool = self.source.pool
        run, folder = self.ledger.settings().get("run"), self.source.folder
        if self.ledger.settings():
            check_ledger(self.ledger, self.source, plan)
            if people is not None:
                people.collect(self.ledger, folder)
                check_ledger(self.ledger, self.source, plan)  # answers may have added classes
            if len(found := self.ledger.settings()["classes"] or ()) > len(pool.classes or ()):
                pool.set_classes(found)
        run = run or uuid.uuid4().hex
        self.ledger.update_settings(
            run=run,
            plan=plan,
            pool=describe_pool(self.source),
            classes=pool.classes,
            images=folder and str(folder),
            finished=False,
        )
        known, positions = self.ledger.labels(), pool.labeled
        given = {
            sample: pool.decode(pool.labels[position])
            for sample, position in zip(pool.ids(positions), positions.tolist(), strict=True)
            if sample not in known
        }
        pin_files(self.ledger, self.source, {*known, *given, *Standing(self.ledger).pending})
        self.ledger.record(given, cycle, "given")
        return run
