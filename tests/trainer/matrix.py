"""Every callback that Lightning exports and every argument of its Trainer, as a case to run."""

from collections.abc import Callable
from typing import NamedTuple

import pytorch_lightning as pl
import torch
from pytorch_lightning import callbacks as of_lightning
from pytorch_lightning.plugins import AsyncCheckpointIO, LayerSync
from pytorch_lightning.strategies import DDPStrategy
from torch import nn
from torch.nn import functional as F

from al_lightning.callbacks import Acquisition
from al_lightning.selection import Margin
from tests import toy

BUDGETS, EPOCHS = [10, 20, 30], 3
VAL, TEST = toy.held_out(), toy.held_out(200)


def _saving_in_a_thread():
    # Lightning would delete an old checkpoint while its thread may still be writing that file.
    keeping_all = of_lightning.ModelCheckpoint(save_top_k=-1)
    return {"plugins": [AsyncCheckpointIO()], "callbacks": [keeping_all]}


class Classifier(pl.LightningModule):
    """Its validation loss is not synced, as in most projects."""

    def __init__(self, lr=0.05):
        super().__init__()
        self.lr, network = lr, toy.network()
        self.backbone, self.head = network[:-1], network[-1]
        self.flops_per_batch, self.steps = 1, []

    def forward(self, x):
        return self.head(self.backbone(x))

    def training_step(self, batch, batch_idx):
        self.steps.append(self.current_epoch)
        return F.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", F.cross_entropy(self(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.SGD([p for p in self.parameters() if p.requires_grad], self.lr, 0.9)


class Case(NamedTuple):
    flags: Callable[[], dict] = dict
    refusal: str | None = None
    two_ranks: bool = False
    validates_last: bool = True
    """Whether the module's own validation sees all its batches, and the final weights."""
    module: Callable[[], nn.Module] = Classifier


def flags(refusal=None, two_ranks=False, validates_last=True, **given):
    return Case(lambda: dict(given), refusal, two_ranks, validates_last)


def callback(kind, *arguments, needs=None, case=Case(), **options):  # noqa: B008
    kind = getattr(of_lightning, kind) if isinstance(kind, str) else kind
    return case._replace(
        flags=lambda: {"callbacks": [kind(*arguments, **options)], **(needs or {})}
    )


class Unfreezing(of_lightning.BaseFinetuning):
    def freeze_before_training(self, module):
        self.freeze(module.backbone, train_bn=False)

    def finetune_function(self, module, epoch, optimizer):
        if epoch == 1:
            self.unfreeze_and_add_param_group(module.backbone, optimizer)


class Writer(of_lightning.BasePredictionWriter):
    def write_on_batch_end(self, *_):
        raise AssertionError("scoring the pool is no prediction run")


class SharedNorm(nn.BatchNorm1d):
    """Talks to the other ranks in training, as SyncBatchNorm does; torch's own needs GPUs."""

    def forward(self, x):
        if self.training:
            torch.distributed.all_reduce(torch.ones(1))
        return super().forward(x)


class SharedNorms(LayerSync):
    def apply(self, model):
        model.backbone[1].__class__ = SharedNorm
        return model

    def revert(self, model):
        model.backbone[1].__class__ = nn.BatchNorm1d
        return model


def converted():
    return nn.SyncBatchNorm.convert_sync_batchnorm(Classifier())


ON_TWO, LOGGED, BAR = Case(two_ranks=True), {"logger": True}, {"enable_progress_bar": True}

CALLBACKS = {
    "BackboneFinetuning": [
        callback("BackboneFinetuning", 1, case=ON_TWO),
        callback("BackboneFinetuning", case=Case(refusal="never unfreeze")),
    ],
    "BaseFinetuning": [callback(Unfreezing)],
    "BasePredictionWriter": [callback(Writer)],
    "BatchSizeFinder": [callback("BatchSizeFinder", max_trials=2)],
    "Callback": [callback("Callback")],
    "Checkpoint": [callback("Checkpoint")],
    "DeviceStatsMonitor": [callback("DeviceStatsMonitor", cpu_stats=False, needs=LOGGED)],
    "EarlyStopping": [
        callback("EarlyStopping", "val_loss", patience=1, min_delta=0.2, case=ON_TWO),
        callback(
            "EarlyStopping", "val_loss", patience=1, min_delta=9, needs={"val_check_interval": 1}
        ),
    ],
    "EMAWeightAveraging": [callback("EMAWeightAveraging", decay=0.9, case=ON_TWO)],
    "GradientAccumulationScheduler": [callback("GradientAccumulationScheduler", {1: 2})],
    "LambdaCallback": [callback("LambdaCallback")],
    "LearningRateFinder": [callback("LearningRateFinder", 1e-3, 0.3, 20, case=ON_TWO)],
    "LearningRateMonitor": [callback("LearningRateMonitor", needs=LOGGED)],
    "ModelCheckpoint": [callback("ModelCheckpoint", "saved", monitor="val_loss", case=ON_TWO)],
    "ModelPruning": [
        callback(
            "ModelPruning",
            "l1_unstructured",
            amount=0.1,
            use_lottery_ticket_hypothesis=False,
            case=Case(two_ranks=True, validates_last=False),
        ),
        callback(
            "ModelPruning",
            "l1_unstructured",
            make_pruning_permanent=False,
            case=Case(refusal="permanent"),
        ),
    ],
    "ModelSummary": [callback("ModelSummary")],
    "OnExceptionCheckpoint": [callback("OnExceptionCheckpoint", ".")],
    "ProgressBar": [callback("TQDMProgressBar", refresh_rate=0, needs=BAR)],
    "RichModelSummary": [callback("RichModelSummary")],
    "RichProgressBar": [callback("RichProgressBar", needs=BAR)],
    "SpikeDetection": [callback("SpikeDetection", rtol=50)],
    "StochasticWeightAveraging": [
        callback("StochasticWeightAveraging", 0.01, case=Case(refusal="WeightAveraging, or"))
    ],
    "ThroughputMonitor": [callback("ThroughputMonitor", lambda batch: len(batch[0]), needs=LOGGED)],
    "Timer": [callback("Timer", {"hours": 1}, case=ON_TWO)],
    "TQDMProgressBar": [callback("TQDMProgressBar", needs=BAR)],
    "WeightAveraging": [callback("WeightAveraging")],
}

