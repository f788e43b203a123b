"""The command line on CIFAR-10's 50,000 training images, and the cost of a first embedding."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from al_lightning.project.encoding import Encoder

from al_lightning.inputs.folder import Folder
from al_lightning.recipes.head import DEFAULT_ENCODER
from tests.benchmarks.embeddings import MOBILENET
from tests.benchmarks.harness import arguments, interleaved
from tests.projects import requested, sheet


def timed(title, *arguments):
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("al-lightning"), *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    print(f"| {title} | {time.perf_counter() - started:.2f} s |", flush=True)


def commands(images, scratch):
    project = ["--project", scratch / "project"]
    classes = ",".join(path.name for path in sorted(images.iterdir()))
    timed(
        "First `next`",
        "next",
        images,
        *project,
        "--classes",
        classes,
        "--count",
        200,
        "--encoder",
        MOBILENET,
        "--size",
        64,
    )
    answers = {name: name.partition("/")[0] for name in requested(project[1])}
    timed("`import`", "import", sheet(answers, scratch / "answers.csv"), *project)
    timed("Later `next`", "next", *project)
    timed("`predict`", "predict", *project)
    timed("`status`", "status", *project)
    timed("`export`", "export", *project)
    timed("`--help`", "--help")


def first_embedding(images, scratch):
    torch.set_num_threads(2)
    (folder := scratch / "some").mkdir()
    for number, path in enumerate(sorted(images.iterdir())[:256]):
        shutil.copy(path, folder / f"{number}{path.suffix}")
    encoder, batch = Encoder(DEFAULT_ENCODER, 112), torch.rand(32, 3, 112, 112)

    def ours():
        encoder.cache = Path(tempfile.mkdtemp(dir=scratch))
        encoder.encode_files(listed := Folder(folder, encoder.cache), [*listed.keys(listed.ids)])

    @torch.no_grad()
    def bare():
        for _ in range(256 // 32):
            encoder.embedding.encoder.model(batch)

    seconds = interleaved(2, ours=ours, bare=bare)
    print(
        f"First embedding: {256 / seconds['ours']:.0f} images/s, "
        f"{seconds['bare'] / seconds['ours']:.0%} of bare"
    )


if __name__ == "__main__":
    data = arguments(__doc__).data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        commands(data / "cifar10/train", Path(folder))
        first_embedding(data / "pacs/photo/person", Path(folder))
