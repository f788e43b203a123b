"""What the default model gains from class names, and from labeled data of another domain."""

import math
import os
import random
import shutil
import tempfile
import warnings
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from al_lightning import Learner
from al_lightning.report import markdown_table
from tests.benchmarks import pools
from tests.benchmarks.embeddings import split
from tests.benchmarks.harness import SEEDS, arguments
from tests.benchmarks.peers import C
from tests.benchmarks.recipe import best_of, curve_of, gathered, ours, peers_of

BANKING = "Banking77, MiniLM"
IMAGE_SETS = {"Office-31 amazon, DINOv2": "amazon", "CIFAR-10 photos, DINOv2": "cifar10"}
NAMINGS = ["their names", "shuffled names", "meaningless names"]
DOMAINS = ["amazon", "dslr", "webcam"]


def _texts(data):
    (train, labels), (test, _) = (pools.texts_of(data, f"banking77-{n}") for n in ("train", "test"))
    return train, test, sorted(set(labels)), {"encoder": pools.MINILM}


def _images(data, title):
    """The pool is a folder of numbered links, so that no name gives a class away."""
    folder, most = pools.FOLDERS[title]
    files, labels = pools.files_of(data, folder, most)
    rows = torch.arange(len(files))
    train, _, test, _ = split(rows, rows, len(rows) // 5)
    if not (root := data / f"{title}-pool").is_dir():
        root.mkdir()
        for number, row in enumerate(train.tolist()):
            os.link(data / folder / files[row], root / f"{number:05}.jpg")
    return root, [data / folder / files[n] for n in test], sorted(set(labels)), {"size": 112}


def named(data, title, naming, seed):
    features = pools.load(data, title)
    samples, test, names, options = (
        _texts(data) if title == BANKING else _images(data, IMAGE_SETS[title])
    )
    if naming == "shuffled names":
        names = random.Random(seed).sample(names, len(names))
    elif naming == "meaningless names":
        names = [f"type {number}" for number in range(len(names))]
    with tempfile.TemporaryDirectory() as project:
        # Runs share the vectors, and with them the images that the names were tried on.
        if (cache := data / f"{title}-cache").is_dir():
            shutil.copytree(cache, Path(project, "cache"))
        options |= {"project": project, "validation": 0, "seed": seed, "embed_for": math.inf}
        learner = Learner(samples, names, say=len, **options)
        curve = curve_of(learner, features, test, names, [0, *pools.budgets_for(features)[:5]])
        shutil.copytree(Path(project, "cache"), cache, dirs_exist_ok=True)
    return {f"With {naming}": curve}


def adapted(data, source, target, seed):
    """Five rounds of 1% of the target. As in the papers, accuracy is on all of the target."""
    (x_source, y_source, _), (x, y, _) = (
        pools.photos(data, each, pools.RESNET_50, 224) for each in (source, target)
    )
    count, names, curves = math.ceil(len(x) / 100), [*map(str, range(31))], {}

    def note(arm, step, predicted, labeled):
        right = torch.as_tensor(predicted) == y
        right[labeled] = True
        curves.setdefault(arm, {})[step] = {"plain": 100 * right.float().mean().item()}

    for arm, given in {"Ours": (x_source, y_source), "Ours, with no source": None}.items():
        with tempfile.TemporaryDirectory() as project:
            options = {"project": project, "validation": 0, "seed": seed, "say": len}
            learner = Learner(x, names, source=given, **options)
            for step in range(6):
                if step:
                    learner.teach({each: int(y[each]) for each in learner.ask(count)})
                if step or given:
                    guesses = [int(name) for name, _ in learner.predict()]
                    note(arm, step, guesses, [*learner.labels()])
    rows = [normalize(normalize(each) - normalize(each).mean(0)) for each in (x_source, x)]
    for arm in ("Random, supervised", "Margin, supervised"):
        labeled = []
        for step in range(6):
            known = np.vstack([rows[0], rows[1][labeled]]), np.hstack([y_source, y[labeled]])
            chances = LogisticRegression(C=C, tol=1e-3).fit(*known).predict_proba(rows[1])
            note(arm, step, chances.argmax(1), labeled)
            doubt = np.diff(np.sort(chances)[:, -2:])[:, 0]
            order = (
                doubt.argsort()
                if "Margin" in arm
                else np.random.default_rng(seed).permutation(len(x))
            )
            labeled += [int(each) for each in order if each not in labeled][:count]
    return curves


def main():
    warnings.simplefilter("ignore")
    options = arguments(__doc__, parts=[BANKING, *IMAGE_SETS, "source"], threads=2)
    torch.set_num_threads(options.threads)
    for title in (each for each in options.parts if each != "source"):
        jobs = [partial(named, options.data, title, n, s) for n in NAMINGS for s in SEEDS]
        jobs += [partial(ours, options.data, title, seed) for seed in SEEDS]
        peers = peers_of(options, title)
        arms = gathered(options, jobs) | {"Best peer": best_of(peers), "Random": peers["Random"]}
        print(markdown_table(arms, title), end="\n\n", flush=True)
    if "source" in options.parts:
        means = {}
        for seed in SEEDS:
            jobs = [
                partial(adapted, options.data, *pair, seed) for pair in permutations(DOMAINS, 2)
            ]
            for arm, curve in gathered(options, jobs).items():
                for step, values in curve.items():
                    means.setdefault(arm, {}).setdefault(step, []).append(np.mean(values))
        print(markdown_table(means, "Per cent of the target"))


if __name__ == "__main__":
    main()
