"""How well COD and Learning Loss rank the true loss of unlabeled CIFAR-10 images."""

from functools import partial

import torch

from al_lightning.callbacks import Acquisition, LossDiagnostics
from al_lightning.methods import LearningLoss
from al_lightning.ops.networks import SmallConvNet
from al_lightning.report import markdown_table, plot_loss_estimation
from al_lightning.selection import COD, PredictedLoss
from tests.benchmarks.harness import SEEDS, arguments, fit, images, remembered
from tests.benchmarks.tod_arms import AS_PUBLISHED

ARMS = {"COD": (COD, AS_PUBLISHED), "PredictedLoss": (PredictedLoss, LearningLoss)}


def run(folder, arm, seed):
    selector, method = ARMS[arm]
    data = images(folder, "CIFAR-10", size=10_000, batch_size=32, steps_per_epoch=300, seed=seed)
    torch.manual_seed(seed)
    loop, diagnostics = (
        Acquisition(selector(), [1000, 1500, 2000, 2500], 1, seed=seed),
        LossDiagnostics(),
    )
    fit(method(SmallConvNet(10), lr=5e-3), data, loop, diagnostics)
    return diagnostics.diagnoses


if __name__ == "__main__":
    options = arguments(__doc__)
    runs = {
        arm: [remembered(options.results, partial(run, options.data, arm, seed)) for seed in SEEDS]
        for arm in ARMS
    }
    measures = {
        "rank correlation x 100": lambda each: each["rank_correlation"],
        "overlap of the top 10% (%)": lambda each: each["overlaps"][-1],
    }
    table = {
        f"{arm}: {name}": {
            cycle: [100 * measure(r[cycle]) for r in runs[arm]] for cycle in range(3)
        }
        for arm in ARMS
        for name, measure in measures.items()
    }
    print(markdown_table(table, "After cycle"))
    plot_loss_estimation(runs["COD"][0], options.results / "loss-estimation.png")
