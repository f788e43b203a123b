"""A user's correct program. test_types.py checks it under each of Lightning's import names."""

from typing import Any, Unpack, assert_type

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from al_lightning import Learner, select
from al_lightning.callbacks import Acquisition, LossDiagnostics, Plateau
from al_lightning.core.batch import Batch
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.datamodules.options import PoolOptions
from al_lightning.methods import FixMatch, MeanTeacher, Method
from al_lightning.methods.options import MethodOptions
from al_lightning.recipes import on_features, on_images
from al_lightning.selection import USL, Margin


class Plain(pl.LightningModule):
    pass


class Mixin:
    pass


class Weighted(Mixin, Method):
    def __init__(
        self, network: nn.Module, *, weight: float = 1.0, **options: Unpack[MethodOptions]
    ) -> None:
        super().__init__(network, **options)
        self.weight = weight

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self.log("epoch", self.current_epoch)
        return {"supervised": self.weight * self.task.loss(self(batch.labeled[0]), batch.labels)}

    def configure_optimizers(self) -> Any:
        describe(self.trainer)
        return super().configure_optimizers()


class Digits(Mixin, PoolDataModule):
    def __init__(self, **options: Unpack[PoolOptions]) -> None:
        super().__init__(None, **options)


def describe(trainer: pl.Trainer) -> None:
    print(trainer.max_epochs)


def main(x: Tensor, y: Tensor, network: nn.Module) -> None:
    data = PoolDataModule(TensorDataset(x, y), batch_size=8)
    loop = Acquisition(Margin(), [10, 20], stop=Plateau())
    callbacks: list[pl.Callback] = [loop, LossDiagnostics(), pl.callbacks.Timer()]
    pl.Trainer(callbacks=callbacks).fit(Plain(), datamodule=data)
    pl.Trainer(callbacks=loop).fit(Weighted(network, lr=0.1), Digits(seed=1))
    trainer = pl.Trainer(callbacks=[loop, pl.callbacks.Timer()])
    trainer.fit(MeanTeacher(network, ema_decay=0.9, weight=1), PoolDataModule.from_datamodule(data))
    trainer.test(FixMatch(network, optimizer=torch.optim.SGD), ImageFolderDataModule("a", val="b"))
    assert_type(FixMatch.load_from_checkpoint("last.ckpt", network=network), FixMatch)

    for module, data, loop in (
        on_features(x, 3, [10], y=y, ledger="labels.db", selector=USL.preset("cifar10", passes=2)),
        on_images("images", 3, [10], oracle=lambda ids: [0] * len(ids)),
    ):
        pl.Trainer(callbacks=[loop]).fit(module, datamodule=data)
        module.to_onnx("model.onnx", x)

    learner = Learner("images", ["cat", "dog"], project="project", model=Plain())
    trainer.fit(Plain(), datamodule=learner.datamodule(batch_size=8, image_size=64))
    assert_type(select(Margin(), 5, logits=x), Tensor)
