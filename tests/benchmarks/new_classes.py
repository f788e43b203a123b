"""ORCA on frozen features: beside k-means, its ablations, and finding classes inside the loop.

The first half of the classes is seen, and half of their rows are labeled. As in the paper, accuracy
is on the unlabeled rows.
"""

import time
from functools import partial

import torch
from sklearn.cluster import KMeans
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import ORCA
from al_lightning.methods.open_world import OpenWorldMetrics
from al_lightning.report.curves import mean_and_spread
from al_lightning.selection import Random, TypicalOfGroups
from tests.benchmarks.embeddings import SETS, long_tailed
from tests.benchmarks.harness import SEEDS, arguments, fit, remembered

EPOCHS = 10
PROBLEMS = {
    "10 classes": lambda folder: SETS["CIFAR-10, DINOv2"](folder),
    "10 classes, sizes 10 to 1": lambda folder: long_tailed(SETS["CIFAR-10, DINOv2"](folder), 10),
    "100 classes": lambda folder: SETS["CIFAR-10 pairs, DINOv2"](folder),
}
VARIANTS = {
    "ORCA": {},
    "count unknown": {"total_classes": None},
    "zero margin": {"margin": 0.0},
    "fixed margin": {"margin": 0.5},
    "the paper's settings": {
        "clustered_start": False,
        "prior": "uniform",
        "pair_weight": 1,
        "prior_weight": 1,
        "scale": 10,
        "lr": 0.01,
    },
}
FIGURES = ("seen_accuracy", "novel_accuracy", "all_accuracy", "novel_nmi")


def half_labeled(features, seed):
    drawn = torch.rand(len(features.y), generator=torch.Generator().manual_seed(seed))
    return (features.y < features.classes // 2) & (drawn < 0.5)


def orca(features, seed, epochs=EPOCHS, **options):
    labeled, seen = half_labeled(features, seed), features.classes // 2
    data = PoolDataModule(
        TensorDataset(features.x, features.y),
        labeled=labeled.nonzero().flatten(),
        eval_batch_size=4096,
        seed=seed,
    )
    torch.manual_seed(seed)
    module = ORCA(nn.Identity(), seen, **{"total_classes": features.classes} | options)
    fit(module, data, max_epochs=epochs)
    return module(features.x).argmax(1), module.class_count


def scored(features, seed, heads):
    hidden = ~half_labeled(features, seed)
    metrics = OpenWorldMetrics(features.classes // 2, 512)(heads[hidden], features.y[hidden])
    return {name: 100 * metrics[name].item() for name in FIGURES}


def run(folder, problem, variant, seed):
    features = PROBLEMS[problem](folder)
    if variant == "k-means":
        clusters = KMeans(features.classes, n_init=3, random_state=seed).fit_predict(
            F.normalize(features.x)
        )
        return scored(features, seed, torch.tensor(clusters).long()) | {"seen_accuracy": None}
    heads, count = orca(features, seed, **VARIANTS[variant])
    return scored(features, seed, heads) | {"classes": count}


def labels_to_name_all(folder, picker, seed):
    features = PROBLEMS["10 classes"](folder)
    given = half_labeled(features, seed).nonzero().flatten()
    if picker == "random":
        bought = features.y[select(Random(), 500, features=features.x, labeled=given, seed=seed)]
        return 1 + max(bought.tolist().index(label) for label in range(5, 10))
    data = PoolDataModule(
        TensorDataset(features.x, features.y), labeled=given, eval_batch_size=4096, seed=seed
    )

    class UntilAllAreNamed(Acquisition):
        def on_train_epoch_start(self, trainer, module):
            super().on_train_epoch_start(trainer, module)
            trainer.should_stop = len(module.named_classes) == 10

    torch.manual_seed(seed)
    loop = UntilAllAreNamed(TypicalOfGroups(), range(len(given), len(given) + 60), 1, seed=seed)
    fit(ORCA(nn.Identity(), 5, 10), data, loop)
    return len(data.pool.labeled) - len(given)


if __name__ == "__main__":
    options, started = arguments(__doc__), time.process_time()
    run(options.data, "10 classes", "count unknown", 0)
    print(f"One run, with the count unknown: {time.process_time() - started:.0f} s of one core\n")
    print("| Problem | Method | Seen | Novel | All | Novel NMI | Classes |\n" + "|---" * 7 + "|")
    for problem in PROBLEMS:
        for variant in (
            ["k-means", *VARIANTS]
            if problem == "10 classes"
            else ["k-means", "ORCA", [*VARIANTS][-1]]
        ):
            runs = [
                remembered(options.results, partial(run, options.data, problem, variant, s))
                for s in SEEDS
            ]
            columns = [[each.get(name) for each in runs] for name in (*FIGURES, "classes")]
            cells = ["" if None in column else mean_and_spread(column) for column in columns]
            print(f"| {problem} | {variant} | {' | '.join(cells)} |", flush=True)
    for picker in ("typical", "random"):
        job = partial(labels_to_name_all, options.data, picker)
        counts = [remembered(options.results, partial(job, seed)) for seed in range(10)]
        print(f"Labels to name five classes, {picker} picks: {mean_and_spread(counts)} {counts}")
