"""What the loop adds to the arithmetic: scoring, COD, and bookkeeping for a million samples."""

import time
from copy import deepcopy
from statistics import median

import pytorch_lightning as pl
import torch
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.ops.networks import MLP, SmallConvNet
from al_lightning.selection import COD, Margin, Random
from tests.benchmarks.harness import fit, interleaved, pick


class InsideFit(pl.Callback):
    """Measures in the second cycle, when COD has a previous one."""

    def __init__(self, loop, name):
        self.loop, self.name = loop, name

    def on_train_epoch_end(self, trainer, module):
        if self.loop.cycle != 1:
            return
        data, earlier = trainer.datamodule, deepcopy(module.network).eval()

        @torch.no_grad()
        def bare():
            module.eval()
            for x, _ in data.scoring_loader(data.pool.unlabeled):
                module.network(x)

        @torch.no_grad()
        def two_networks():
            module.eval()
            scores = [
                (module.network(x).softmax(1) - earlier(x).softmax(1)).square().sum(1)
                for x, _ in data.scoring_loader(data.pool.unlabeled)
            ]
            torch.cat(scores).topk(100)

        seconds = interleaved(
            bare=bare,
            margin=lambda: pick(self.loop, Margin()),
            cod=lambda: pick(self.loop, COD()),
            two_networks=two_networks,
            rounds=7,
        )
        print(
            f"| {self.name} | {seconds['bare']:.3f} s | {seconds['margin'] / seconds['bare']:.2f}x "
            f"| {seconds['cod'] / seconds['two_networks']:.2f}x |"
        )


def scoring(name, network, shape, batch_size):
    dataset = TensorDataset(torch.randn(shape), torch.randint(10, shape[:1]))
    loop = Acquisition(COD(), [100, 200], 1)
    fit(
        Supervised(network),
        PoolDataModule(dataset, batch_size=batch_size),
        loop,
        InsideFit(loop, name),
    )


class BetweenCycles(pl.Callback):
    def __init__(self):
        self.gaps = []

    def on_train_epoch_end(self, trainer, module):
        self.ended = time.perf_counter()

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if trainer.current_epoch:
            self.gaps.append(time.perf_counter() - self.ended)


def bookkeeping(picks):
    dataset = TensorDataset(torch.randn(1_000_000, 4), torch.randint(10, (1_000_000,)))
    loop, clock = Acquisition(Random(), range(picks, 7 * picks, picks), 1), BetweenCycles()
    data = PoolDataModule(dataset, steps_per_epoch=1)
    fit(Supervised(MLP(4, 10)), data, loop, clock, enable_checkpointing=True)
    print(
        f"{picks:,} picks a cycle: median {median(clock.gaps):.2f} s, most {max(clock.gaps):.2f} s"
    )


if __name__ == "__main__":
    print("| Pool | Bare loop | Margin / bare | COD / two networks |\n|---|---|---|---|")
    scoring("5,000 images, small network", SmallConvNet(10), (5000, 3, 32, 32), 64)
    scoring("50,000 x 384, one hidden layer of 1,024", MLP(384, 10, 1024), (50_000, 384), 256)
    scoring("100,000 x 64, one hidden layer of 128", MLP(64, 10), (100_000, 64), 64)
    bookkeeping(1000)
    bookkeeping(10_000)
