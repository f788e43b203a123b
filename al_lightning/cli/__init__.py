"""The `al-lightning` command. Each subcommand imports what it needs only when it runs."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("al-lightning", description="Active learning for Lightning.")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="run the whole loop on digits, with no download")
    demo.add_argument("--plot", type=Path, default=Path("demo.png"), help="where to save the plot")
    demo.add_argument("--seeds", type=int, default=3, help="how many times to repeat it")
    commands.add_parser("fit", help="train from a config file or a paper's preset", add_help=False)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    known, rest = parser.parse_known_args(arguments)
    command = known.command
    # LightningCLI reads the arguments of `fit` itself.
    options = {"arguments": rest} if command == "fit" else vars(parser.parse_args(arguments))
    options.pop("command", None)
    try:
        import_module(f"al_lightning.cli.{command}").run(**options)
    except (ValueError, OSError) as error:
        parser.exit(1, f"al-lightning {command}: {error}\n")
