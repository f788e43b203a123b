"""The ledger at its limits: a million answers, and two hundred cycles."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
from torch.utils.data import TensorDataset

from al_lightning import Learner
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import PoolDataModule
from al_lightning.methods import Supervised
from al_lightning.ops.networks import MLP
from al_lightning.selection import Margin
from tests.benchmarks.harness import fit
from tests.projects import CLASSES, square

MILLION = 1_000_000
# A small process in between keeps this one's memory out of the command's peak.
MEASURED = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
assert status == 0
print(f"{time.perf_counter() - started:.1f} s | {usage.ru_maxrss / 1000:.0f} MB")
"""


def command(title, *arguments):
    program = [Path(sys.executable).with_name("al-lightning"), *arguments]
    said = subprocess.check_output([sys.executable, "-c", MEASURED, *program], text=True)
    print(f"| {title} | {said.strip()} |", flush=True)


def a_million_samples():
    Learner(torch.randn(MILLION, 4), CLASSES, project="rows")
    rows = (f"{number},{CLASSES[number % 3]}\n" for number in range(MILLION))
    Path("rows.csv").write_text("sample_id,label\n" + "".join(rows))
    command(
        "`import`, one answer for each of a million samples",
        "import",
        "rows.csv",
        "--project",
        "rows",
    )
    command("The same file again", "import", "rows.csv", "--project", "rows")
    command(
        "A second person's answers for them",
        "import",
        "rows.csv",
        "--project",
        "rows",
        "--by",
        "Ben",
    )
    command("`status`", "status", "--project", "rows")
    command("`export`", "export", "--project", "rows")


def a_crowd():
    for number in range(10_000):
        square(f"images/{number}.png", number, number)
    rows = (
        f"{image}.png,{CLASSES[(image + (person % 7 == 0)) % 3]},{person},2025-01-01T10:00\n"
        for person in range(100)
        for image in range(10_000)
    )
    Path("crowd.csv").write_text("sample_id,label,by,time\n" + "".join(rows))
    start = ("--project", "crowd", "--images", "images", "--classes", ",".join(CLASSES))
    command("`import`, 100 people on 10,000 images", "import", "crowd.csv", *start)


def cycles(picks, validation):
    x, asked = torch.randn(50_000, 16), []
    loop = Acquisition(
        Margin(),
        range(picks, 201 * picks, picks),
        1,
        oracle=lambda ids: asked.append(time.perf_counter()) or x[ids, :3].argmax(1),
        ledger=f"{picks}-{validation}.db",
        validation=validation,
    )
    data = PoolDataModule(TensorDataset(x), steps_per_epoch=5, eval_batch_size=1024)
    fit(Supervised(MLP(16, 3)), data, loop)
    ends = [after - before for before, after in pairwise(asked)]
    early, late = (1000 * median(part) for part in (ends[5:25], ends[-20:]))
    print(f"| {picks} picks, `validation={validation}` | {early:.0f} ms | {late:.0f} ms |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("| A cycle | Early | After 200 |\n|---|---|---|")
        for case in [(10, 0), (100, 0), (10, 0.2), (100, 0.2)]:
            cycles(*case)
        print("\n| Command | Time | Memory |\n|---|---|---|")
        a_million_samples()
        a_crowd()
