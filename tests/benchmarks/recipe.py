"""The default recipe beside scikit-activeml's selectors, with and without label spreading."""

import resource
import time
import warnings
from contextlib import ExitStack
from functools import cache, partial
from unittest import mock

import numpy as np
import pytorch_lightning as pl
import torch
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import DropQuery, RandomSampling, TypiClust, UncertaintySampling
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

from al_lightning import select
from al_lightning.ops import geometry
from al_lightning.ops.calling import in_mode
from al_lightning.recipes import default, on_features
from al_lightning.recipes.spreading import Spreading
from al_lightning.report import markdown_table, plot_curves
from al_lightning.selection import MaxHerding, Random
from tests.benchmarks.embeddings import SETS, long_tailed
from tests.benchmarks.harness import arguments, fit, remembered

BUDGETS = [10, 20, 40, 80, 160, 320, 640]
MAIN, TAIL = "CIFAR-10, DINOv2", ", 100 to 1"
TAILED = list(SETS)[:4]  # the other two are too small once cut
PEERS = ["Random", "TypiClust", "TypiClust, then margin", "TypiClust, then DropQuery", "MaxHerding"]


@cache
def load(folder, name):
    features = SETS[name.removesuffix(TAIL)](folder)
    return long_tailed(features) if name.endswith(TAIL) else features


def scores(features, predicted):
    """Accuracy with the test classes weighted as they are in the pool, and with equal weights."""
    right = (torch.as_tensor(predicted) == features.y_test).float()
    recalls = features.y_test.bincount(right) / features.y_test.bincount()
    shares = features.y.bincount() / len(features.y)
    plain = right.mean() if shares.max() < 4 * shares.min() else recalls @ shares
    return {"plain": 100 * plain.item(), "balanced": 100 * recalls.mean().item()}


def answers(features, wrong, seed):
    generator, y = torch.Generator().manual_seed(seed), features.y
    others = (
        y + torch.randint(1, features.classes, y.shape, generator=generator)
    ) % features.classes
    return torch.where(torch.rand(y.shape, generator=generator) < wrong / 100, others, y)


def _guesses(geometry, rows, classes, count):
    return (geometry.regress(rows, classes, count) / 0.07).softmax(1)


def _labels_alone(module, batch):
    return {"supervised": module.task.loss(module(batch.labeled[0]), batch.labels)}


def _all_axes_alike(matrix, most, principal=geometry._principal):
    values, vectors = principal(matrix, most)
    # The first call finds the principal axes, and the second weights them.
    return (
        (values, vectors)
        if most == geometry._AXES
        else (values[:1].expand_as(values), torch.eye(len(matrix))[:, :most])
    )


ABLATIONS = {
    "random picks": [(default, "FIRST", Random()), (default, "LATER", Random())],
    "picks by coverage alone": [(default, "LATER", default.FIRST)],
    "no learning from the pool": [(Spreading, "losses", _labels_alone)],
    "no weighting of axes": [(geometry, "_principal", _all_axes_alike)],
    "no smoothing": [(geometry, "SMOOTHING_STEPS", (0, 0))],
    "no discriminant analysis": [(geometry.Geometry, "spread", _guesses)],
}


def ablated(folder, ablation, seed):
    with ExitStack() as patches:
        for change in ABLATIONS[ablation]:
            patches.enter_context(mock.patch.object(*change))
        return {f"With {ablation}": ours(folder, MAIN, 0, seed)["Ours"]}


def ours(folder, name, wrong, seed):
    features, results = load(folder, name), []

    class Scored(pl.Callback):
        def on_train_epoch_end(self, trainer, module):
            with in_mode(module, training=False):
                results.append(scores(features, module(features.x_test).argmax(1)))

    y, started = answers(features, wrong, seed), time.perf_counter()
    module, data, loop = on_features(
        features.x, features.classes, BUDGETS, oracle=lambda ids: y[ids], seed=seed
    )
    fit(module, data, loop, Scored())
    return {"Ours": results, "seconds": time.perf_counter() - started}


@cache
def _graph(folder, name):
    graph = kneighbors_graph(normalize(load(folder, name).x.numpy()), 10)
    return graph.maximum(graph.T)


def _head():
    return LogisticRegression(C=100, max_iter=300)


def _peer_picks(peer, x, known, count, classes, seed):
    started = not np.isnan(known).all()
    model = SklearnClassifier(_head(), classes=np.arange(classes), random_state=seed)
    if peer == "MaxHerding":  # ours: scikit-activeml's takes 8 GB, and 2 s a pick
        return select(
            MaxHerding(exact=True), count, features=x, labeled=np.flatnonzero(~np.isnan(known))
        )
    if peer == "Random":
        return RandomSampling(random_state=seed).query(x, known, batch_size=count)
    if started and peer.endswith("margin"):
        return UncertaintySampling("margin_sampling", random_state=seed).query(
            x, known, model, batch_size=count
        )
    if started and peer.endswith("DropQuery"):
        return DropQuery(random_state=seed).query(x, known, model, batch_size=count)
    return TypiClust(random_state=seed).query(x, known, batch_size=count)


