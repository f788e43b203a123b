"""What each node of `test_nodes.py` runs: python -m tests.node_jobs JOB [ARGUMENT ...]"""

import os
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch import nn

from al_lightning.callbacks import Acquisition, Embedding
from al_lightning.labels import People
from al_lightning.methods import ORCA, TOD, TemporalEnsembling
from al_lightning.ops import ranks
from al_lightning.selection import COD, USL, CoreSet, Margin, TypicalOfGroups
from tests import toy
from tests.nodes import report

NODE, NODES = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE"))
BUDGETS = [12, 24, 36]


def fit(module, loop, *callbacks):
    data = toy.pool(test=toy.held_out(), classes=["a", "b", "c"], steps_per_epoch=10)
    trainer = toy.trainer(loop, *callbacks, strategy="ddp", devices=1, num_nodes=NODES)
    trainer.fit(module, datamodule=data)
    return {
        "picks": toy.picks(loop),
        "labels": sorted(data.pool.labels.items()),
        "metrics": loop.history and loop.history[-1]["metrics"],
        "weights": torch.cat([each.flatten() for each in module.parameters()]).tolist(),
        "waiting": loop.waiting,
    }


def tod():
    torch.manual_seed(0)
    return TOD(toy.network(), lr=0.02)


def methods():
    ensembling = TemporalEnsembling(toy.network(), lr=0.02)
    frozen = {"first": USL(), "features": Embedding(nn.Identity())}
    return {
        "TOD": fit(tod(), Acquisition(COD(), BUDGETS, 2)),
        "TemporalEnsembling": fit(ensembling, Acquisition(CoreSet(), BUDGETS, 2, **frozen)),
        "ORCA": fit(ORCA(nn.Identity(), 2, 3), Acquisition(TypicalOfGroups(), BUDGETS, 2)),
        "ensemble": ensembling.ensemble.past.tolist(),
    }


def people():
    return fit(tod(), Acquisition(COD(), BUDGETS[:2], 2, oracle=People("project")))


def slow():
    """The oracle and the selector each take longer than either group's timeout."""

    class Slow(Margin):
        def pick(self, *arguments):
            time.sleep(7)
            return super().pick(*arguments)

    def oracle(ids):
        time.sleep(7 * len(loop.history))
        return toy.Oracle()(ids)

    torch.distributed.init_process_group("gloo", timeout=timedelta(minutes=2))
    torch.distributed.barrier()  # nodes start at their own pace
    ranks.PATIENCE = timedelta(seconds=5)
    torch.distributed.group.WORLD.set_timeout(ranks.PATIENCE)
    loop = Acquisition(Slow(), BUDGETS[:2], 1, oracle=oracle)
    return fit(tod(), loop)


def _kill():
    for process in (os.getppid(), os.getpid()):  # torchrun, and this worker of it
        os.kill(process, signal.SIGKILL)


def _raise():
    raise OSError("a disk went away")


def _unplug():
    subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)
    _kill()


def paid(fault="", place="", node=""):
    """A run that notes what it pays for. One node may meet a fault after the first cycle."""

    def reached(here):
        if (here, str(NODE)) == (place, node) and loop.history:
            {"kill": _kill, "raise": _raise, "unplug": _unplug}[fault]()

    class Training(pl.Callback):
        def on_train_batch_end(self, *arguments):
            reached("training")

    def predict(module, inputs):
        reached("scoring")
        return module(inputs)

    def oracle(ids):
        if len(bought.asked) == BUDGETS[0] + 4:  # one batch of the second round is answered
            reached("oracle")
        with Path("invoice").open("a") as invoice:
            print(*ids, file=invoice)
        return bought(ids)

    if fault == "unplug":
        ranks.PATIENCE = timedelta(seconds=10)
    bought, options = toy.Oracle(), {"oracle_batch_size": 4, "ledger": "labels.db"}
    loop = Acquisition(COD(), BUDGETS, 2, oracle=oracle, predict=predict, **options)
    return fit(tod(), loop, Training())


if __name__ == "__main__":
    report(globals()[sys.argv[1]](*sys.argv[2:]))
