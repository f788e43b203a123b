"""Our selectors beside scikit-activeml and faiss: time, memory and the objective reached.

    python -m tests.benchmarks.selection_speed DATA_FOLDER [JOB ...]

Needs the `bench` extra, and 10 GB of memory for the peers. Libraries are imported where they are
used, so that neither side's process carries the other's memory or threads.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np
from scipy.special import entr, softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import euclidean_distances

from tests.benchmarks.selection_tools import load_cifar, measure, print_header, print_row


@dataclass
class Job:
    selector: str
    peer: str
    objective: str
    picks: int = 200
    labeled: int = 1000
    rows: int = 20_000
    classes: int = 10
    settings: dict = field(default_factory=dict)


JOBS = {
    "coreset": Job("CoreSet", "CoreSet", "cover radius"),
    "badge-10": Job("BADGE", "Badge", "gradient inertia"),
    "badge-100": Job("BADGE", "Badge", "gradient inertia", rows=15_000, classes=100),
    "typiclust": Job("TypiClust", "TypiClust", "inertia", labeled=0),
    "herding": Job("MaxHerding", "MaxHerding", "coverage", picks=20, labeled=0),
    "herding-exact": Job("MaxHerding", "MaxHerding", "coverage", 20, 0, settings={"exact": True}),
    "clue": Job("CLUE", "Clue", "weighted inertia"),
    "usl-20": Job("USL", "faiss", "k-means inertia", labeled=0, settings={"neighbours": 20}),
    "usl-400": Job("USL", "faiss", "k-means inertia", labeled=0, settings={"neighbours": 400}),
}


def problem(folder, job):
    """Features, classes, and a classifier trained on the first 1,000 rows."""
    x, y = (array[: job.rows] for array in load_cifar(folder)[:2])
    if job.classes != 10:
        y = KMeans(job.classes, random_state=0).fit(x[:1000]).predict(x)
    return x, y, LogisticRegression(C=100, max_iter=1000).fit(x[:1000], y[:1000])


def prepare_ours(job, x, y, model):
    from al_lightning import select, selection

    selector = getattr(selection, job.selector)(**job.settings)
    labeled = np.arange(job.labeled)

    def work():
        logits = model.decision_function(x) if "logits" in selector.needs else None
        return select(selector, job.picks, features=x, logits=logits, labeled=labeled)

    return work


def prepare_peer(job, x, y, model):
    if job.peer == "faiss":
        return prepare_faiss(job, x)
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier

    known = np.where(np.arange(len(x)) < job.labeled, y, np.nan)
    classifier = SklearnClassifier(model, classes=model.classes_)
    settings = {"metric_dict": {"gamma": 1.0}} if job.peer == "MaxHerding" else {}
    models = {
        "Badge": {"clf": classifier, "fit_clf": False},
        "Clue": {"estimator": classifier, "fit_estimator": False},
    }
    strategy = getattr(pool, job.peer)(random_state=0, **settings)
    return lambda: strategy.query(x, known, batch_size=job.picks, **models.get(job.peer, {}))


def prepare_faiss(job, x):
    import faiss

    def work():
        faiss.knn(x, x, job.settings["neighbours"])
        clustering = faiss.Kmeans(x.shape[1], job.picks, niter=100)
        clustering.train(x)
        return clustering.centroids

    return work


def objective(job, x, model, result):
    """How good the picks, or faiss's centres, are. Only for coverage is higher better."""
    if job.objective == "k-means inertia":
        centres = result if result.ndim == 2 else our_centres(x, job.picks)
        return euclidean_distances(x, centres, squared=True).min(1).mean()
    if job.objective == "cover radius":
        return euclidean_distances(x, x[[*range(job.labeled), *result]]).min(1).max()
    p = softmax(model.decision_function(x), axis=1)
    if job.objective == "gradient inertia":
        residuals = p - np.eye(job.classes)[p.argmax(1)]
        norms, dots = (residuals**2).sum(1), (residuals @ residuals[result].T) * (x @ x[result].T)
        return (norms[:, None] + norms[result] - 2 * dots).min(1)[job.labeled :].mean()
    gaps = euclidean_distances(x, x[result], squared=True).min(1)[job.labeled :]
    if job.objective == "weighted inertia":
        return np.average(gaps, weights=entr(p).sum(1)[job.labeled :])
    return np.exp(-gaps).mean() if job.objective == "coverage" else gaps.mean()


def our_centres(x, count):
    import torch

    from al_lightning.ops.kmeans import kmeans

    return kmeans(torch.from_numpy(x), count, torch.Generator().manual_seed(0)).centres.numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    arguments = parser.parse_args()
    print_header("Job", "Ours", "Peer", "Faster by", "Objective", "Ours", "Peer")
    for name in arguments.jobs:
        job = JOBS[name]
        x, y, model = problem(arguments.folder, job)
        ours, peer = (measure(side, job, x, y, model) for side in (prepare_ours, prepare_peer))
        costs = [f"{seconds:.3g} s, {memory:.1f} GB" for _, seconds, memory in (ours, peer)]
        values = [f"{objective(job, x, model, side[0]):.4g}" for side in (ours, peer)]
        print_row(name, *costs, f"{peer[1] / ours[1]:.1f}x", job.objective, *values)


if __name__ == "__main__":
    main()
