"""Every feature, through each interface, at a small size and at ten times the usual one.

    python -m tests.benchmarks.width [WORD ...]    # only the rows whose title has one of these

Nothing was tuned on these inputs. Rows are 256 heavy-tailed, non-negative features, sorted into 37
classes of falling sizes, and a twentieth are copies. Images are JPEGs of 96 x 64 pixels.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset

from al_lightning import methods, select, selection
from al_lightning.callbacks import Acquisition, Embedding, LossDiagnostics
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule
from al_lightning.labels import People
from al_lightning.ops.networks import MLP
from al_lightning.recipes import on_features, on_images
from al_lightning.report import Report
from tests.benchmarks.harness import fit
from tests.benchmarks.selection_tools import print_header, print_row
from tests.processes import in_process
from tests.projects import requested, sheet

ROWS, IMAGES = (2_000, 200_000), (500, 50_000)
WIDTH, CLASSES = 256, 37
NAMES = [f"class {number}" for number in range(CLASSES)]
PARTNERS = {"EMAOD": "TOD", "PredictedLoss": "LearningLoss", "TransferableQuery": "TQS"}


def picks_for(size):
    return min(size // 10, 500)


def classes_of(size):
    return (1 / torch.arange(1.0, CLASSES + 1)).multinomial(size, replacement=True).sort().values


def samples(size):
    classes, spread = classes_of(size), torch.distributions.StudentT(3).sample((size, 24))
    hidden = 2 * torch.randn(CLASSES, 24)[classes] + spread
    features = (hidden @ torch.randn(24, WIDTH) / 10).relu_()
    features[1::20], classes[1::20] = features[::20].clone(), classes[::20].clone()
    return features, classes


def by_select(name, size):
    (features, _), selector = samples(size), getattr(selection, name)()
    shapes = {"dropout_logits": (20, CLASSES), "committee_logits": (5, CLASSES)}
    inputs = {"features": features}
    for need in set(selector.needs) - {"features"}:
        shape = shapes.get(need, (CLASSES,) if need.endswith("logits") else ())
        inputs[need] = torch.tensordot(features, torch.randn(WIDTH, *shape) / 4, 1)
    labeled = torch.randperm(size)[: picks_for(size)]
    return lambda: select(selector, picks_for(size), labeled=labeled, **inputs)


def build(name):
    heads = {"ORCA": (20, CLASSES), "TQS": (CLASSES,), "USLT": (), "SimCLR": ()}
    if name in heads:
        return getattr(methods, name)(nn.Identity(), *heads[name])
    return getattr(methods, name)(MLP(WIDTH, CLASSES, WIDTH))


def by_callback(selector, method, size, *others, **options):
    """Two cycles of one epoch, with one round of selection between them."""
    dataset, count = TensorDataset(*samples(size)), picks_for(size)
    loop = Acquisition(getattr(selection, selector)(), [count, 2 * count], 1, **options)
    module = build(method)
    return lambda: fit(module, PoolDataModule(dataset, classes=NAMES), loop, *others)


def two_cycles(module, data, loop):
    fit(module, data, loop)


def recipe(size):
    (x, y), budgets = samples(size), [picks_for(size), 2 * picks_for(size)]
    return lambda: two_cycles(*on_features(x, CLASSES, budgets, y=y))


def image_recipe(size):
    def run():
        data = ImageFolderDataModule(f"../{size}", image_size=32)
        encoder = torch.load("../encoder.pt", weights_only=False)
        two_cycles(*on_images(data, CLASSES, budgets, encoder=encoder))

    budgets = [picks_for(size), 2 * picks_for(size)]
    return run


def folder(image_size, size, again=False):
    def open_it():
        return ImageFolderDataModule(f"../{size}", image_size=image_size).pool

    if again:
        open_it()
    return open_it


def write_config(size):
    def part(name, **arguments):
        return {"class_path": name, "init_args": arguments}

    loop = part("Acquisition", selector="Margin", budgets=[50, 100], epochs_per_cycle=1)
    config = {
        "model": part("FixMatch", network=part("SmallConvNet", classes=CLASSES)),
        "data": part("ImageFolderDataModule", root=f"./{size}", image_size=32, steps_per_epoch=20),
        "trainer": {"max_epochs": -1, "callbacks": [loop]},
    }
    Path("run.yaml").write_text(json.dumps(config))
    return "run.yaml"


def supervised(size, *others, selector="Random", **options):
    return by_callback(selector, "Supervised", size, *others, **options)


def extras():
    def oracle(ids):
        return [each % CLASSES for each in ids]

    return {
        "`oracle_batch_size=1`": partial(supervised, oracle=oracle, oracle_batch_size=1),
        "`People`": partial(supervised, oracle=People("people")),
        "`validation=0.2`": partial(supervised, validation=0.2),
        "`Report`": lambda size: supervised(size, Report()),
        "`LossDiagnostics`": lambda size: supervised(size, LossDiagnostics(), selector="COD"),
        "`Embedding`, with `CoreSet`": partial(
            supervised, selector="CoreSet", features=Embedding(nn.Linear(WIDTH, WIDTH))
        ),
        "`on_features`": recipe,
    }


def extra(title, size):
    return extras()[title](size)


def _megabytes(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _cost(prepare, size):
    """Seconds, and the most memory above that of the imports and the input."""
    os.chdir(tempfile.mkdtemp(dir="."))
    torch.set_num_threads(os.cpu_count())
    torch.manual_seed(0)
    work = prepare(size)
    Path("/proc/self/clear_refs").write_text("5")
    before, started = _megabytes("VmRSS"), time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f} s, {_megabytes('VmHWM') - before:,.0f} MB"


def wanted(title):
    return any(word in title for word in sys.argv[1:] or [""])


def row(title, sizes, *preparations):
    if wanted(title):
        print_row(title, *(in_process(_cost, each, n) for each in preparations for n in sizes))


def write_images(size):
    colours = np.random.default_rng(0).integers(200, size=(CLASSES, 4, 6, 3))
    for number, label in enumerate(classes_of(size).tolist()):
        pixels = colours[label] + np.random.default_rng(number).integers(55, size=(4, 6, 3))
        (path := Path(f"{size}/{NAMES[label]}/{number}.jpg")).parent.mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(pixels.astype(np.uint8)).resize((96, 64)).save(path)


def _command(*arguments):
    """Seconds, and the most memory of the whole process."""
    program, started = Path(sys.executable).with_name("al-lightning"), time.perf_counter()
    # A process inherits its parent's peak, so a small one stands between.
    meter = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, "
        "stdout=s.DEVNULL); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", meter, program, *map(str, arguments)]
    peak = int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024
    return f"{time.perf_counter() - started:.2f} s, {peak:,.0f} MB"


def commands(size):
    project = ["--project", f"project-{size}"]
    start = ["--classes", ",".join(NAMES), "--encoder", "encoder.pt", "--size", 32]
    costs = {"First `next`": _command("next", size, *project, *start, "--count", picks_for(size))}
    answers = sheet({name: name.partition("/")[0] for name in requested(project[1])})
    costs["`import`"] = _command("import", answers, *project)
    costs["Later `next`"] = _command("next", *project)
    costs["`fit`, 40 steps"] = _command("fit", "--config", write_config(size))
    return costs | {
        f"`{name}`": _command(name, *project) for name in ("predict", "status", "export")
    }


def main():
    sizes = [f"{size:,}" for size in ROWS]
    print_header("Selector", *(f"{way}, {size}" for way in ("`select`", "Loop") for size in sizes))
    for name in selection.__all__:
        loop = partial(by_callback, name, PARTNERS.get(name, "Supervised"))
        row(f"`{name}`", ROWS, partial(by_select, name), loop)
    print_header("In the loop, with random picks", *sizes)
    for name in sorted(set(methods.__all__) - {"Method"}):
        row(f"`{name}`", ROWS, partial(by_callback, "Random", name))
    for title in extras():
        row(title, ROWS, partial(extra, title))
    if not wanted("images"):
        return
    print_header("Images", *(f"{size:,}" for size in IMAGES))
    for size in IMAGES:
        write_images(size)
    torch.save(nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.Flatten()), "encoder.pt")
    row("Opening a folder of images, at 32 pixels", IMAGES, partial(folder, 32))
    row("Opening a folder of images, at 224 pixels", IMAGES, partial(folder, 224))
    row("The same images again", IMAGES, partial(folder, 224, again=True))
    row("`on_images`", IMAGES, image_recipe)
    small, large = map(commands, IMAGES)
    for title in small:
        print_row(title, small[title], large[title])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
