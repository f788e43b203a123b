"""USL-T's clusters and picks on frozen features, and SimCLR's features on images."""

from functools import partial

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch import nn
from torch.nn import functional as F
from torch.utils.data import TensorDataset

from al_lightning import select
from al_lightning.callbacks import Embedding
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import USLT, SimCLR
from al_lightning.ops.networks import SmallConvNet
from al_lightning.report.curves import mean_and_spread
from al_lightning.selection import USL, ClusterConfidence, Random
from tests.benchmarks.embeddings import SETS
from tests.benchmarks.harness import SEEDS, arguments, fit, images, remembered

PICKS = 40
GUARDS = {
    "USL-T": {},
    "USL-T, no adjustment": {"adjustment": 0},
    "USL-T, no sharpening": {"temperature": 1},
}


def judged(features, picks):
    x, x_test = F.normalize(features.x), F.normalize(features.x_test)
    head = LogisticRegression(C=100, max_iter=1000).fit(x[picks], features.y[picks])
    return {"classes": len(head.classes_), "accuracy": 100 * head.score(x_test, features.y_test)}


def uslt(features, seed, epochs=25, **options):
    torch.manual_seed(seed)
    module = USLT(nn.Identity(), PICKS, **options)
    fit(
        module,
        PoolDataModule(TensorDataset(features.x), eval_batch_size=4096, seed=seed),
        max_epochs=epochs,
    )
    logits = module(features.x).detach()
    confidence, clusters = logits.softmax(1).max(1)
    return judged(features, select(ClusterConfidence(), PICKS, logits=logits)) | {
        "clusters in use": len(clusters.unique()),
        "largest cluster (%)": 100 * clusters.bincount().max().item() / len(clusters),
        "mean confidence (%)": 100 * confidence.mean().item(),
    }


def picks(folder, arm, seed):
    features = SETS["CIFAR-10, DINOv2"](folder)
    if arm in GUARDS:
        return uslt(features, seed, **GUARDS[arm])
    selector = {"USL": USL(), "Random": Random()}[arm]
    return judged(features, select(selector, PICKS, features=features.x, seed=seed))


def probe(folder, seed):
    """Accuracy of 20 cosine neighbours among 10,000 CIFAR-10 images, before and after training."""
    data = images(
        folder, "CIFAR-10", size=10_000, unlabeled_batch_size=128, steps_per_epoch=300, seed=seed
    )
    test = PoolDataModule(data.datasets.splits.test, views=data.views)
    torch.manual_seed(seed)
    encoder = SmallConvNet(10).stages

    def accuracy():
        (x, y), (x_test, y_test) = (
            (Embedding(encoder, cache=None)(each), each.datasets.scoring.tensors[1])
            for each in (data, test)
        )
        return 100 * KNeighborsClassifier(20, metric="cosine").fit(x, y).score(x_test, y_test)

    before = accuracy()
    fit(SimCLR(encoder, lr=5e-3), data, max_epochs=1)
    return {"untrained": before, "SimCLR": accuracy()}


def summary(runs):
    return {name: mean_and_spread([each[name] for each in runs]) for name in runs[0]}


if __name__ == "__main__":
    options = arguments(__doc__)
    for arm in ["Random", "USL", *GUARDS]:
        print(
            arm,
            summary(
                [remembered(options.results, partial(picks, options.data, arm, s)) for s in SEEDS]
            ),
        )
    print(summary([remembered(options.results, partial(probe, options.data, s)) for s in SEEDS]))
