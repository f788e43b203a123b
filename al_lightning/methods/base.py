"""What all methods share: the optimizer, the clock, logging and evaluation."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from al_lightning.core import internals
from al_lightning.core.batch import Batch
from al_lightning.core.measuring import Measurement
from al_lightning.core.task import Task, as_task
from al_lightning.methods.exporting import Exportable
from al_lightning.ops.calling import jointly, logits_of, modes_of, restore_modes
from al_lightning.ops.ramps import Cosine
from al_lightning.ops.seeds import derive_seed, seed_globally
from al_lightning.ops.taps import Tap


class Method(Exportable):
    """A subclass declares the views that it needs, and writes `losses`.

    Args:
        network: maps a batch of inputs to logits.
        lr: the peak learning rate of the default optimizer, AdamW.
        weight_decay: its decay.
        optimizer: makes another optimizer from the parameter groups.
        decay_all: whether weight decay also reaches biases and normalisation layers.
        schedule: maps a cycle's progress, 0 to 1, to a factor on the learning rate.
        task: how to read the logits; by default, the datamodule's.
        compiled: compile `losses` once for the whole run, and on a GPU replay it as CUDA graphs.
    """

    labeled_views: tuple[str, ...] = ("weak",)
    unlabeled_views: tuple[str, ...] = ()
    unlabeled_batch_size = 0
    """How many unlabeled samples the method wants in a batch, unless the datamodule says."""
    objects: tuple[str, ...] = ()
    """A subclass's arguments that are not plain values, and so stay out of checkpoints."""
    finds_classes = False
    """Whether labels may name classes that it has no logit for yet."""
    taps: Sequence[Tap] = ()
    """Those that `losses` reads. They stay attached during training, so that it compiles."""

    def __init__(
        self,
        network: nn.Module,
        *,
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        optimizer: Callable[[Iterable[Any]], Optimizer] | None = None,
        decay_all: bool = False,
        schedule: Callable[[float], float] | None = None,
        task: Task | str | None = None,
        compiled: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(network, nn.Module):
            raise TypeError(f"{type(self).__name__} takes an nn.Module first, not {network!r}.")
        # Checkpoints hold plain values only, so that they load with weights_only.
        objects = [
            "network",
            "optimizer",
            "schedule",
            *self.objects,
            *["task"] * isinstance(task, Task),
        ]
        self.save_hyperparameters(ignore=[] if internals.built_by_cli() else objects)
        self.network = network
        self.lr, self.weight_decay, self.decay_all = lr, weight_decay, decay_all
        self.make_optimizer, self.schedule = optimizer, schedule or Cosine()
        self.task = as_task(task or "multiclass")
        self.compiled, self.cycle_steps = compiled, 1
        self._task_from_data = task is None
        self._clock: LambdaLR | None = None
        self._seed: int | None = None
        self._modes_in_training: list[tuple[nn.Module, bool]] = []
        self._metrics: dict[str, Measurement] = {}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The named terms of the loss, already weighted. Each is logged; their sum is minimised."""
        raise NotImplementedError

    def after_optimizer_step(self) -> None:
        """Runs once for each step of the optimizer, however many batches went into it."""

    def forward(self, inputs: Any) -> Tensor:
        return logits_of(self.network, inputs)

    def student(self, *views: Any) -> Sequence[Tensor]:
        """The trained network's logits for each view, in one pass where they stack."""
        return jointly(self.network, views)

    def scan(self, inputs: Any, needs: Collection[str]) -> dict[str, Tensor]:
        """Named outputs for selectors: the logits, and any extras that are in `needs`."""
        return {"logits": self(inputs)}

    @property
    def progress(self) -> float:
        """How much of this cycle's training is done, from 0 to 1."""
        # The scheduler restarts with each cycle and is restored with each checkpoint.
        return min(self._clock.last_epoch / self.cycle_steps, 1.0) if self._clock else 0.0

    @property
    def datamodule(self) -> Any:
        return getattr(self.trainer, "datamodule", None)

    def use_task(self, task: Task) -> None:
        """For a method whose outputs mean the same whatever the datamodule says."""
        self.task, self._task_from_data = task, False

    def setup(self, stage: str) -> None:
        if stage == "fit":
            restore_modes(self._modes_in_training)
        if self._task_from_data:
            self.task = getattr(self.datamodule, "task", self.task)

    def configure_optimizers(self) -> Any:
        steps = self.trainer.estimated_stepping_batches
        if math.isinf(steps) or steps < 0:
            raise ValueError(
                f"{type(self).__name__} fits its schedule to the length of training: set "
                "max_epochs or max_steps on the Trainer, or add an Acquisition callback."
            )
        self.cycle_steps = steps = max(int(steps), 1)
        optimizer = self._new_optimizer(self.parameter_groups())
        for group in optimizer.param_groups:
            group["lr"] *= group.pop("rate_factor", 1)
        optimizer.register_step_post_hook(lambda *_: self.after_optimizer_step())
        self._clock = LambdaLR(optimizer, lambda step: self.schedule(min(step / steps, 1.0)))
        return [optimizer], [{"scheduler": self._clock, "interval": "step"}]

    def parameter_groups(self) -> list[dict[str, Any]]:
        """A group may have a `rate_factor` on the learning rate."""
        parameters = [each for each in self.parameters() if each.requires_grad]
        groups: list[dict[str, Any]] = [{"params": parameters}]
        if not self.decay_all:
            groups = [
                {"params": [each for each in parameters if each.ndim > 1]},
                {"params": [each for each in parameters if each.ndim <= 1], "weight_decay": 0.0},
            ]
        return groups

    def _new_optimizer(self, groups: list[dict[str, Any]]) -> Optimizer:
        if self.make_optimizer is not None:
            return self.make_optimizer(groups)
        # Lightning cannot clip the gradients of a fused optimizer under mixed precision.
        fused = self.device.type in ("cpu", "cuda") and not self.trainer.gradient_clip_val
        return torch.optim.AdamW(groups, self.lr, weight_decay=self.weight_decay, fused=fused)

    def on_train_start(self) -> None:
        for tap in self.taps:
            tap.attach()

    def on_train_epoch_start(self) -> None:
        # Each epoch's noise depends on one stored seed, so a resumed run equals an unbroken one.
        if self._seed is None:
            self._seed = self.trainer.strategy.broadcast(int(torch.randint(2**31, ())))
        seed_globally(derive_seed(self._seed, self.current_epoch, self.global_rank))

    def on_fit_end(self) -> None:
        for tap in self.taps:
            tap.detach()
        # Lightning would leave dropout on, and `module(x)` is what comes next.
        self._modes_in_training = modes_of(self)
        self.eval()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["method_seed"] = self._seed

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._seed = checkpoint.get("method_seed")

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if not isinstance(batch, Batch):
            batch = self._from_pair(batch)
        terms = self._compiled_losses(batch) if self.compiled else self.losses(batch)
        total = torch.stack([term.float() for term in terms.values()]).sum()
        self._log_terms({"loss": total, **terms} if len(terms) > 1 else {"loss": total}, batch_idx)
        return total

    def _compiled_losses(self, batch: Batch) -> dict[str, Tensor]:
        # A replay overwrites the last one's gradients, so they could not accumulate.
        replayed = self.on_gpu and self.trainer.accumulate_grad_batches == 1
        torch.compiler.cudagraph_mark_step_begin()
        return _compile(type(self).losses, replayed)(self, batch)

    @torch.compiler.disable
    def _log_terms(self, terms: dict[str, Tensor], batch_idx: int) -> None:
        # Only when they will be read, and never in the progress bar: each read waits for a GPU.
        trainer: Any = self.trainer
        every = trainer.log_every_n_steps
        if (
            batch_idx == 0
            or trainer.is_last_batch
            or (every and (trainer.global_step + 1) % every == 0)
        ):
            for name, value in terms.items():
                self.log(f"train_{name}", value.detach(), batch_size=1)

    def _from_pair(self, pair: Any) -> Batch:
        if self.unlabeled_views:
            raise TypeError(f"{type(self).__name__} needs unlabeled data: use a PoolDataModule.")
        inputs, labels = pair
        no_ids = torch.empty(0, dtype=torch.int64)
        return Batch(no_ids, (inputs,) * len(self.labeled_views), labels, no_ids, ())

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.evaluate(self._set_name("val", dataloader_idx), *batch)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.evaluate(self._set_name("test", dataloader_idx), *batch)

    def _set_name(self, split: str, index: int) -> str:
        if hasattr(self.datamodule, "held_out_names"):
            names = self.datamodule.held_out_names(split)
            return names[index] if index < len(names) else f"{split}_{index}"
        return f"{split}_{index}" if index else split

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self(batch[0] if isinstance(batch, list | tuple) else batch)

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def evaluate(self, split: str, inputs: Any, labels: Tensor) -> None:
        outputs = self(inputs).float()
        if split not in self._metrics:  # the first outputs tell how many classes there are
            self.task.check(outputs)
            metrics = self.task.metrics(outputs)
            self._metrics[split] = Measurement(self.task, metrics, self.device, with_loss=True)
        self._metrics[split].update(outputs, labels)

    def _log_metrics(self, split: str) -> None:
        for each in [name for name in self._metrics if name.startswith(split)]:
            for name, value in self._metrics.pop(each).compute().items():
                self.log(f"{each}_{name}", value, prog_bar=name != "loss", sync_dist=True)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_clock": None}


@cache
def _compile(function: Callable[..., Any], replayed: bool) -> Callable[..., Any]:
    return torch.compile(function, mode="reduce-overhead" if replayed else None)


def slowed(groups: list[dict[str, Any]], part: nn.Module, factor: float) -> list[dict[str, Any]]:
    """The groups, with this part's parameters in groups of their own at a lower learning rate."""
    inside = set(part.parameters())
    return [
        group | {"params": parameters, "rate_factor": factor if slow else 1}
        for group in groups
        for slow in (False, True)
        if (parameters := [each for each in group["params"] if (each in inside) == slow])
    ]
