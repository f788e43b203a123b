"""The TOD paper's four arms: random or COD picks, with or without its loss."""

from functools import partial

import torch

from al_lightning.callbacks import Acquisition
from al_lightning.methods import TOD, Supervised
from al_lightning.ops.networks import SmallConvNet
from al_lightning.report import curves_of, markdown_table, plot_curves
from al_lightning.selection import COD, Random
from tests.benchmarks.harness import SEEDS, arguments, fit, images, remembered

BUDGETS = [1000, 2000, 3000, 4000]
AS_PUBLISHED = partial(TOD, strong_views=False)
ARMS = {
    "Random, supervised": (Random, Supervised),
    "Random, TOD": (Random, AS_PUBLISHED),
    "COD, supervised": (COD, Supervised),
    "COD, TOD": (COD, AS_PUBLISHED),
}


def run(folder, dataset, arm, seed):
    selector, method = ARMS[arm]
    data = images(folder, dataset, batch_size=32, steps_per_epoch=100, seed=seed)
    torch.manual_seed(seed)
    network = SmallConvNet(10, channels=3 if dataset == "CIFAR-10" else 1)
    loop = Acquisition(selector(), BUDGETS, epochs_per_cycle=5, seed=seed)
    fit(method(network, lr=5e-3), data, loop)
    return loop.history


def main():
    options = arguments(__doc__, datasets=["CIFAR-10", "Fashion-MNIST"])
    panels = {}
    for dataset in options.datasets:
        panels[dataset] = {
            arm: curves_of(
                remembered(options.results, partial(run, options.data, dataset, arm, seed))
                for seed in SEEDS
            )
            for arm in ARMS
        }
        print(markdown_table(panels[dataset], dataset), end="\n\n")
    plot_curves(panels, options.results / "tod-arms.png")


if __name__ == "__main__":
    main()
