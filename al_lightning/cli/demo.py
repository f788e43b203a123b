"""`al-lightning demo`: the whole loop on scikit-learn's digits, beside a control."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import Tensor
from torch.utils.data import TensorDataset

from al_lightning.callbacks import Acquisition, Record
from al_lightning.cli.quiet import quiet_trainer
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.ops.networks import MLP
from al_lightning.recipes import on_features
from al_lightning.report import curves_of, markdown_table, plot_curves
from al_lightning.selection import Random

BUDGETS = [10, 20, 40, 80, 160]
TEST_SIZE = 500

Split = tuple[Tensor, Tensor]


def _recipe(pool: Split, test: Split, seed: int) -> Any:
    return on_features(pool[0], 10, BUDGETS, y=pool[1], test=test, seed=seed)


def _control(pool: Split, test: Split, seed: int) -> Any:
    data = PoolDataModule(TensorDataset(*pool), test=TensorDataset(*test), steps_per_epoch=150)
    return Supervised(MLP(64, 10), lr=0.01), data, Acquisition(Random(), BUDGETS, 1, seed=seed)


def _experiment(build: Callable[[Split, Split, int], Any], seed: int) -> list[Record]:
    torch.manual_seed(seed)
    pixels, digits = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(digits))
    test, pool = (
        (pixels[rows].float() / 16, digits[rows]) for rows in order.tensor_split([TEST_SIZE])
    )
    module, data, loop = build(pool, test, seed)
    with tempfile.TemporaryDirectory() as folder:
        quiet_trainer(callbacks=[loop], default_root_dir=folder).fit(module, datamodule=data)
    return loop.history


def run_demo(plot: Path, seeds: int) -> None:
    if seeds < 1:
        raise ValueError("--seeds must be at least 1.")
    plot.parent.mkdir(parents=True, exist_ok=True)
    print(f"Test accuracy (%) on {TEST_SIZE} digits: mean ± standard deviation of {seeds} seeds\n")
    arms = {
        name: curves_of(_experiment(build, seed) for seed in range(seeds))
        for name, build in [("The default recipe", _recipe), ("Supervised, random picks", _control)]
    }
    print(markdown_table(arms))
    plot_curves({"Digits": arms}, plot)
    print(f"\nThe plot is in {plot}")
