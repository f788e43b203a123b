"""Every sample is labeled, and a share of the labels is redrawn at random from all classes."""

from functools import partial

import torch

from al_lightning.methods import Supervised, TemporalEnsembling
from al_lightning.ops.networks import SmallConvNet
from al_lightning.ops.views import ImageViews
from al_lightning.report import markdown_table
from tests.benchmarks.harness import SEEDS, accuracy, arguments, fit, images, remembered

SIZE, EPOCHS = 1000, 50
ARMS = {
    "Supervised": Supervised,
    "TemporalEnsembling": partial(TemporalEnsembling, weight=100, strong_views=False),
}


def run(folder, arm, percent, seed):
    torch.manual_seed(seed)
    targets = images(folder, "Fashion-MNIST", False, SIZE).datasets.scoring.tensors[1]
    noisy = torch.where(torch.rand(SIZE) < percent / 100, torch.randint(10, (SIZE,)), targets)
    labeled = dict(enumerate(noisy.tolist()))
    sizes = {"batch_size": 32, "unlabeled_batch_size": 2, "views": ImageViews(shift=1, flip=False)}
    data = images(
        folder,
        "Fashion-MNIST",
        False,
        SIZE,
        labeled=labeled,
        steps_per_epoch="labeled",
        seed=seed,
        **sizes,
    )
    module = ARMS[arm](SmallConvNet(10, channels=1), lr=5e-3)
    fit(module, data, max_epochs=EPOCHS)
    return accuracy(module, data)


if __name__ == "__main__":
    options = arguments(__doc__, seeds=SEEDS)
    table = {
        arm: {
            percent: [
                remembered(options.results, partial(run, options.data, arm, percent, seed))
                for seed in options.seeds
            ]
            for percent in (0, 50, 80)
        }
        for arm in ARMS
    }
    print(markdown_table(table, "Labels redrawn (%)"))
