"""A folder with a subfolder of images for each class."""

from collections import Counter
from pathlib import Path

from al_lightning.core.text import brief
from al_lightning.inputs.listing import list_images
from al_lightning.inputs.sheets.faults import BadFile, OverLimit
from al_lightning.inputs.sheets.limits import MOST_ROWS
from al_lightning.inputs.split_folders import HELD_OUT, SplitFolders
from al_lightning.labels.files.rows import Known, LabelFile, Row


def read_class_folders(root: Path, known: Known) -> LabelFile:
    listing = list_images(root)
    if len(listing.names) > MOST_ROWS:
        raise OverLimit(MOST_ROWS, "images")
    splits = SplitFolders(listing.names, known.is_class)
    folders = {image: splits.class_of(image) for image in splits.pool}
    classes = {folder for folder in set(folders.values()) if folder and known.is_class(folder)}
    if not classes:
        _check_subfolders(root, splits, known)
    rows = (
        Row(image, image, (folder,), "labeled", file=root / image)
        for image, folder in folders.items()
        if folder and folder in classes
    )
    notes = [*_left_out(folders, classes), _held_out(splits), listing.notice()]
    return LabelFile(root.resolve().name, rows, [*filter(None, notes)])


def _check_subfolders(root: Path, splits: SplitFolders, known: Known) -> None:
    """Class folders may all be empty, but there has to be one."""
    training = [top for top, split in splits.folders.items() if split not in HELD_OUT]
    subfolders = sorted(
        each for top in ("", *training) for each in (root / top).glob("[!.]*") if each.is_dir()
    )
    if not any(known.is_class(each.name) for each in subfolders):
        names = [each.relative_to(root).as_posix() for each in subfolders]
        found = f"Its subfolders are {brief(names)}" if names else "It has no subfolders"
        raise BadFile(f"has no subfolder named after a class. {found}")


def _held_out(splits: SplitFolders) -> str | None:
    if not (count := sum(map(len, splits.held_out.values()))):
        return None
    return (
        f"Left out {_count(count)} in {brief(splits.held_out_folders)}, so as not to train on "
        "held-out images. To use their labels, import such a folder itself."
    )


def _left_out(folders: dict[str, str | None], classes: set[str]) -> list[str]:
    notes = []
    if beside := [image for image, folder in folders.items() if folder is None]:
        notes.append(f"Left out {_count(len(beside))} beside the class folders: {brief(beside)}.")
    others = Counter(folder for folder in folders.values() if folder and folder not in classes)
    if others:
        notes.append(
            f"Left out {_count(others.total())} in folders that are not named after a class: "
            f"{brief(list(others))}."
        )
    return notes


def _count(images: int) -> str:
    return "1 image" if images == 1 else f"{images:,} images"
