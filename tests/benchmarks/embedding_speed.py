"""A first embedding beside eager timm and sentence-transformers, and large photos and tables."""

import csv
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, stdev

import numpy as np
import timm
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer

from al_lightning import Learner
from al_lightning.inputs.encoders import ImageEncoder
from al_lightning.inputs.encoders.images import DEFAULT_ENCODER, size_for
from al_lightning.inputs.encoders.texts import DEFAULT_TEXT_ENCODER, SentenceEncoder
from al_lightning.inputs.folder import Folder
from al_lightning.inputs.images import open_image
from al_lightning.inputs.tables import open_table
from tests.benchmarks.harness import arguments, interleaved
from tests.benchmarks.image_size import features_of, image_sets
from tests.projects import cli, requested, sheet

SIZE = 336


def text_sets(data):
    for title, name in [("Banking77", "banking77-train"), ("AG News", "ag-news")]:
        with (data / f"text/{name}.csv").open() as file:
            rows = [row for row in csv.reader(file) if row][1:]
        random.Random(0).shuffle(rows)
        yield title, [row[-2] for row in rows], [row[-1] for row in rows]


def embedding_of(encoder, root, names, scratch):
    """All that a first request does to a file: its digest, its key, its features, the cache."""

    def embed():
        encoder.cache = Path(tempfile.mkdtemp(dir=scratch))
        folder = Folder(root, encoder.cache, names)
        return [folder.groups(step.ids) for step in encoder.steps(folder, names)]

    return embed


def report(title, count, seconds):
    rates = ", ".join(f"{name} {count / each:.0f}/s" for name, each in seconds.items())
    first, second, *_ = seconds.values()
    print(f"{title}: {rates}; ratio {second / first:.2f}", flush=True)


def speed(data, scratch):
    root, classes = image_sets(data)["Office-31"]
    names = [*classes][:64]
    model = timm.create_model(DEFAULT_ENCODER, pretrained=True, num_classes=0, img_size=SIZE).eval()
    transform = timm.data.create_transform(SIZE)

    @torch.inference_mode()
    def eager():
        for start in range(0, len(names), 32):
            images = [Image.open(root / name).convert("RGB") for name in names[start : start + 32]]
            model(torch.stack([*map(transform, images)]))

    ours = embedding_of(ImageEncoder(size=SIZE), root, names, scratch)
    report("Images", len(names), interleaved(3, ours=ours, timm=eager))
    peer = SentenceTransformer(DEFAULT_TEXT_ENCODER, model_kwargs={"dtype": torch.float32})
    encoder = SentenceEncoder(None)
    for title, texts, _ in text_sets(data):
        texts = texts[: 3000 if title == "Banking77" else 800]

        def sentences(texts=texts):
            encoder.cache = Path(tempfile.mkdtemp(dir=scratch))
            vars(encoder).pop("vectors", None)
            encoder(texts)

        seconds = interleaved(3, ours=sentences, eager=lambda texts=texts: peer.encode(texts))
        report(title, len(texts), seconds)


def precision(data, scratch):
    """The same random labels for both, so that only the features differ."""

    def accuracy(features, truth, seed):
        given = random.Random(seed).sample(range(len(truth)), 200)
        project = tempfile.mkdtemp(dir=scratch)
        learner = Learner(features, sorted(set(truth)), project=project, seed=seed)
        learner.teach({row: truth[row] for row in given})
        guesses, rest = learner.predict(), set(range(len(truth))) - set(given)
        return 100 * mean(guesses[row][0] == truth[row] for row in rest)

    def compare(title, truth, half, exact):
        pairs = [[accuracy(each, truth, seed) for each in (half, exact)] for seed in range(10)]
        gaps = [first - second for first, second in pairs]
        level = mean(second for _, second in pairs)
        print(
            f"{title}: exact {level:.1f}, default {mean(gaps):+.2f} ± {stdev(gaps):.2f}", flush=True
        )

    for title, (root, classes) in image_sets(data).items():
        options = {"size": size_for(Folder(root)), "cache": Path("build/features")}
        names = random.Random(0).sample([*classes], 800)
        both = (features_of(root, names, exact=exact, **options) for exact in (False, True))
        compare(title, [classes[name] for name in names], *both)
    for title, texts, truth in text_sets(data):
        both = (SentenceEncoder(None, exact)(texts[:3000]) for exact in (False, True))
        compare(title, truth[:3000], *both)


def photos(data, scratch):
    root, classes = image_sets(data)["Office-31"]
    small, large, grain = (
        [*classes][:64],
        [],
        np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)),
    )
    for number, name in enumerate(small):
        pixels = np.asarray(Image.open(root / name).convert("RGB").resize((4000, 3000))) + grain
        large.append(f"{number}.jpg")
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(scratch / large[-1], quality=90)

    def bare():
        for name in large:
            (image := Image.open(scratch / name)).draft(None, (SIZE, SIZE))
            image.load()

    encoder, megabytes = ImageEncoder(size=SIZE), (scratch / large[0]).stat().st_size / 1e6
    seconds = interleaved(
        3,
        large=embedding_of(encoder, scratch, large, scratch),
        small=embedding_of(encoder, root, small, scratch),
        our_decoding=lambda: [open_image(scratch / name, (SIZE, SIZE)) for name in large],
        bare_decoding=bare,
    )
    report(f"12 megapixels, {megabytes:.1f} MB", len(large), seconds)


def large(data, scratch):
    _, texts, _ = next(text_sets(data))
    with (table := scratch / "texts.csv").open("w", newline="") as file:
        rows = ([f"{texts[n % len(texts)]} Ticket {n}."] for n in range(1_000_000))
        csv.writer(file).writerows([["text"], *rows])
    command = [Path(sys.executable).with_name("al-lightning"), "next", table, "--more"]
    for _ in range(2):
        if (project := scratch / "texts").exists():
            cli(
                "import",
                sheet({n: "ab"[int(n) % 2] for n in requested(project)}, scratch / "answers.csv"),
                project=str(project),
            )
        started = time.perf_counter()
        subprocess.run([*command, "--project", project, "--classes", "a,b"], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(f"A million texts: {time.perf_counter() - started:.0f} s, {peak:.2f} GB", flush=True)
    for copy in "ab":
        shutil.copytree(data / "cifar10/train", scratch / "images" / copy)

    def reopen_folder():
        (folder := Folder(scratch / "images", scratch / "cache")).groups(folder.ids)

    def reopen_table():
        (opened := open_table(table)).groups(opened.ids)

    seconds = interleaved(2, folder=reopen_folder, table=reopen_table)
    print(
        f"Opening 100,000 again: {seconds['folder']:.1f} s, or rows, {seconds['table'] / 10:.1f} s"
    )


PARTS = {each.__name__: each for each in (speed, precision, photos, large)}

if __name__ == "__main__":
    given = arguments(__doc__, parts=[*PARTS])
    torch.set_num_threads(2)
    for part in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](given.data, Path(folder))
