"""How many labels it takes to recall 80% of a class that has 1% of the pool."""

import math
import tempfile
import warnings
from functools import partial
from statistics import median

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from al_lightning import Learner
from al_lightning.selection import Random
from tests.benchmarks.harness import SEEDS, arguments, remembered
from tests.benchmarks.peers import C, logits_of, prepared
from tests.benchmarks.pools import load

SETS = ["CIFAR-10, DINOv2", "Fashion-MNIST, ResNet-18", "AG News, MiniLM", "AG News, Granite"]
BUDGETS = [round(20 * 1.5**step) for step in range(14)]


def with_rare_class(features, seed):
    """Each seed cuts another class. The test rows stay as they are."""
    rare = seed % features.classes
    others, own = ((features.y == rare).eq(each).nonzero().flatten() for each in (False, True))
    rows = torch.cat([others, own[: len(others) // 99]]).sort().values
    return features._replace(x=features.x[rows], y=features.y[rows]), rare


def _learned(features, seed, selector):
    with tempfile.TemporaryDirectory() as project:
        options = {"project": project, "validation": 0, "seed": seed, "selector": selector}
        learner = Learner(features.x, [*map(str, range(features.classes))], say=len, **options)
        for budget in BUDGETS:
            if asked := learner.ask(budget - len(learner.labels())):
                learner.teach({each: int(features.y[each]) for each in asked})
                yield [int(name) for name, _ in learner.predict(features.x_test)]


def _supervised(features, seed):
    (x, x_test), y = prepared(features), features.y.numpy()
    order = np.random.default_rng(seed).permutation(len(x))
    for rows in (order[:budget] for budget in BUDGETS):
        model = LogisticRegression(C=C, max_iter=300, class_weight="balanced")
        yield logits_of(model, x[rows], y[rows], features.classes)(x_test).argmax(1)


ARMS = {
    "Ours": partial(_learned, selector=None),
    "Ours, with random picks": partial(_learned, selector=Random()),
    "Random, supervised": _supervised,
}


def labels_needed(data, title, arm, seed):
    """With the share of other samples that are then mistaken for the class."""
    features, rare = with_rare_class(load(data, title), seed)
    for budget, predicted in zip(BUDGETS, ARMS[arm](features, seed), strict=False):
        called, is_rare = torch.as_tensor(predicted) == rare, features.y_test == rare
        if called[is_rare].float().mean() >= 0.8:
            return budget, 100 * called[~is_rare].float().mean().item()
    return math.inf, math.nan


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    options = arguments(__doc__, sets=SETS)
    for title in options.sets:
        for arm in ARMS:
            jobs = (partial(labels_needed, options.data, title, arm, seed) for seed in SEEDS)
            needed, alarms = zip(*(remembered(options.results, job) for job in jobs), strict=True)
            print(f"{title}; {arm}: {needed}, median {median(needed)};", end=" ")
            print("false alarms (%):", *(f"{each:.1f}" for each in alarms), flush=True)
