"""Selection from tensors or arrays, with no Trainer."""

import operator
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from al_lightning.core.scan import Scan, broken_rows
from al_lightning.core.selector import Selector
from al_lightning.core.task import Task, as_task
from al_lightning.core.text import brief


def select(
    selector: Selector,
    count: int,
    *,
    labeled: Any = (),
    labels: Any = None,
    seed: int = 0,
    task: Task | str = "multiclass",
    **outputs: Any,
) -> Tensor:
    """Choose `count` rows to label, and return their numbers as an int64 tensor.

    Args:
        selector: how to choose.
        count: how many new rows to choose.
        labeled: the numbers of the rows that already have a label.
        labels: their classes, in the same order, for selectors that can use them.
        seed: fixes every random choice.
        task: how to read the logits.
        **outputs: what `selector.needs` names, such as `features=` and `logits=`, with a row for
            each sample. The work runs on the device that holds them.
    """
    if not isinstance(selector, Selector):
        raise TypeError(f"Expected a selector such as Margin(), but got {selector!r}.")
    given = {name: _as_tensor(name, value) for name, value in outputs.items() if value is not None}
    if missing := [name for name in selector.needs if name not in given]:
        hint = " It compares two snapshots of a model." if "previous_logits" in missing else ""
        raise ValueError(f"{type(selector).__name__} needs {'= and '.join(missing)}=.{hint}")
    if not given:
        raise ValueError("Pass features= or logits=, so that the number of rows is known.")
    sizes = {name: len(tensor) for name, tensor in given.items()}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"Every input needs a row for each sample, but the rows are {sizes}.")

    task = as_task(task)
    leading = given[selector.needs[0]] if selector.needs else next(iter(given.values()))
    tensors = {name: given[name].to(leading.device, torch.float32) for name in selector.needs}
    _check_values(tensors, task)
    mask, classes = _labeled_rows(labeled, labels, len(leading), leading.device)
    # A caller's autocast would put matrix products, and so distances, in half precision.
    with torch.autocast(leading.device.type, enabled=False):
        return selector(Scan(tensors, mask, task, classes), operator.index(count), seed)


def _as_tensor(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*not writable")  # we never write to it
                value = torch.from_numpy(np.asarray(value, order="C"))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} is not an array of numbers: {error}") from error
    if value.ndim == 0:
        raise ValueError(f"{name} must be a sequence, not a single number.")
    return value.detach()


def _check_values(tensors: dict[str, Tensor], task: Task) -> None:
    for name, tensor in tensors.items():
        shape = tuple(tensor.shape)
        if name == "features" and (tensor.ndim != 2 or shape[1] == 0):
            raise ValueError(f"features must have shape (samples, width), not {shape}.")
        if name == "dropout_logits":
            if tensor.ndim < 2 or shape[1] < 2:
                raise ValueError(f"{name} must have shape (samples, passes, classes), not {shape}.")
            task.check(tensor[:, 0])
        elif name == "logits":
            task.check(tensor)
        elif name.endswith("_logits") and "logits" in tensors and shape != tensors["logits"].shape:
            raise ValueError(f"{name} must have the shape of logits, not {shape}.")
        if rows := broken_rows(tensor):
            raise ValueError(f"{name} has NaN or infinite values in rows {brief(rows)}.")


def _labeled_rows(
    labeled: Any, labels: Any, size: int, device: torch.device
) -> tuple[Tensor, Tensor | None]:
    rows = _as_tensor("labeled", () if labeled is None else labeled)
    if rows.ndim != 1 or (len(rows) and (rows.is_floating_point() or rows.dtype == torch.bool)):
        raise ValueError("labeled must be a flat sequence of row numbers; for a mask, use nonzero.")
    rows = rows.long().to(device)  # in this order, as an empty list is float64, which MPS lacks
    if len(outside := rows[(rows < 0) | (rows >= size)]):
        raise ValueError(
            f"labeled rows {brief(outside.tolist())} are out of range for {size} rows."
        )
    mask = torch.zeros(size, dtype=torch.bool, device=device).index_fill_(0, rows, True)
    if labels is None:
        return mask, None
    classes = _as_tensor("labels", labels).to(device, torch.int64)
    if classes.shape != rows.shape:
        raise ValueError(f"labels must have one class for each of the {len(rows)} labeled rows.")
    return mask, classes.new_zeros(size).index_copy_(0, rows, classes)[mask]
