"""small-text's SetFit on Banking77, with its defaults and its breaking-ties picks.

It needs an environment of its own: pip install small-text setfit 'transformers<5' 'numpy<2'
"""

import argparse
import csv
import time
import warnings
from pathlib import Path

import numpy as np
import small_text
import torch

MODEL, BUDGETS = "sentence-transformers/all-MiniLM-L6-v2", [77, 154]


def read(path):
    with path.open() as file:
        texts, labels = zip(*[*csv.reader(file)][1:], strict=True)
    y = np.unique(labels, return_inverse=True)[1]
    return small_text.TextDataset.from_arrays([*texts], y, target_labels=np.arange(77))


def curve(train, test, seed):
    np.random.seed(seed)
    torch.manual_seed(seed)
    arguments = small_text.SetFitModelArguments(MODEL)
    factory = small_text.SetFitClassificationFactory(arguments, 77)
    learner = small_text.PoolBasedActiveLearner(factory, small_text.BreakingTies(), train)
    for budget in BUDGETS:
        if budget == BUDGETS[0]:
            # One sample of each class, which takes knowledge that our own picks do not have.
            first = small_text.random_initialization_balanced(train.y, budget)
            learner.initialize_data(first, train.y[first])
        else:
            learner.update(train.y[learner.query(budget - len(learner.indices_labeled))])
        yield budget, 100 * np.mean(learner.classifier.predict(test) == test.y)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds text/")
    folder = parser.parse_args().data / "text"
    sets = [read(folder / f"banking77-{each}.csv") for each in ("train", "test")]
    for seed in range(3):
        started = time.perf_counter()
        for budget, accuracy in curve(*sets, seed):
            seconds = time.perf_counter() - started
            print(f"Seed {seed}, {budget} labels: {accuracy:.1f}% at {seconds:.0f} s", flush=True)
