"""Options as mypy and LightningCLI see them. New classes are picked up from the exports."""

import inspect
import re
import subprocess
import sys
import sysconfig
import venv
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints, is_typeddict

import pytest

from al_lightning import Learner, datamodules, methods, recipes
from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import ImageFolderDataModule, PoolDataModule, options
from al_lightning.selection import USL

ROOT = Path(__file__).parents[1]
PACKAGES = (methods, datamodules, recipes)
EXPORTS = {name: getattr(package, name) for package in PACKAGES for name in package.__all__}
CLASSES = {name: each for name, each in EXPORTS.items() if isinstance(each, type)}
CALLS = EXPORTS | {
    "PoolDataModule.from_datamodule": PoolDataModule.from_datamodule,
    "Learner.datamodule": Learner.datamodule,
    "USL.preset": USL.preset,
}


def named(function):
    parameters = inspect.signature(function).parameters.items()
    return {n: p for n, p in parameters if n != "self" and p.kind is not p.VAR_KEYWORD}


def accepted(cls):
    """Every argument that the class takes, as the nearest constructor declares it."""
    found = named(cls.__init__)
    for base in cls.__mro__:
        if "__init__" in vars(base):
            found = {n: p for n, p in named(base.__init__).items() if is_optional(p)} | found
            if not inspect.getfullargspec(base.__init__).varkw:
                break
    return found


def is_optional(parameter):
    return parameter.default is not parameter.empty


def types(parameters, without=()):
    return {name: p.annotation for name, p in parameters.items() if name not in without}


def declared(call):
    """The type of each keyword behind the call's `**`."""
    function = call.__init__ if isinstance(call, type) else call
    if not (name := inspect.getfullargspec(function).varkw):
        return {}
    keywords = get_args(function.__annotations__[name])[-1]
    keywords = getattr(options, keywords) if isinstance(keywords, str) else keywords
    assert is_typeddict(keywords)
    assert not keywords.__required_keys__
    return get_type_hints(keywords)


@pytest.mark.parametrize("cls", CLASSES.values())
def test_a_class_declares_the_options_of_its_bases(cls):
    assert declared(cls) == types(accepted(cls), without=named(cls.__init__))


@pytest.mark.parametrize("name", recipes.__all__)
def test_a_recipe_declares_the_options_of_the_loop(name):
    assert declared(EXPORTS[name]) == types(accepted(Acquisition), without=named(EXPORTS[name]))


def test_other_calls_declare_the_options_of_what_they_build():
    pool = types(accepted(PoolDataModule), without=["train"])
    folder = types(accepted(ImageFolderDataModule), without=["root", "labeled"])
    either = {name: kind | pool.get(name, kind) for name, kind in folder.items()}
    assert declared(PoolDataModule.from_datamodule) == pool
    assert declared(Learner.datamodule) == either
    assert declared(USL.preset) == types(accepted(USL))


@pytest.mark.parametrize("cls", CLASSES.values())
def test_lightning_cli_resolves_every_option_with_its_default(cls, lightning):
    parser = import_module(f"{lightning.__name__}.cli").LightningArgumentParser()
    expected = accepted(cls)
    added = parser.add_lightning_class_args(cls, "it")
    assert {name.split(".")[1] for name in added} == expected.keys()
    defaults = parser.get_defaults().it
    for name, parameter in expected.items():
        if isinstance(parameter.default, int | float | str):
            assert defaults[name] == parameter.default, name


def faulty_calls():
    """A line for each misspelt and each wrongly typed option, with the error that it must get."""
    for name, call in CALLS.items():
        own = named(call.__init__ if isinstance(call, type) else call)
        required = [each for each, parameter in own.items() if not is_optional(parameter)]
        start = f"{name}({'anything, ' * (len(required) + name.startswith('Learner'))}"
        yield f"{start}misspelt=1)", "call-arg"
        for option in declared(call):
            yield f"{start}{option}=object())", "arg-type"


def environment_without(hidden):
    """A Python that has our package installed, and this one's others apart from `hidden`."""
    folder = Path("without-" + hidden).absolute()
    venv.create(folder)
    (site,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.is_dir() and entry.name not in (hidden, "al_lightning"):
            (site / entry.name).symlink_to(entry)
    (site / "al_lightning").symlink_to(ROOT / "al_lightning")
    return folder / "bin/python"


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["nothing", "lightning"])
def test_mypy_accepts_a_correct_program_and_no_faulty_option(hidden, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    program = (ROOT / "tests/typed_program.py").read_text()
    Path("standalone.py").write_text(program)
    if hidden != "lightning":
        Path("unified.py").write_text(program.replace("pytorch_lightning", "lightning.pytorch"))
    head = [f"from {each.__name__} import *" for each in PACKAGES]
    head += ["from al_lightning import Learner", "from al_lightning.selection import USL"]
    head += ["from typing import Any", "anything: Any"]
    lines, codes = zip(*faulty_calls(), strict=True)
    Path("faulty.py").write_text("\n".join([*head, *lines]))

    flags = ["--strict", "--config-file=", "--python-executable", environment_without(hidden)]
    command = [sys.executable, "-m", "mypy", *flags, *Path().glob("*.py")]
    report = subprocess.run(command, capture_output=True, text=True)
    errors = re.findall(r"^(\S+):(\d+): error: (.*)  \[(.*)\]$", report.stdout, re.MULTILINE)
    assert errors, report.stdout + report.stderr
    assert [error for error in errors if error[0] != "faulty.py"] == []
    found = {(lines[int(number) - len(head) - 1], code) for _, number, _, code in errors}
    assert found == set(zip(lines, codes, strict=True))
