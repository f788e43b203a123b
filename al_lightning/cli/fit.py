"""`al-lightning fit`: any method, datamodule and callbacks from a config file, on LightningCLI."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from al_lightning.core.namespaces import pl

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}


def run_fit(arguments: Sequence[str]) -> None:
    # Imported so that a config can give our classes by their short names.
    for package in ("callbacks", "datamodules", "methods", "selection"):
        import_module(f"al_lightning.{package}")
    for module in ("networks", "paper_networks"):
        import_module(f"al_lightning.ops.{module}")

    program, sys.argv = sys.argv, ["al-lightning fit", *map(_with_preset_path, arguments)]
    try:
        cli = import_module(f"{pl.__name__}.cli").LightningCLI(
            run=False,
            save_config_kwargs={"overwrite": True},
            seed_everything_default=0,
            auto_configure_optimizers=False,
            parser_kwargs={"description": f"--config also takes a preset: {', '.join(PRESETS)}."},
        )
    finally:
        sys.argv = program  # DDP starts the other ranks with it
    cli.trainer.fit(cli.model, datamodule=cli.datamodule)


def _with_preset_path(argument: str) -> str:
    name = argument.removeprefix("--config=")
    if name in PRESETS and not Path(name).is_file():
        return argument.removesuffix(name) + str(PRESETS[name])
    return argument
