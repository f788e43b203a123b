"""The default model beside its peers, with no class names. It runs through `Learner`.

With --develop, a fifth of each pool takes the place of its test rows, and the sets that are kept
for checking are left out. Choose defaults only in that way.
"""

import tempfile
import warnings
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numpy as np

from al_lightning import Learner
from al_lightning.recipes import fitting, styles
from al_lightning.report import markdown_table, plot_curves
from al_lightning.selection import Random
from tests.benchmarks.harness import SEEDS, arguments, remembered
from tests.benchmarks.peers import SELECTORS, peer
from tests.benchmarks.pools import (
    DEVELOPED,
    DEVELOPING,
    NOISY,
    POOLS,
    TAIL,
    budgets_for,
    load,
    samples_of,
    scores,
)

MAIN = "CIFAR-10, DINOv2"
PLOTTED = [MAIN, "Banking77, MiniLM", "ELPV, DINOv2"]


def curve_of(learner, features, test_samples, names, budgets):
    """The scores on the test samples at each budget, with true answers to each request."""
    truth, curve = dict(zip(learner.ids, features.y.tolist(), strict=True)), {}
    for budget in budgets:
        if budget:
            asked = learner.ask(budget - len(learner.labels()))
            learner.teach({each: names[truth[each]] for each in asked})
        predicted = [names.index(name) for name, _ in learner.predict(test_samples)]
        curve[budget] = scores(features, predicted)
    return curve


def ours(data, title, seed, **options):
    features, (samples, test_samples) = load(data, title), samples_of(data, title)
    names = [*map(str, range(features.classes))]
    with tempfile.TemporaryDirectory() as project:
        options |= {"project": project, "validation": 0, "seed": seed, "say": len}
        options |= {"label_column": ""} if isinstance(samples, list) else {}
        learner = Learner(samples, names, **options)
        return {"Ours": curve_of(learner, features, test_samples, names, budgets_for(features))}


def ablated(data, part, seed):
    changes = {
        "no opinions from the pool": {"trust": 0},
        "the plain view alone": {"kernel": ((0, 0), (0, 0), (1, 1.7))},
    }.get(part, {})
    with ExitStack() as patches:
        changed = lambda targets: styles.for_embeddings(targets)._replace(**changes)  # noqa: E731
        patches.enter_context(mock.patch.object(fitting, "for_embeddings", changed))
        selector = None if changes else Random()
        return {f"With {part}": ours(data, MAIN, seed, selector=selector)["Ours"]}


def gathered(options, jobs, measure="plain"):
    arms = {}
    for job in jobs:
        for arm, curve in remembered(options.results, job).items():
            for budget, values in curve.items():
                arms.setdefault(arm, {}).setdefault(int(budget), []).append(values[measure])
    return arms


def peers_of(options, title, names=SELECTORS, measure="plain"):
    jobs = [partial(peer, options.data, title, seed, name) for name in names for seed in SEEDS]
    return gathered(options, jobs, measure)


def best_of(arms):
    """At each budget, whichever has the best mean."""
    budgets = next(iter(arms.values()))
    return {each: max((arm[each] for arm in arms.values()), key=np.mean) for each in budgets}


def compared(options, title, names=SELECTORS, measure="plain"):
    peers = peers_of(options, title, names, measure)
    at_random = {arm: curve for arm, curve in peers.items() if arm.startswith("Random")}
    return {
        **gathered(options, [partial(ours, options.data, title, s) for s in SEEDS], measure),
        **({"Best peer": best_of(peers)} if names is SELECTORS else {}),
        "Best with random picks": best_of(at_random),
        "Random, supervised": peers["Random"],
    }


def share_of_labels(ours, theirs):
    """The share of the peer's labels that we need to match it, from its third budget up.

    It is a geometric mean, read off our curve. A level that we pass at once counts as our first
    budget, and one that we never reach as twice our last.
    """
    budgets = np.log([*ours])
    reached = np.maximum.accumulate([np.mean(each) for each in ours.values()])
    wanted = [np.mean(each) for each in theirs.values()][2:]
    needed = [
        budgets[0] if level <= reached[0] else np.interp(level, reached, budgets, right=np.nan)
        for level in wanted
    ]
    return np.exp(np.mean(np.nan_to_num(needed, nan=budgets[-1] + np.log(2)) - budgets[2:]))


def shortfalls(ours, theirs):
    """The budgets at which we are behind by more than 0.3 points and the spread, and how far."""
    gaps = {each: np.mean(theirs[each]) - np.mean(ours[each]) for each in ours}
    spread = {each: max(np.std(arm[each], ddof=1) for arm in (ours, theirs)) for each in ours}
    return {each: gap for each, gap in gaps.items() if gap > max(0.3, spread[each])}


def main():
    warnings.simplefilter("ignore")
    parts = ["sets", "tails", "noise", "ablations"]
    options = arguments(__doc__, parts=parts, sets=list(POOLS), develop=False)
    suffix, panels, shares = DEVELOPING * options.develop, {}, {}
    for title in options.sets if "sets" in options.parts else ():
        if title in DEVELOPED or not options.develop:
            panels[title] = arms = compared(options, title + suffix)
            shares[title] = share_of_labels(arms["Ours"], arms["Best peer"])
            behind = shortfalls(arms["Ours"], arms["Best peer"])
            print(markdown_table(arms, title), f"\nShare of the labels: {shares[title]:.2f}")
            print("Behind:", *(f"{gap:.1f} at {each};" for each, gap in behind.items()), "\n")
    if shares:
        print(f"Share over all sets: {np.exp(np.mean(np.log([*shares.values()]))):.2f}\n")
    if panels.keys() >= set(PLOTTED):
        plot_curves({title: panels[title] for title in PLOTTED}, options.results / "recipe.png")
    for measure in ("plain", "balanced") if "tails" in options.parts else ():
        arms = compared(options, MAIN + TAIL + suffix, ["Random"], measure)
        print(markdown_table(arms, f"100 to 1, {measure}"), end="\n\n")
    if "noise" in options.parts:
        print(markdown_table(compared(options, MAIN + NOISY + suffix, ["Random"]), "10% wrong"))
    if "ablations" in options.parts and not options.develop:
        removed = ["random picks", "no opinions from the pool", "the plain view alone"]
        jobs = [partial(ablated, options.data, each, seed) for each in removed for seed in SEEDS]
        print(markdown_table(gathered(options, jobs)))


if __name__ == "__main__":
    main()
