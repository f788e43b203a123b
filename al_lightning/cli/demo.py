"""`al-lightning demo`: the whole loop on scikit-learn's digits, beside a control."""

import tempfile
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition, Record
from al_lightning.cli.quiet import quiet_trainer
from al_lightning.core.selector import Selector
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import TOD, Method, Supervised
from al_lightning.ops.networks import MLP
from al_lightning.report import curves_of, markdown_table, plot_curves
from al_lightning.selection import COD, Random

BUDGETS = [20, 40, 60, 80, 120, 160]
TEST_SIZE = 500


def _experiment(method: type[Method], selector: Selector, seed: int) -> list[Record]:
    torch.manual_seed(seed)
    pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(digits))
    test, pool = (
        TensorDataset(pixels[rows].float() / 16, digits[rows])
        for rows in (order[:TEST_SIZE], order[TEST_SIZE:])
    )
    data = PoolDataModule(pool, test=test, batch_size=32, steps_per_epoch=100)
    loop = Acquisition(selector, BUDGETS, epochs_per_cycle=1, seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        trainer = quiet_trainer(callbacks=[loop], default_root_dir=folder)
        trainer.fit(method(MLP(64, 10), lr=0.01), datamodule=data)
    return loop.history


def run(plot: Path, seeds: int) -> None:
    if seeds < 1:
        raise ValueError("--seeds must be at least 1.")
    plot.parent.mkdir(parents=True, exist_ok=True)
    print(f"Test accuracy (%) on {TEST_SIZE} digits: mean ± standard deviation of {seeds} seeds\n")
    arms = {
        "TOD, COD picks": curves_of(_experiment(TOD, COD(), s) for s in range(seeds)),
        "Supervised, random picks": curves_of(
            _experiment(Supervised, Random(), s) for s in range(seeds)
        ),
    }
    print(markdown_table(arms))
    plot_curves({"Digits": arms}, plot)
    print(f"\nThe plot is in {plot}")
