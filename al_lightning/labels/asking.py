"""Asking an oracle, and keeping all that it said even when some of it is unusable."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from al_lightning.core.oracle import Oracle, OracleError
from al_lightning.core.pool import SampleId
from al_lightning.core.text import brief
from al_lightning.labels.ledger import Ledger


def ask(
    oracle: Oracle,
    samples: list[SampleId],
    validate: Callable[[Any], Any],
    ledger: Ledger,
    cycle: int,
) -> None:
    """Record the oracle's labels for `samples`. If any is missing or bad, raise afterwards.

    Args:
        oracle: who is asked.
        samples: what to ask about.
        validate: turns an answer into the label to store, or raises ValueError.
        ledger: where good labels go, and the whole reply if it has a fault.
        cycle: the cycle that the labels are for.
    """
    answers, failure = _collect(oracle, samples, ledger, cycle)
    labels, faults = {}, []
    for sample in samples:
        if sample in answers:
            try:
                labels[sample] = validate(answers[sample])
            except ValueError as error:
                faults.append(f"sample {sample!r}: {error}")
    ledger.record(labels, cycle, "oracle")

    asked = set(samples)
    if unasked := [sample for sample in answers if sample not in asked]:
        faults.append(f"it was not asked for {brief(unasked)}")
    if faults:
        ledger.record_rejected(list(answers), list(answers.values()), cycle)
    if failure is not None:
        if not isinstance(failure, Exception):
            raise failure
        faults.insert(0, f"it raised {type(failure).__name__}: {failure}")
    elif unanswered := [sample for sample in samples if sample not in answers]:
        faults.append(f"it gave no label for {brief(unanswered)}")
    if faults:
        raise OracleError(
            f"The oracle gave {len(labels)} usable labels of {len(samples)}: "
            f"{'; '.join(faults[:5])}. {_how_to_go_on(ledger)}"
        ) from failure


def _collect(
    oracle: Oracle, samples: list[SampleId], ledger: Ledger, cycle: int
) -> tuple[dict[Any, Any], BaseException | None]:
    values: list[Any] = []
    try:
        reply = oracle(list(samples))
        if isinstance(reply, Mapping):
            return dict(reply), None
        if reply is None or isinstance(reply, str) or getattr(reply, "ndim", 1) == 0:
            reply = [reply]
        for value in reply.cpu() if isinstance(reply, torch.Tensor) else reply:
            values.append(value)  # one at a time: a generator may fail half way
    except BaseException as failure:  # Ctrl-C too must not cost the answers given before it
        return dict(zip(samples, values, strict=False)), failure
    if len(values) != len(samples):
        ledger.record_rejected(samples, values, cycle)
        raise OracleError(
            f"The oracle returned {len(values)} labels for {len(samples)} samples, so none can be "
            f"matched. The reply is kept in Ledger(path).rejected(). {_how_to_go_on(ledger)}"
        )
    return dict(zip(samples, values, strict=True)), None


def _how_to_go_on(ledger: Ledger) -> str:
    return (
        f"Nothing bought is lost: run again with ledger={str(ledger.path)!r}, and only the "
        "missing labels are asked for."
    )
