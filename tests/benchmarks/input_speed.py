"""On one core: batched views against torchvision's per-sample pipeline, and our loop's overhead."""

import random
import time
from statistics import median

import pytorch_lightning as pl
import torch
from PIL import Image
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset, default_collate
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tv

from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import FixMatch
from al_lightning.ops.networks import SmallConvNet
from al_lightning.ops.teacher import Teacher
from al_lightning.ops.views import ImageViews
from tests.benchmarks.harness import arguments, fit, images, interleaved

VIEWS = ImageViews()
STEPS = 40


def _either_way(most):
    return random.uniform(-most, most)


def _affine(image, angle=0, translate=(0, 0), shear=(0, 0)):
    return tv.affine(image, angle, list(translate), 1, list(shear), fill=127)


OPERATIONS = [
    lambda image: image,
    tv.autocontrast,
    tv.equalize,
    *(
        lambda image, adjust=adjust: adjust(image, random.uniform(0.05, 0.95))
        for adjust in (
            tv.adjust_brightness,
            tv.adjust_saturation,
            tv.adjust_contrast,
            tv.adjust_sharpness,
        )
    ),
    lambda image: tv.posterize(image, random.randint(4, 8)),
    lambda image: tv.solarize(image, random.uniform(0, 255)),
    lambda image: _affine(image, angle=_either_way(30)),
    lambda image: _affine(image, shear=(_either_way(16.7), 0)),
    lambda image: _affine(image, shear=(0, _either_way(16.7))),
    lambda image: _affine(image, translate=(_either_way(9.6), 0)),
    lambda image: _affine(image, translate=(0, _either_way(9.6))),
]
MOVE = v2.Compose([v2.RandomCrop(32, 4, padding_mode="reflect"), v2.RandomHorizontalFlip()])


def _normalised(image):
    pixels = tv.pil_to_tensor(image) if isinstance(image, Image.Image) else image
    return tv.normalize(tv.to_dtype(pixels, scale=True), [0.5], [0.25], inplace=True)


def weak(image):
    return _normalised(MOVE(image))


def strong(image):
    image = MOVE(image)
    for operation in random.choices(OPERATIONS, k=2):
        image = operation(image)
    image, side = _normalised(image), random.randint(0, 16)
    top, left = random.randrange(32), random.randrange(32)
    image[:, top : top + side, left : left + side] = 0
    return image


def views(pixels):
    as_pil = [tv.to_pil_image(image) for image in pixels]
    print("| View | Batch | torchvision, tensors | torchvision, PIL | Ours | Over the faster |")
    print("|---|---|---|---|---|---|")
    for transform in (weak, strong):
        for size in (64, 448):
            ours, rows = getattr(VIEWS, transform.__name__), torch.arange(len(pixels)).split(size)

            def per_sample(source, transform=transform, rows=rows):
                for batch in rows:
                    default_collate([transform(source[row]) for row in batch.tolist()])

            def batched(ours=ours, rows=rows):
                for batch in rows:
                    ours(pixels.index_select(0, batch))

            seconds = interleaved(
                3, tensors=lambda: per_sample(pixels), pil=lambda: per_sample(as_pil), ours=batched
            )
            rates = " | ".join(f"{len(pixels) / each:,.0f}/s" for each in seconds.values())
            ratio = min(seconds["tensors"], seconds["pil"]) / seconds["ours"]
            print(f"| {transform.__name__} | {size} | {rates} | {ratio:.1f}x |")


class BareLoop:
    """FixMatch's arithmetic with no Lightning and no datamodule."""

    def __init__(self):
        self.network = SmallConvNet(10)
        self.teacher = Teacher(self.network, average_buffers=True)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), fused=True)

    def step(self, labeled, labels, weak_view, strong_view):
        logits = self.network(torch.cat([labeled, weak_view, strong_view])).chunk(3)
        confidence, classes = logits[1].detach().softmax(1).max(1)
        pseudo = F.cross_entropy(logits[2], classes, reduction="none") * (confidence >= 0.95)
        self.optimizer.zero_grad()
        (F.cross_entropy(logits[0], labels) + pseudo.mean()).backward()
        self.optimizer.step()
        self.teacher.follow(0.99)


class Turns(pl.Callback):
    """Times each of our epochs, and then as many steps of the two other loops."""

    def __init__(self, pixels, labels):
        self.pixels, self.labels, self.bare, self.seconds = pixels, labels, BareLoop(), []
        self.as_pil = list(zip(map(tv.to_pil_image, pixels), labels, strict=True))

    def on_train_epoch_start(self, trainer, module):
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer, module):
        marks = [self.started, time.perf_counter()]
        for _ in range(STEPS):
            rows, others = torch.randint(len(self.pixels), (2, 64))
            x, u = self.pixels.index_select(0, rows), self.pixels.index_select(0, others)
            self.bare.step(VIEWS.weak(x), self.labels[rows], VIEWS.weak(u), VIEWS.strong(u))
        marks.append(time.perf_counter())
        for _, batch in zip(
            range(STEPS // 4), DataLoader(self.as_pil, 128, True, collate_fn=list), strict=False
        ):
            x, y = default_collate([(weak(image), label) for image, label in batch[:64]])
            u = default_collate([(weak(image), strong(image)) for image, _ in batch[64:]])
            self.bare.step(x, y, *u)
        marks.append(time.perf_counter())
        self.seconds.append(
            torch.tensor(marks, dtype=torch.float64).diff() * torch.tensor([1, 1, 4])
        )


def steps(pixels, labels):
    data = PoolDataModule(
        TensorDataset(pixels, labels), labeled=range(500), views=VIEWS, steps_per_epoch=STEPS
    )
    fit(FixMatch(SmallConvNet(10)), data, turns := Turns(pixels, labels), max_epochs=5)
    ours, bare, usual = (
        1000 * median(each.tolist()) / STEPS for each in torch.stack(turns.seconds[1:]).T
    )
    print(f"\nFixMatch step: ours {ours:.1f} ms; bare loop {bare:.1f} ms ({ours / bare - 1:+.1%});")
    print(f"bare loop on torchvision's pipeline {usual:.1f} ms ({usual / ours:.2f}x ours)")


if __name__ == "__main__":
    pool = images(arguments(__doc__).data, "CIFAR-10", size=4 * 448).datasets.scoring
    views(pool.tensors[0])
    steps(*pool.tensors)
