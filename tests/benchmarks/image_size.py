"""The default model's accuracy at each size of the encoder's input. No test set takes part."""

import argparse
import csv
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from al_lightning import Learner
from al_lightning.inputs.encoders import ImageEncoder
from al_lightning.inputs.folder import Folder
from al_lightning.report.curves import markdown_table

BUDGETS = (50, 100, 150, 200)
MOST_IMAGES = 3000


def image_sets(data):
    """For each, a folder and the classes of some of its images."""
    with (data / "elpv/labels.csv").open() as file:
        cells = {
            row["image"]: "defective" if float(row["defect_probability"]) > 0.5 else "sound"
            for row in csv.DictReader(file)
        }
    sets = {"ELPV": (data / "elpv", cells)}
    for title, root in [("Office-31", "office31/amazon/images"), ("CIFAR-10", "cifar10/train")]:
        names = list(Folder(data / root).ids)
        random.Random(0).shuffle(names)
        sets[title] = data / root, {name: name.partition("/")[0] for name in names[:MOST_IMAGES]}
    return sets


def features_of(root, names, **options):
    steps = ImageEncoder(**options).steps(Folder(root, options.get("cache")), names)
    return torch.cat([step.features for step in steps])


def accuracies(features, truth, seed):
    """At each budget, in percent, on a fifth of the samples that is drawn by the seed."""
    torch.set_num_threads(1)
    order = torch.randperm(len(truth), generator=torch.Generator().manual_seed(seed)).tolist()
    held_out, pool = order[: len(order) // 5], order[len(order) // 5 :]
    with tempfile.TemporaryDirectory() as project:
        learner = Learner(
            features[pool], sorted(set(truth)), project=project, validation=0, seed=seed
        )
        for budget in BUDGETS:
            asked = learner.ask(budget - len(learner.labels()))
            learner.teach({each: truth[pool[each]] for each in asked})
            guesses = learner.predict(features[held_out])
            right = [name == truth[row] for (name, _), row in zip(guesses, held_out, strict=True)]
            yield 100 * sum(right) / len(right)


def _listed(*arguments):
    return list(accuracies(*arguments))


def curves(features, truth, seeds, workers):
    runs = list(workers.map(partial(_listed, features, truth), range(seeds)))
    return dict(zip(BUDGETS, zip(*runs, strict=True), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds elpv/, office31/ and cifar10/")
    parser.add_argument("--sizes", type=int, nargs="+", default=[112, 168, 224, 280, 336, 448])
    parser.add_argument("--sets", nargs="+", default=["ELPV", "Office-31", "CIFAR-10"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--encoder")
    parser.add_argument("--cache", type=Path, default=Path("build/features"))
    given = parser.parse_args()
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as workers:
        for title in given.sets:
            (root, classes), arms = image_sets(given.data)[title], {}
            for size in given.sizes:
                options = {"name": given.encoder, "size": size, "cache": given.cache}
                features = features_of(root, [*classes], **options)
                arms[f"{size} pixels"] = curves(features, [*classes.values()], given.seeds, workers)
            print(markdown_table(arms, title), end="\n\n", flush=True)
