"""The command line on CIFAR-10's 50,000 training images."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.embeddings import MOBILENET
from tests.benchmarks.harness import arguments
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


if __name__ == "__main__":
    data = arguments(__doc__).data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        commands(data / "cifar10/train", Path(folder))
