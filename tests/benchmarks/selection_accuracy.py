"""Test accuracy of a logistic regression on the labels that each selector buys.

    python -m tests.benchmarks.selection_accuracy DATA_FOLDER [first] [rounds] [approximation]

Selectors see the training features and the classes of rows already bought. Only the stratified
control reads other classes.
"""

import argparse
import logging
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from al_lightning import select
from al_lightning.selection import (
    BADGE,
    CLUE,
    USL,
    CoreSet,
    Margin,
    MaxHerding,
    Random,
    TypiClust,
    UncertaintyHerding,
)
from tests.benchmarks.selection_tools import load_cifar, print_header, print_row

SEEDS = range(5)


class Cifar:
    def __init__(self, folder):
        self.x, self.y, self.x_test, self.y_test = load_cifar(folder)

    def fit(self, rows):
        return LogisticRegression(C=100, max_iter=1000).fit(self.x[rows], self.y[rows])

    def accuracy(self, rows):
        return 100 * self.fit(rows).score(self.x_test, self.y_test)

    def extend(self, rows, selector, total, seed):
        """The labeled rows, with the selector's picks up to `total`."""
        logits = self.fit(rows).decision_function(self.x) if "logits" in selector.needs else None
        inputs = {"features": self.x, "logits": logits, "labeled": rows, "seed": seed}
        return rows + select(selector, total - len(rows), **inputs).tolist()

    def stratified(self, total, seed):
        order = np.random.default_rng(seed).permutation(len(self.y))
        return np.concatenate([order[self.y[order] == each][: total // 10] for each in range(10)])


def spread(values):
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


def first(data):
    """40 labels, bought at once."""
    selectors = {
        "Random": Random(),
        "CoreSet": CoreSet(),
        "TypiClust": TypiClust(),
        "MaxHerding": MaxHerding(),
        "USL": USL(),
        'USL.preset("cifar10")': USL.preset("cifar10"),
    }
    runs = {"Stratified": [data.stratified(40, seed) for seed in SEEDS]}
    for name, selector in selectors.items():
        runs[f"`{name}`"] = [data.extend([], selector, 40, seed) for seed in SEEDS]
    print_header("40 labels", "Accuracy", "Seeds with all ten classes")
    for name, picks in runs.items():
        complete = sum(len(set(data.y[rows])) == 10 for rows in picks)
        print_row(name, spread([data.accuracy(rows) for rows in picks]), f"{complete} of 5")


def rounds(data):
    """Doubling rounds, all from the same 40 USL picks."""
    totals, seeds = [80, 160, 320, 640, 1280], SEEDS[:3]
    starts = [data.extend([], USL(), 40, seed) for seed in seeds]
    print_header("Labels", *totals)
    for kind in (
        *(Random, Margin, CoreSet, BADGE, CLUE),
        *(TypiClust, USL, MaxHerding, UncertaintyHerding),
    ):
        runs, cells = starts, []
        for total in totals:
            runs = [data.extend(runs[seed], kind(), total, seed) for seed in seeds]
            cells.append(spread([data.accuracy(rows) for rows in runs]))
        print_row(f"`{kind.__name__}`", *cells)


def approximation(data):
    """Exact against approximate, on the same seeds. Exact herding needs no seeds."""
    print_header("Selector", "Labels", "Exact", "Approximate")
    for selector, exact_seeds in [(USL(), SEEDS), (MaxHerding(), SEEDS[:1])]:
        for total in (40, 200):
            cells = []
            for exact, seeds in [(True, exact_seeds), (False, SEEDS)]:
                forced = replace(selector, exact=exact)
                values = [data.accuracy(data.extend([], forced, total, seed)) for seed in seeds]
                cells.append(spread(values) if len(values) > 1 else f"{values[0]:.1f}")
            print_row(f"`{type(selector).__name__}`", total, *cells)


def main():
    tables = {table.__name__: table for table in (first, rounds, approximation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*", default=tables, help=", ".join(tables))
    arguments = parser.parse_args()
    logging.getLogger("al_lightning").setLevel(logging.ERROR)
    data = Cifar(arguments.folder)
    for name in arguments.tables:
        tables[name](data)


if __name__ == "__main__":
    main()
