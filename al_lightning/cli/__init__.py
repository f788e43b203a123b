"""The `al-lightning` command. Each subcommand imports what it needs only when it runs."""

import argparse
import csv
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from al_lightning.core.extras import MissingExtra

_MODULES = {
    **dict.fromkeys(("import", "export", "status"), "answers"),
    **dict.fromkeys(("classes", "pending", "disputes", "settle"), "review"),
    **dict.fromkeys(("next", "predict"), "rounds"),
}


def _classes(text: str) -> list[str]:
    """Names with commas between them, or a file that has one on each line."""
    if "," in text or not (os.path.isfile(text) or text.lower().endswith((".txt", ".csv"))):  # noqa: PTH113, as any text is tried
        return _names(text)
    from al_lightning.inputs.sheets.decoding import as_text

    try:
        with as_text(Path(text), None).open() as file:
            lines = [line.strip() for line in file if line.strip()]
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read the classes from {text}: {error}") from None
    return _names(lines[0]) if len(lines) == 1 else [*dict.fromkeys(lines)]


def _names(text: str) -> list[str]:
    text = text if "," in text else text.replace("，", ",")
    names = next(csv.reader([text], skipinitialspace=True), [])
    return [name.strip() for name in names if name.strip()]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("al-lightning", description="Active learning for Lightning.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument(
            "--project",
            type=Path,
            required=True,
            metavar="DIR",
            help="the folder that holds the labels",
        )
        return added

    def table_options(each: argparse.ArgumentParser) -> None:
        group = each.add_argument_group("for a table of samples")
        group.add_argument("--id-column", metavar="NAME", help='names each row; "" for none')
        group.add_argument("--label-column", metavar="NAME", help='has labels so far; "" for none')
        group.add_argument("--columns", type=_names, metavar="A,B", help="those to learn from")
        group.add_argument("--ignore", type=_names, metavar="A,B", help="those not to learn from")

    each = command("next", "train on the labels so far, and write the next request")
    each.add_argument(
        "samples",
        type=Path,
        nargs="?",
        help="a folder of images or a table; needed at first, and if it moves",
    )
    each.add_argument(
        "--classes",
        type=_classes,
        default=[],
        help="such as cat,dog, or a file with one a line; later, to add some",
    )
    each.add_argument(
        "--count", type=int, help="how many samples to request; at first 50, then as last time"
    )
    each.add_argument(
        "--encoder", help="a pretrained model's name or folder, or a file with a whole module"
    )
    each.add_argument(
        "--names",
        action=argparse.BooleanOptionalAction,
        help="learn from what the class names mean; by default it does",
    )
    each.add_argument(
        "--describe",
        action="append",
        nargs=2,
        default=[],
        metavar=("CLASS", "TEXT"),
        help="a few words that are read in place of a class's name",
    )
    each.add_argument(
        "--source", metavar="DIR", help='images of another domain, in class folders; "" for none'
    )
    each.add_argument("--size", type=int, help="the side at which images are encoded")
    each.add_argument(
        "--exact",
        action=argparse.BooleanOptionalAction,
        help="encode in full precision, though it is slower",
    )
    each.add_argument(
        "--embed-for",
        type=float,
        default=180,
        metavar="SECONDS",
        help="how long to go on embedding a large pool; by default 180",
    )
    each.add_argument(
        "--validation",
        type=float,
        metavar="SHARE",
        help="the part of a request drawn at random, to measure with; by default a fifth",
    )
    each.add_argument(
        "--more", action="store_true", help="pick more although the last request has no answer yet"
    )
    each.add_argument("--encoding", help="of a table's file, such as gbk, if it is read wrongly")
    table_options(each)

    each = command("import", "take answers from a label file")
    each.add_argument(
        "file",
        type=Path,
        help="a sheet, a Label Studio or CVAT export, or a folder of class folders",
    )
    each.add_argument(
        "--by", metavar="NAME", help="whose answers they are; with no name, they correct all others"
    )
    each.add_argument(
        "--classes", "--new-classes", type=_classes, default=[], help="classes to add"
    )
    each.add_argument(
        "--samples",
        "--images",
        type=Path,
        help="with --classes, starts a project from labels that you have",
    )
    each.add_argument("--encoding", help="of a text file, such as gbk, if it is read wrongly")
    each.add_argument(
        "--current-names",
        action="store_true",
        help="take each name for the sample that has it now, even if it once meant another",
    )
    table_options(each)

    each = command("classes", "list the classes, or add, rename, merge, retire or restore some")
    each.add_argument("action", nargs="?", choices=["add", "rename", "merge", "retire", "restore"])
    each.add_argument(
        "names", nargs="*", metavar="NAME", help="for rename and merge, the last is the one to keep"
    )

    command("pending", "print the samples that await an answer, as a sheet to fill in and import")
    command("disputes", "print the samples on which people tie, as a sheet to fill in and import")
    each = command("settle", "decide a sample's label, over all other answers")
    each.add_argument("sample", help="its id")
    each.add_argument("label", help="a class, or (skip)")
    each.add_argument("--by", metavar="NAME", help="who decides")

    command("export", "print the current labels as CSV")
    command("status", "say where things stand")

    each = command("predict", "write a class and a confidence for each sample, as CSV")
    each.add_argument(
        "samples", type=Path, nargs="?", help="any folder or table; by default the project's own"
    )
    each.add_argument("--output", type=Path, metavar="FILE", help="by default, standard output")

    each = commands.add_parser("demo", help="run the whole loop on digits, with no download")
    each.add_argument("--plot", type=Path, default=Path("demo.png"), help="where to save the plot")
    each.add_argument("--seeds", type=int, default=3, help="how many times to repeat it")
    commands.add_parser("fit", help="train from a config file or a paper's preset", add_help=False)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    known, rest = parser.parse_known_args(arguments)
    command = known.command
    # LightningCLI reads the arguments of `fit` itself.
    options = {"arguments": rest} if command == "fit" else vars(parser.parse_args(arguments))
    options.pop("command", None)
    module = _MODULES.get(command, command)
    try:
        getattr(import_module(f"al_lightning.cli.{module}"), f"run_{command}")(**options)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        parser.exit(130, f"al-lightning {command}: interrupted. No stored label is lost.\n")
    except (ValueError, OSError, MissingExtra) as error:
        parser.exit(1, f"al-lightning {command}: {error}\n")