ARGUMENTS = {
    "accumulate_grad_batches": [flags(accumulate_grad_batches=3, two_ranks=True)],
    "barebones": [flags(validates_last=False, barebones=True, enable_checkpointing=False)],
    "benchmark": [flags(benchmark=False)],
    "check_val_every_n_epoch": [
        flags(check_val_every_n_epoch=2, two_ranks=True),
        flags(check_val_every_n_epoch=50),
        flags(check_val_every_n_epoch=None, val_check_interval=5),
    ],
    "default_root_dir": [flags(default_root_dir="elsewhere")],
    "detect_anomaly": [flags(detect_anomaly=True)],
    "deterministic": [flags(deterministic=False)],
    "enable_checkpointing": [flags(enable_checkpointing=False)],
    "enable_model_summary": [flags(enable_model_summary=True)],
    "enable_progress_bar": [flags(enable_progress_bar=True)],
    "fast_dev_run": [flags("fast_dev_run", fast_dev_run=True)],
    "gradient_clip_algorithm": [flags(gradient_clip_val=0.1, gradient_clip_algorithm="value")],
    "gradient_clip_val": [flags(gradient_clip_val=0.5)],
    "inference_mode": [flags(inference_mode=False)],
    "limit_train_batches": [
        flags(limit_train_batches=0.3, two_ranks=True),
        flags(limit_train_batches=3),
        flags("limit_train_batches", limit_train_batches=0),
    ],
    "limit_val_batches": [flags(validates_last=False, limit_val_batches=n) for n in (0, 2)],
    "log_every_n_steps": [flags(logger=True, log_every_n_steps=1)],
    "logger": [flags(logger=True)],
    "max_epochs": [
        flags(max_epochs=9),
        flags(max_epochs=None),
        flags("end the run early", max_epochs=8),
    ],
    "max_steps": [flags("max_steps", max_steps=100)],
    "max_time": [flags(max_time={"hours": 1})],
    "min_epochs": [flags(min_epochs=2), flags("min_epochs", min_epochs=4)],
    "min_steps": [flags("min_steps", min_steps=5)],
    "num_sanity_val_steps": [flags(num_sanity_val_steps=n) for n in (0, -1)],
    "overfit_batches": [flags("overfit_batches", overfit_batches=1)],
    "plugins": [Case(_saving_in_a_thread)],
    "precision": [flags(precision=p, validates_last=False) for p in ("bf16-mixed", "64-true")],
    "profiler": [flags(profiler="simple")],
    "reload_dataloaders_every_n_epochs": [flags(reload_dataloaders_every_n_epochs=2)],
    "strategy": [
        Case(module=lambda: torch.compile(Classifier(), backend="eager"), two_ranks=True),
    ],
    "sync_batchnorm": [Case(lambda: {"sync_batchnorm": True}, module=converted)],
    "val_check_interval": [
        flags(val_check_interval=3, two_ranks=True),
        flags(val_check_interval=500),
        flags(val_check_interval=0.4),
        flags(val_check_interval={"hours": 1}),
    ],
}

ONLY_ON_TWO_RANKS = {
    "devices": [Case()],
    "strategy": [Case(lambda: {"strategy": DDPStrategy(static_graph=True)})],
    "sync_batchnorm": [Case(lambda: {"plugins": [SharedNorms()]})],
    "use_distributed_sampler": [flags(use_distributed_sampler=False)],
}

ELSEWHERE = {
    "accelerator": "test_gpu.py",
    "callbacks": "the cases above",
    "num_nodes": "test_nodes.py",
}
OUTSIDE_THE_LOOP = {
    "enable_autolog_hparams",
    "limit_predict_batches",
    "limit_test_batches",
    "model_registry",
}


def script(case, oracle, *others, ledger="labels.db", **more):
    """A user's script under the case's flags. Returns its callback and its module."""
    given = more | case.flags()
    loop = Acquisition(Margin(), BUDGETS, EPOCHS, oracle=oracle, ledger=ledger)
    trainer = toy.trainer(loop, *given.pop("callbacks", ()), *others, **given)
    trainer.fit(module := case.module(), datamodule=toy.pool(val=VAL, test=TEST))
    return loop, module
