"""What the selection benchmarks share."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np


def load_cifar(folder):
    """DINOv2 features of CIFAR-10 at unit length, and their classes: train, then test."""
    arrays = dict(np.load(Path(folder) / "cifar10-dinov2.npz"))
    for name in ("x_train", "x_test"):
        features = arrays[name].astype(np.float32)
        arrays[name] = features / np.linalg.norm(features, axis=1, keepdims=True)
    return arrays["x_train"], arrays["y_train"], arrays["x_test"], arrays["y_test"]


def measure(prepare, *arguments):
    """Time the callable that `prepare` returns, in a fresh process. Linux only.

    Returns its result, its seconds, and the peak GB of the whole process, imports and data
    included. The time is the best of three runs, or of as many as start within five seconds.
    """
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        return process.submit(_measure_here, prepare, *arguments).result()


def _measure_here(prepare, *arguments):
    work, seconds = prepare(*arguments), []
    while len(seconds) < 3 and sum(seconds) < 5:
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return np.asarray(result), min(seconds), int(kilobytes) * 1024 / 1e9


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
