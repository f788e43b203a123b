"""Taking 20 answers and picking 20 more, through `Learner`, with 2,000 labels on 384 features."""

import argparse
import resource
import tempfile
import time
from statistics import median

import numpy as np

from al_lightning import Learner

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=10)
    given, random = parser.parse_args(), np.random.default_rng(0)
    y = random.integers(given.classes, size=given.rows)
    x = random.standard_normal((given.rows, 384), dtype=np.float32)
    for number, centre in enumerate(random.standard_normal((given.classes, 384)) / 4):
        x[y == number] += centre
    with tempfile.TemporaryDirectory() as project:
        seconds, started, asked = [], time.perf_counter(), range(2000)
        learner = Learner(x, [*map(str, range(given.classes))], project=project)
        for _ in range(8):
            learner.teach({each: int(y[each]) for each in asked})
            asked = learner.ask(20)
            seconds.append(time.perf_counter() - started)
            started = time.perf_counter()
        learner.predict()
    print(f"First: {seconds[0]:.1f} s; later: {median(seconds[1:]):.2f} s", end="; ")
    print(f"slowest: {max(seconds[1:]):.2f} s; predict: {time.perf_counter() - started:.1f} s")
    print(f"Peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")
