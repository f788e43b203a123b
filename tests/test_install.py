"""The package as users get it: outside the checkout, beside a `callbacks` folder of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_and_runs_the_demo(origin, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        call("git", "clone", ROOT, "clone")
        call(sys.executable, "-m", "build", "--outdir", "dist", "clone")
        (requirement,) = Path("dist").glob("*.whl")
    # Dependencies are this environment's: torch is gigabytes, and `make` has installed them anew.
    site = tmp_path / "site"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, requirement)

    assert {path.name for path in site.iterdir() if "." not in path.name} == {"al_lightning", "bin"}
    for package in (ROOT / "al_lightning").glob("*/__init__.py"):
        assert (site / package.relative_to(ROOT)).is_file()
    Path("project/callbacks").mkdir(parents=True)
    Path("project/callbacks/__init__.py").write_text("MINE = True")
    options = {"cwd": "project", "env": os.environ | {"PYTHONPATH": f"{site}{os.pathsep}."}}
    script = "from callbacks import MINE; import al_lightning.callbacks as c; print(c.__file__)"
    assert call(sys.executable, "-c", script, **options).startswith(str(site))
    assert "random picks" in call(site / "bin/al-lightning", "demo", "--seeds", "1", **options)
    assert Path("project/demo.png").stat().st_size > 10_000


def test_pytorch_lightning_alone_is_enough():
    script = """
import sys
from importlib import metadata
version = metadata.version
metadata.version = lambda name: version("absent" if name == "lightning" else name)
sys.modules["lightning"] = None
from tests import toy
print(len(toy.run()[0].history))
"""
    assert call(sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": str(ROOT)}) == "3\n"
