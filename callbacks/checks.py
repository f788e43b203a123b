"""Refusing, before any label is bought, what would go wrong later."""

import operator
import warnings
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from al_lightning.callbacks.conditions import sets_that_differ
from al_lightning.callbacks.stopping import StopRule
from al_lightning.core import internals
from al_lightning.core.namespaces import namespace_of
from al_lightning.core.selector import Selector, checked_selector
from al_lightning.core.source import Outline, Source
from al_lightning.core.task import Multiclass
from al_lightning.labels.people import People
from al_lightning.ops.ranks import Ranks


def check_selectors(selector: Selector, first: Selector, reset_weights: bool) -> None:
    for each in (selector, first):
        checked_selector(each)
    if "previous_logits" in first.needs:
        raise ValueError(f"first={first} cannot work: it needs two trained snapshots.")
    if reset_weights and "previous_logits" in selector.needs:
        warnings.warn(
            "With reset_weights, COD measures disagreement between separate runs. It was "
            "published with weights that continue.",
            stacklevel=3,
        )


def check_counts(**counts: int | None) -> None:
    for name, value in counts.items():
        if value is not None and operator.index(value) < 1:
            raise ValueError(f"{name} must be at least 1, not {value}.")


def checked_budgets(budgets: Iterable[int]) -> list[int]:
    try:
        totals = [operator.index(budget) for budget in budgets]
    except TypeError:
        raise TypeError(f"budgets must be a list of whole numbers, not {budgets!r}.") from None
    if not totals or any(after <= before for before, after in pairwise([-1, *totals])):
        raise ValueError(
            f"budgets must rise, from 0 or more, as each is a cycle's total of labels: {totals}."
        )
    return totals


def checked_source(trainer: Any, budgets: list[int], has_oracle: bool) -> Source:
    source = trainer.datamodule
    if not isinstance(source, Source):
        raise TypeError(
            "Acquisition needs trainer.fit(module, datamodule=...) with a PoolDataModule. Wrap a "
            "dataset with PoolDataModule(dataset), or a datamodule with "
            "PoolDataModule.from_datamodule(datamodule)."
        )
    if budgets[-1] > (size := len(source.pool.labeled) + len(source.pool.unlabeled)):
        raise ValueError(f"The budget of {budgets[-1]} exceeds the pool of {size}.")
    if not has_oracle and not source.has_targets and len(source.pool.labeled) < budgets[-1]:
        raise ValueError(
            "The pool has no targets to reveal, so Acquisition needs an oracle=. If it does have "
            "them, tell the datamodule where with target_key=."
        )
    return source


def check_same_data(outlines: dict[str, Outline], ranks: Ranks) -> None:
    """Ranks exchange positions, so a node with other data would put labels on other samples."""
    firsts = ranks.on_first(lambda: outlines)

    def compare() -> None:
        if other := sets_that_differ(firsts, outlines):
            raise ValueError(
                f"Rank 0's data is not that of rank {ranks.rank}: the {other[0]} set has other "
                "samples, or another order. Give every node the same copy, and seed any random "
                "split."
            )

    ranks.on_each(compare)


def check_ledger_is_with_first(path: Path | None, ranks: Ranks) -> None:
    """A job that comes back with its nodes in another order must not buy its labels again."""
    if path is None or ranks.count == 1 or ranks.on_first(path.exists):
        return

    def look() -> None:
        if path.exists():
            raise ValueError(
                f"The ledger {path} is on the node of rank {ranks.rank}, and rank 0 has none. Make "
                "that node the first, or move the ledger and its .ckpt to the first node."
            )

    ranks.on_each(look)


def has_val_set(source: Source) -> bool:
    return any(name.startswith("val") for name in source.held_out_sizes)


def check_labeling(
    source: Source, oracle: object, validation: float, stop: StopRule | None
) -> None:
    one_class_each = source.task == Multiclass()
    if isinstance(oracle, People) and not (one_class_each and source.pool.classes is not None):
        raise ValueError("People choose one class for each sample: give the datamodule classes=.")
    if validation and not one_class_each:
        raise ValueError("validation= measures accuracy, so it needs one class for each sample.")
    if stop and stop.monitor.startswith("val") and not validation and not has_val_set(source):
        raise ValueError(
            f"Stopping on {stop.monitor} needs a val= set in the datamodule, or validation=."
        )