def peer(folder, name, wrong, seed, selector):
    """Logistic regression on the picks; and on the whole pool, once labels are spread over it."""
    features = load(folder, name)
    x, x_test = normalize(features.x.numpy()), normalize(features.x_test.numpy())
    y, known = answers(features, wrong, seed).numpy(), np.full(len(x), np.nan)
    results = {selector: [], f"{selector} + spreading": []}
    for budget in BUDGETS:
        count = budget - int((~np.isnan(known)).sum())
        picks = np.asarray(_peer_picks(selector, x, known, count, features.classes, seed))
        known[picks] = y[picks]
        rows = ~np.isnan(known)
        spreading = LabelSpreading(kernel=lambda *_: _graph(folder, name), alpha=0.9)
        spread = spreading.fit(x, np.nan_to_num(known, nan=-1)).transduction_
        # A sample of the pool is plenty for a linear head, and keeps this benchmark short.
        some = rows | (np.arange(len(x)) < 4000)
        for curve, fitted in zip(
            results.values(), [(x[rows], y[rows]), (x[some], spread[some])], strict=True
        ):
            lone = len(set(fitted[1])) == 1
            predicted = (
                np.full(len(x_test), fitted[1][0]) if lone else _head().fit(*fitted).predict(x_test)
            )
            curve.append(scores(features, predicted))
    return results


def curves(options, name, wrong=0, measure="plain", peers=PEERS):
    jobs = [
        partial(ours, options.data, name, wrong, seed) for seed in range(5 if name == MAIN else 3)
    ]
    for selector in peers:
        seeds = (
            range(3) if selector == "Random" or (name == MAIN and selector != "MaxHerding") else [0]
        )
        jobs += [partial(peer, options.data, name, wrong, seed, selector) for seed in seeds]
    return gathered(options, jobs, measure)


def gathered(options, jobs, measure="plain"):
    arms = {}
    for job in jobs:
        for arm, curve in remembered(options.results, job).items():
            for budget, values in zip(BUDGETS, curve, strict=True) if arm != "seconds" else ():
                arms.setdefault(arm, {}).setdefault(budget, []).append(values[measure])
    return arms


def with_best_peer(arms):
    """Ours, the random baseline, and at each budget whichever peer has the best mean."""

    def best(names):
        return {
            budget: max((arms[name][budget] for name in names), key=np.mean) for budget in BUDGETS
        }

    peers = [name for name in arms if name != "Ours"]
    return {
        "Ours": arms["Ours"],
        "Best peer with spreading": best([name for name in peers if "spreading" in name]),
        "Best peer": best([name for name in peers if "spreading" not in name]),
        "Random, supervised": arms["Random"],
    }


def share_of_labels(ours, theirs):
    """The share of the peer's labels that we need to match it: a geometric mean from 40 up."""
    reached = np.maximum.accumulate([np.mean(ours[budget]) for budget in BUDGETS])
    wanted = [np.mean(theirs[budget]) for budget in BUDGETS[2:]]
    needed = np.interp(wanted, reached, np.log(BUDGETS), right=np.log(2 * BUDGETS[-1]))
    return np.exp(np.mean(needed - np.log(BUDGETS[2:])))


def main():
    warnings.simplefilter("ignore")
    options = arguments(
        __doc__, parts=["balanced", "tails", "noise", "ablations", "speed"], sets=list(SETS)
    )
    panels = {}
    for name in options.sets if "balanced" in options.parts else ():
        arms = curves(options, name)
        panels[name] = best = with_best_peer(arms)
        print(markdown_table(arms if name == MAIN else best, name))
        shares = [
            share_of_labels(best["Ours"], best[each])
            for each in ("Best peer", "Best peer with spreading")
        ]
        print(
            "Share of the best peer's labels: {:.2f}; with spreading: {:.2f}\n".format(*shares),
            flush=True,
        )
    if panels:
        plot_curves(dict(list(panels.items())[:3]), options.results / "recipe.png")
    for name in (
        [each for each in options.sets if each in TAILED] if "tails" in options.parts else ()
    ):
        table = {}
        for measure in ("plain", "balanced"):
            arms = curves(options, name + TAIL, measure=measure, peers=["Random"])
            table |= {f"{arm}, {measure}": arms[arm] for arm in ("Ours", "Random")}
        print(markdown_table(table, name + TAIL), end="\n\n", flush=True)
    if "noise" in options.parts:
        print(markdown_table(curves(options, MAIN, wrong=10, peers=["Random"]), "10% wrong"))
    if "ablations" in options.parts:
        jobs = [
            partial(ablated, options.data, each, seed) for each in ABLATIONS for seed in range(3)
        ]
        print(markdown_table(gathered(options, jobs)))
    if "speed" in options.parts:
        speed(options.data)


def speed(folder):
    torch.set_num_threads(2)
    print(f"Seven rounds on 20,000 rows: {ours(folder, MAIN, 0, 0)['seconds']:.0f} s")
    features = load(folder, MAIN)
    x, y = features.x.repeat(10, 1), features.y.repeat(10)
    x += features.x.std(0) * torch.randn_like(x) / 2
    started = time.perf_counter()
    module, data, loop = on_features(x, 10, [100, 200], y=y)
    prepared = time.perf_counter() - started
    fit(module, data, loop)
    rounds = ", ".join(f"{record['seconds']:.0f} s" for record in loop.history)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"200,000 rows: {prepared:.0f} s once, then rounds of {rounds}; peak {peak:.1f} GB")


if __name__ == "__main__":
    main()
