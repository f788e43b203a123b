"""Nodes on one Linux machine: each has its own address, and a folder that no other can see."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


def available():
    return shutil.which("ip") and not subprocess.run(["unshare", "-mn", "true"]).returncode


class Outcome(NamedTuple):
    code: int
    output: str
    result: object


class Cluster:
    def __init__(self, names):
        self.names, self.root = names, Path("nodes").absolute()
        self.folders = [self.root / str(node) for node in range(len(names))]
        for folder in self.folders:
            folder.mkdir(parents=True)

    def run(self, module, *arguments, nodes=2):
        """Launch a module with torchrun on each node. The last line it marks is its result."""
        with ExitStack() as stack:
            logs = [stack.enter_context(Path(f"{node}.log").open("w+")) for node in range(nodes)]
            launchers = [
                self._launch(node, nodes, ["-m", module, *arguments], log)
                for node, log in enumerate(logs)
            ]
            for launcher in launchers:
                stack.callback(_end, launcher)
            codes = [launcher.wait(timeout=300) for launcher in launchers]
            outputs = [Path(log.name).read_text() for log in logs]
        return [
            Outcome(code, text, _result(text)) for code, text in zip(codes, outputs, strict=True)
        ]

    def _launch(self, node, nodes, arguments, log):
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}"]
        torchrun += [f"--node-rank={node}", "--master-addr=10.77.0.1", *arguments]
        # Every node works under the same path, and there sees only its own files.
        own, root = shlex.quote(str(self.folders[node])), shlex.quote(str(self.root))
        script = f"mount --bind {own} {root} && cd {root} && exec {shlex.join(torchrun)}"
        settings = {"GLOO_SOCKET_IFNAME": "eth0", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
        return subprocess.Popen(
            ["ip", "netns", "exec", self.names[node], "sh", "-c", script],
            env=os.environ | settings,
            stdout=log,
            stderr=subprocess.STDOUT,
        )


def report(result):
    print(f"\nRESULT {json.dumps(result)}", flush=True)


def _result(output):
    marked = [line for line in output.splitlines() if line.startswith("RESULT ")]
    return json.loads(marked[-1].removeprefix("RESULT ")) if marked else None


def _end(launcher):
    launcher.send_signal(signal.SIGTERM)  # torchrun passes it on to its worker
    launcher.wait()


def _ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def cluster(size):
    """The nodes share one switch, which leads nowhere else."""
    switch, *names = [f"al-{os.getpid()}-{each}" for each in ("switch", *range(size))]
    with ExitStack() as stack:
        for name in (switch, *names):
            _ip(f"netns add {name}")
            stack.callback(_ip, f"netns delete {name}")
        _ip(f"-n {switch} link add name hub up type bridge")
        for node, name in enumerate(names):
            _ip(f"-n {name} link add eth0 type veth peer name port{node} netns {switch}")
            _ip(f"-n {switch} link set port{node} master hub up")
            _ip(f"-n {name} address add 10.77.0.{node + 1}/24 dev eth0")
            _ip(f"-n {name} link set eth0 up")
            _ip(f"-n {name} link set lo up")
        yield Cluster(names)
