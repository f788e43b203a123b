"""What the training experiments share: real images in memory, a quiet Trainer, saved results."""

import argparse
import json
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import median

import torch
from torch.utils.data import TensorDataset

from al_lightning.cli.quiet import quiet_trainer
from al_lightning.datamodules import FashionMNISTDataModule, ImageFolderDataModule, PoolDataModule

SEEDS = (0, 1, 2)


def arguments(description, **options):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds cifar10/, camvid/ and FashionMNIST/")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("build/results"),
        help="finished runs are kept here and not repeated",
    )
    for name, choices in options.items():
        if choices is False:
            parser.add_argument(f"--{name}", action="store_true")
        elif isinstance(choices, int):
            parser.add_argument(f"--{name}", type=int, default=choices)
        else:
            parser.add_argument(
                f"--{name}", nargs="+", type=type(choices[0]), choices=choices, default=choices
            )
    torch.set_num_threads(1)
    return parser.parse_args()


@cache
def _loaded(data, name):
    if name == "CIFAR-10":
        root = data / "cifar10"
        return ImageFolderDataModule(root / "train", test=root / "test", image_size=32)
    return FashionMNISTDataModule(data)


def images(data, name, development=False, size=None, **options):
    """A fresh pool over images that are decoded once. Development never sees the test set."""
    loaded = _loaded(data, name)
    train, test = loaded.datasets.splits.train, loaded.datasets.splits.test
    order = torch.randperm(len(train), generator=torch.Generator().manual_seed(0))
    if development:  # other labels too, so that no default is fitted to those of the final runs
        test, order = TensorDataset(*train[order[:5000]]), order[5000:]
    if development or size:
        train = TensorDataset(*train[order[:size]])
    options = {"views": loaded.views, "eval_batch_size": 128} | options
    return PoolDataModule(train, test=test, **options)


def fit(module, data, *callbacks, **options):
    with tempfile.TemporaryDirectory() as folder:
        trainer = quiet_trainer(callbacks=list(callbacks), default_root_dir=folder, **options)
        trainer.fit(module, datamodule=data)
    return trainer


def accuracy(module, data):
    return 100 * quiet_trainer().test(module, datamodule=data, verbose=False)[0]["test_accuracy"]


def remembered(results, run):
    """The saved result of `run`, a partial over the data folder and then what names it."""
    name = " ".join(map(str, [Path(run.func.__code__.co_filename).stem, *run.args[1:]]))
    path = results / f"{name}.json"
    if not path.exists():
        result = run()
        results.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
        print("finished", name, flush=True)
    return json.loads(path.read_text())


def interleaved(rounds, **jobs):
    """Each job's median seconds. They take turns, so that a drift in speed touches all alike."""
    seconds = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
    return {name: median(values[1:]) for name, values in seconds.items()}


def pick(loop, selector, count=100):
    """Score the pool and pick, as the loop does, but with nothing put on record."""
    scored = loop.scorer.scan(selector, count, 0, last_cycle=loop._run._last_cycle)
    return loop.scorer.ranks.on_first(lambda: scored.pick(count, scored.positions[:0]))
