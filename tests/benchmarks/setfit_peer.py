"""small-text's SetFit on Banking77, given two labels of each class, which no selector can ensure.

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
from sklearn.linear_model import LogisticRegression

MODEL, LABELS = "sentence-transformers/all-MiniLM-L6-v2", 154


def read(path):
    with path.open() as file:
        texts, labels = zip(*[*csv.reader(file)][1:], strict=True)
    y = np.unique(labels, return_inverse=True)[1]
    return small_text.TextDataset.from_arrays([*texts], y, target_labels=np.arange(77))


def accuracies(train, test, seed):
    """With SetFit's own head, and with a tuned one on the same tuned encoder."""
    np.random.seed(seed)
    torch.manual_seed(seed)
    factory = small_text.SetFitClassificationFactory(small_text.SetFitModelArguments(MODEL), 77)
    learner = small_text.PoolBasedActiveLearner(factory, small_text.BreakingTies(), train)
    rows = small_text.random_initialization_balanced(train.y, LABELS)
    learner.initialize_data(rows, train.y[rows])
    model = learner.classifier.model
    known, tested = (model.encode([*texts]) for texts in (train[rows].x, test.x))
    tuned = LogisticRegression(C=100, max_iter=300).fit(known, train.y[rows])
    return [100 * head.score(tested, test.y) for head in (model.model_head, tuned)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds text/")
    folder = parser.parse_args().data / "text"
    sets = [read(folder / f"banking77-{each}.csv") for each in ("train", "test")]
    for seed in range(3):
        started = time.perf_counter()
        own, tuned = accuracies(*sets, seed)
        seconds = time.perf_counter() - started
        print(f"Seed {seed}: {own:.1f}%, or {tuned:.1f}% with C=100; {seconds:.0f} s", flush=True)
