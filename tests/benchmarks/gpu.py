"""On one GPU: training beside the usual way, USL at ImageNet's size, and TOD's whole experiment.

python -m tests.benchmarks.gpu DATA [--parts training selection experiment control] [--epochs N]
"""

import time
from functools import partial
from itertools import islice, pairwise
from statistics import median

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchvision.transforms.v2.functional import to_pil_image

from al_lightning import select
from al_lightning.callbacks import Acquisition
from al_lightning.core.batch import Batch
from al_lightning.datamodules import CIFAR10DataModule, PoolDataModule
from al_lightning.methods import TOD, FixMatch, Supervised
from al_lightning.ops.paper_networks import ResNet18, WideResNet28
from al_lightning.ops.ramps import Steps
from al_lightning.ops.views import ImageViews
from al_lightning.selection import COD, USL, Random
from tests.benchmarks import input_speed
from tests.benchmarks.harness import arguments, fit, images
from tests.benchmarks.selection_scale import clustered_features
from tests.benchmarks.selection_tools import print_header, print_row

DEVICE = "cuda"
FAST = {"accelerator": DEVICE, "precision": "bf16-mixed", "benchmark": True}
SGD = partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=5e-4, fused=True)
PAPER = {"optimizer": SGD, "decay_all": True, "schedule": Steps()}


def tod(**options):
    settings = {"two_heads": True, "weight": 0.02, "strong_views": False, "ema_decay": 0.999}
    return TOD(ResNet18(10), **settings, **PAPER, **options)


def fixmatch(**options):
    return FixMatch(WideResNet28(10), optimizer=partial(SGD, lr=0.03, nesterov=True), **options)


SETUPS = {"TOD": (tod, 128, 128), "FixMatch": (fixmatch, 64, 448)}
"""The papers' networks, and their labeled and unlabeled samples in a batch."""


def now():
    torch.cuda.synchronize()
    return time.perf_counter()


def _median_gap(marks):
    return median(after - before for before, after in pairwise(marks))


class PerSample(Dataset):
    """One labeled image and its share of unlabeled ones, each through torchvision."""

    def __init__(self, pixels, labels, kinds, ratio):
        self.images, self.labels = [to_pil_image(each) for each in pixels], labels.tolist()
        self.transforms, self.ratio = [getattr(input_speed, kind) for kind in kinds], ratio

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        row, *others = torch.randint(len(self.images), (1 + self.ratio,)).tolist()
        views = [torch.stack([view(self.images[i]) for i in others]) for view in self.transforms]
        return input_speed.weak(self.images[row]), self.labels[row], *views


def usual_step(name, samples, workers):
    """Seconds for a step of the same loss in a bare loop, with torch's default float32."""
    build, labeled, unlabeled = SETUPS[name]
    module = build().to(DEVICE, memory_format=torch.contiguous_format)
    optimizer = torch.optim.SGD(module.parameter_groups(), lr=0.03, momentum=0.9, weight_decay=5e-4)
    dataset = PerSample(*samples, module.unlabeled_views, unlabeled // labeled)
    batches = iter(DataLoader(dataset, labeled, num_workers=workers, pin_memory=True))
    torch.backends.cudnn.benchmark, steps, marks = True, 32 if workers else 4, []
    for _ in range(4):  # the first stretch warms up, and uses up what workers have fetched ahead
        for batch in islice(batches, steps):
            x, y, *views = (each.to(DEVICE, non_blocking=True) for each in batch)
            terms = module.losses(Batch(y, (x,), y, y, tuple(v.flatten(0, 1) for v in views)))
            optimizer.zero_grad()
            sum(terms.values()).backward()
            optimizer.step()
            module.after_optimizer_step()
        marks.append(now())
    return _median_gap(marks) / steps


class Stopwatch(pl.Callback):
    def __init__(self):
        self.marks = []

    def on_train_epoch_end(self, trainer, module):
        self.marks.append(now())


def our_step(name, samples, compiled, steps=100):
    """Seconds for a step through the Trainer and the datamodule, once it is compiled."""
    build, labeled, unlabeled = SETUPS[name]
    sizes = {"batch_size": labeled, "unlabeled_batch_size": unlabeled, "steps_per_epoch": steps}
    data = PoolDataModule(TensorDataset(*samples), labeled=range(500), views=ImageViews(), **sizes)
    fit(build(compiled=compiled), data, watch := Stopwatch(), max_epochs=4, **FAST)
    return _median_gap(watch.marks) / steps


def training(data):
    samples = images(data, "CIFAR-10", size=10_000).datasets.scoring.tensors
    columns = ["Usual, 0 workers", "Usual, 8 workers", "Ours", "Ours, compiled"]
    print_header("Images/s", *columns, "Over the usual")
    for name, (_, *sizes) in SETUPS.items():
        usual = [usual_step(name, samples, workers) for workers in (0, 8)]
        plain, compiled = (our_step(name, samples, each) for each in (False, True))
        rates = [f"{sum(sizes) / each:,.0f}" for each in (*usual, plain, compiled)]
        print_row(name, *rates, f"{min(usual) / compiled:.1f}x")


def selection():
    features = clustered_features(1_280_000, width=128).to(DEVICE)
    print_header("12,820 of 1,280,000 x 128", "Seconds", "GPU memory")
    for name, selector in [("Defaults", USL()), ("imagenet-moco", USL.preset("imagenet-moco"))]:
        torch.cuda.reset_peak_memory_stats()
        started = now()
        select(selector, 12_820, features=features)
        peak = torch.cuda.max_memory_allocated() / 1e9
        print_row(name, f"{now() - started:.1f}", f"{peak:.1f} GB")


class Progress(pl.Callback):
    def on_cycle_end(self, loop):
        record = loop.history[-1]
        accuracy = 100 * record["metrics"]["test_accuracy"]
        print_row(f"{record['labels']:,}", f"{accuracy:.2f}", f"{record['seconds']:.0f}")


def _cycles(data, title, module, selector, budgets, epochs):
    known = CIFAR10DataModule.default_views
    views = ImageViews(known.mean, known.std, reflect=False)
    sizes = {"batch_size": 128, "eval_batch_size": 1000, "steps_per_epoch": "labeled"}
    pool, started = images(data, "CIFAR-10", views=views, **sizes), now()
    print_header(f"{title}: labels", "Test accuracy (%)", "Seconds")
    fit(module, pool, Acquisition(selector, budgets, epochs, candidates=25_000), Progress(), **FAST)
    print_row("In all", "", f"{now() - started:.0f}")


def experiment(data, epochs):
    """The settings of the preset tod-cifar10."""
    _cycles(data, "TOD with COD", tod(compiled=True), COD(), range(5000, 20_001, 2500), epochs)


def control(data, epochs):
    module = Supervised(ResNet18(10), **PAPER, compiled=True)
    _cycles(data, "Supervised, random picks", module, Random(), [20_000], epochs)


if __name__ == "__main__":
    names = ["training", "selection", "experiment", "control"]
    given = arguments(__doc__, parts=names, epochs=200)
    parts = {
        "training": partial(training, given.data),
        "selection": selection,
        "experiment": partial(experiment, given.data, given.epochs),
        "control": partial(control, given.data, given.epochs),
    }
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    for part in given.parts:
        torch.manual_seed(0)
        parts[part]()
