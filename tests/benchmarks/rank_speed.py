"""A round of scoring on one single-threaded rank and on two, beside a bare loop on the same."""

import time
from statistics import median

import pytorch_lightning as pl
import torch
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.ops.networks import SmallConvNet
from al_lightning.selection import COD, CoreSet
from tests.benchmarks.harness import fit, pick
from tests.benchmarks.selection_tools import print_header, print_row
from tests.processes import DDP, in_process, on_two_ranks

SELECTORS = {"COD": COD(), "CoreSet, which needs all features": CoreSet()}


class Rounds(pl.Callback):
    def on_cycle_end(self, loop):
        if loop.cycle == 0:
            return
        scorer = loop.scorer
        share = scorer.ranks.share(scorer.source.pool.unlabeled)

        @torch.no_grad()
        def bare():
            network = scorer.predictor.module.network.eval()
            for inputs, _ in scorer.source.scoring_loader(share):
                network(inputs)

        jobs = {name: (pick, loop, each) for name, each in SELECTORS.items()}
        self.seconds = {}
        for name, (job, *arguments) in (jobs | {"Bare loop": (scorer.ranks.on_each, bare)}).items():
            started = time.perf_counter()
            job(*arguments)
            self.seconds[name] = time.perf_counter() - started


def rounds(flags):
    torch.manual_seed(0)
    dataset = TensorDataset(torch.randn(20_000, 3, 32, 32), torch.randint(10, (20_000,)))
    loop, clock = Acquisition(COD(), [100, 200], 1), Rounds()
    fit(Supervised(SmallConvNet(10)), PoolDataModule(dataset), loop, clock, **flags)
    return clock.seconds


if __name__ == "__main__":
    runs = [(in_process(rounds, {}), on_two_ranks(rounds, DDP)[0]) for _ in range(5)]
    print_header("20,000 images", "One rank", "Two ranks", "Speed-up")
    for name in runs[0][0]:
        one, two = (median(run[name] for run in side) for side in zip(*runs, strict=True))
        print_row(name, f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}x")