def check_class_count(source: Source, logits: int | None) -> None:
    if logits is not None and (named := len(source.pool.classes or ())) > logits:
        raise ValueError(f"There are {named} classes, but the module gives {logits} logits.")


def check_strategy(trainer: Any) -> None:
    strategies, strategy = namespace_of(trainer).strategies, trainer.strategy
    sharded = (
        strategies.DeepSpeedStrategy,
        strategies.SingleDeviceXLAStrategy,
        strategies.XLAStrategy,
    )
    whole = (strategies.SingleDeviceStrategy, strategies.DDPStrategy)
    if isinstance(strategy, sharded) or not isinstance(strategy, whole):
        raise ValueError(
            f"{type(strategy).__name__} is not supported, as scoring needs a whole model in each "
            "process. Use one device, or strategy='ddp'."
        )
    if internals.trains_in_child_processes(trainer):
        raise ValueError(
            "The spawn, fork and notebook launchers are not supported, as the pool and the history "
            "would stay behind in their processes. Run a script with strategy='ddp', or use one "
            "device."
        )


def check_limits(trainer: Any, cycles: int, epochs_per_cycle: int) -> None:
    needed = cycles * epochs_per_cycle
    if trainer.fast_dev_run:
        raise ValueError("fast_dev_run would buy labels and then stop. Try small budgets instead.")
    if trainer.max_steps != -1 or trainer.min_steps:
        raise ValueError(
            "max_steps and min_steps would cut across the cycles. Remove them, and set the length "
            "with epochs_per_cycle and the datamodule's steps_per_epoch."
        )
    if 0 <= trainer.max_epochs < needed:
        raise ValueError(
            f"max_epochs={trainer.max_epochs} would end the run early: {cycles} cycles of "
            f"{epochs_per_cycle} epochs take {needed}. Set max_epochs=-1; the run ends by itself."
        )
    if (trainer.min_epochs or 0) > epochs_per_cycle:
        raise ValueError(f"min_epochs applies to each cycle, so cannot exceed {epochs_per_cycle}.")
    if trainer.overfit_batches:
        raise ValueError("overfit_batches would buy labels and leave them out. Try small budgets.")
    if trainer.limit_train_batches == 0:
        raise ValueError("limit_train_batches=0 would buy labels and train on none of them.")


def check_callbacks(trainer: Any, acquisition: object, epochs_per_cycle: int) -> None:
    if sum(isinstance(each, type(acquisition)) for each in trainer.callbacks) > 1:
        raise ValueError("A Trainer can have only one Acquisition callback.")
    kinds = namespace_of(trainer).callbacks
    averages = any(isinstance(each, kinds.WeightAveraging) for each in trainer.callbacks)
    for each in trainer.callbacks:
        if isinstance(each, kinds.StochasticWeightAveraging):
            raise ValueError(
                "StochasticWeightAveraging takes over the schedule of a whole fit, and cannot "
                "restart with each cycle. Use WeightAveraging, or a method with a teacher."
            )
        if isinstance(each, kinds.ModelPruning) and internals.keeps_masks(each):
            raise ValueError(
                "ModelPruning needs make_pruning_permanent=True, as a checkpoint with its masks "
                "cannot be resumed."
            )
        if isinstance(each, kinds.ModelPruning) and averages:
            raise ValueError("Lightning cannot average weights that it prunes. Use one of the two.")
        unfreezes = getattr(each, "unfreeze_backbone_at_epoch", 0)
        if isinstance(each, kinds.BackboneFinetuning) and unfreezes >= epochs_per_cycle:
            raise ValueError(
                f"BackboneFinetuning counts epochs in each cycle, so with {epochs_per_cycle} of "
                f"them it would never unfreeze. Set unfreeze_backbone_at_epoch below that."
            )
