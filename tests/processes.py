"""Real processes that start quickly, by forking from a server that has imported everything."""

import multiprocessing
import os
import socket
import tempfile
import traceback
from pathlib import Path

import torch

_CONTEXT = multiprocessing.get_context("forkserver")
# Installed packages only: the server lacks pytest's import path, and skips what it cannot find.
_CONTEXT.set_forkserver_preload(
    [
        "al_lightning.learner.opening",
        "al_lightning.report.callback",
        "al_lightning.recipes.images",
        "pytest",
    ]
)


def _main(work, arguments, folder, environment, output):
    os.chdir(folder)
    os.environ.update(environment)
    torch.set_num_threads(1)
    try:
        result = work(*arguments)
    except Exception as error:
        traceback.print_exc()
        result = RuntimeError(f"{type(error).__name__}: {error}")
    torch.save(result, output)


def _run(work, arguments, environments):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, str(number)) for number in range(len(environments))]
        processes = [
            _CONTEXT.Process(target=_main, args=(work, arguments, Path.cwd(), environment, output))
            for environment, output in zip(environments, outputs, strict=True)
        ]
        try:
            for process in processes:
                process.start()
            for process in processes:
                process.join(timeout=180)
                assert not process.is_alive(), "a process hangs"
        finally:
            for process in processes:
                process.kill()
        return [
            torch.load(output, weights_only=False) if output.exists() else process.exitcode
            for process, output in zip(processes, outputs, strict=True)
        ]


def in_process(work, *arguments):
    """What `work` returned or raised, or the exit code if it died."""
    return _run(work, arguments, [{}])[0]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def on_two_ranks(work, *arguments):
    """The same for each rank. `work` gives its Trainer `**DDP`."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "NODE_RANK": "0"}
    return _run(work, arguments, [meeting | {"LOCAL_RANK": str(rank)} for rank in range(2)])


DDP = {"strategy": "ddp", "devices": 2}
