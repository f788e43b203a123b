"""Every method beside supervised training, with the same network, steps and labels."""

from functools import partial

import torch

from al_lightning import methods
from al_lightning.ops.networks import SmallConvNet
from al_lightning.report import markdown_table
from tests.benchmarks.harness import SEEDS, accuracy, arguments, fit, images, remembered

POOL, LABELS, STEPS = 4000, 200, 1500
ARMS = {
    "Supervised": methods.Supervised,
    "Supervised, with strong views": partial(methods.Supervised, strong_views=True),
    "TOD": methods.TOD,
    "PiModel": methods.PiModel,
    "TemporalEnsembling": methods.TemporalEnsembling,
    "MeanTeacher": methods.MeanTeacher,
    "FixMatch": methods.FixMatch,
    "FreeMatch": methods.FreeMatch,
    "TOD, weak views only": partial(methods.TOD, strong_views=False),
    "PiModel, weak views only": partial(methods.PiModel, strong_views=False),
    "TemporalEnsembling, weak views only": partial(methods.TemporalEnsembling, strong_views=False),
    "MeanTeacher, weak views only": partial(methods.MeanTeacher, strong_views=False),
}


def run(folder, dataset, arm, seed):
    sizes = {"batch_size": 16, "unlabeled_batch_size": 32, "steps_per_epoch": 125}
    data = images(folder, dataset, False, POOL, labeled=range(LABELS), seed=seed, **sizes)
    torch.manual_seed(seed)
    network = SmallConvNet(10, channels=3 if dataset == "CIFAR-10" else 1)
    module = ARMS[arm](network, lr=5e-3)
    fit(module, data, max_epochs=STEPS // 125)
    return accuracy(module, data)


if __name__ == "__main__":
    options = arguments(__doc__, seeds=SEEDS)
    job = partial(run, options.data, "Fashion-MNIST")
    table = {
        arm: {LABELS: [remembered(options.results, partial(job, arm, s)) for s in options.seeds]}
        for arm in ARMS
    }
    print(markdown_table(table))
