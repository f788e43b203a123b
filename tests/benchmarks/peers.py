"""What the default model is set beside: published selectors, with scikit-learn's models.

Run alone, it chooses their settings as ours were chosen: one for all the development sets, on rows
held out from their pools.
"""

import warnings
from functools import cache
from itertools import product

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

from al_lightning import select
from al_lightning.selection import Margin, MaxHerding, Random, TypiClust, UncertaintyHerding
from tests.benchmarks.harness import arguments
from tests.benchmarks.pools import DEVELOPED, DEVELOPING, TABLES, budgets_for, load, scores

CENTRED, C, ALPHA = True, 30, 0.5
SELECTORS = {
    "Random": (Random(), Random()),
    "TypiClust": (TypiClust(), TypiClust()),
    "MaxHerding": (MaxHerding(), MaxHerding()),
    "Margin": (MaxHerding(), Margin()),
    "UncertaintyHerding": (MaxHerding(), UncertaintyHerding()),
}


def prepared(features, centred=CENTRED):
    x, x_test = normalize(features.x.numpy()), normalize(features.x_test.numpy())
    return [normalize(each - centred * x.mean(0)) for each in (x, x_test)]


def logits_of(model, x, y, classes):
    """A function from rows to logits, for the model fitted to these labels."""
    seen = np.unique(y)
    model = model.fit(x, y) if len(seen) > 1 else None

    def logits(rows):
        probabilities = np.full((len(rows), classes), 1e-12, dtype=np.float32)
        probabilities[:, seen] += model.predict_proba(rows) if model else 1
        return np.log(probabilities)

    return logits


def _graph(x):
    graph = kneighbors_graph(x, 10)
    return graph.maximum(graph.T)


@cache
def _pool(data, title):
    x, x_test = prepared(load(data, title))
    return x, x_test, _graph(x)


def spread(graph, x, y, rows, alpha=ALPHA):
    known = np.full(len(x), -1)
    known[rows] = y[rows]
    guessed = LabelSpreading(kernel=lambda *_: graph, alpha=alpha).fit(x, known).transduction_
    return np.where(known < 0, guessed, known)


def peer(data, title, seed, name):
    """Curves of a logistic regression on the picks, and on the whole pool after spreading."""
    features, (x, x_test, graph) = load(data, title), _pool(data, title)
    y, rows, logits, curves = features.y.numpy(), [], None, {}
    for budget in budgets_for(features):
        selector, count = SELECTORS[name][bool(rows)], budget - len(rows)
        picks = select(selector, count, features=x, logits=logits, labeled=rows, seed=seed)
        rows += picks.tolist()
        head = logits_of(LogisticRegression(C=C, max_iter=300), x[rows], y[rows], features.classes)
        logits, guessed = head(x), spread(graph, x, y, rows)
        on_pool = logits_of(LogisticRegression(C=1, tol=1e-3), x, guessed, features.classes)
        arms = {name: head(x_test), f"{name} + spreading": on_pool(x_test)}
        if title.removesuffix(DEVELOPING) in TABLES and name == "Random":
            for model in LogisticRegression(max_iter=300), GradientBoostingClassifier():
                plain = logits_of(model, features.x[rows], y[rows], features.classes)
                arms[f"Random, {type(model).__name__}"] = plain(features.x_test)
        for arm, found in arms.items():
            curves.setdefault(arm, {})[budget] = scores(features, found.argmax(1))
    return curves


def _settings_on(features):
    """Each setting's mean accuracy over the budgets, with MaxHerding's picks."""
    found, y, budgets = {}, features.y.numpy(), budgets_for(features)[::2]

    def note(setting, model, x, labels, x_test):
        predicted = logits_of(model, x, labels, features.classes)(x_test).argmax(1)
        found[setting] = found.get(setting, 0) + scores(features, predicted)["plain"] / len(budgets)

    for centred in (False, True):
        x, x_test = prepared(features, centred)
        picks, graph = select(MaxHerding(), budgets[-1], features=x).numpy(), _graph(x)
        for rows in (picks[:budget] for budget in budgets):
            for c in (1, 3, 10, 30, 100, 1000):
                model = LogisticRegression(C=c, max_iter=300)
                note(f"centred {centred}, C {c}", model, x[rows], y[rows], x_test)
            for alpha, c in product((0.5, 0.9) if centred == CENTRED else (), (1, 10)):
                model, guessed = LogisticRegression(C=c, tol=1e-3), spread(graph, x, y, rows, alpha)
                note(f"spreading at {alpha}, C {c}", model, x, guessed, x_test)
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = arguments(__doc__).data
    sets = [_settings_on(load(folder, title).for_development()) for title in DEVELOPED]
    for setting in sets[0]:
        print(f"{setting}: {np.mean([each[setting] for each in sets]):.2f}")
