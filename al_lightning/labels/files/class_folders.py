"""A folder with a subfolder of images for each class."""

from collections import Counter
from pathlib import Path

from al_lightning.core.files import find_images
from al_lightning.core.text import brief
from al_lightning.inputs.sheets.faults import BadFile, OverLimit
from al_lightning.inputs.sheets.limits import MOST_ROWS
from al_lightning.labels.files.rows import Known, LabelFile, Row


def read_class_folders(root: Path, known: Known) -> LabelFile:
    subfolders = sorted(
        each.name for each in root.iterdir() if each.is_dir() and not each.name.startswith(".")
    )
    classes = set(filter(known.is_class, subfolders))
    if not classes:
        found = f"Its subfolders are {brief(subfolders)}" if subfolders else "It has no subfolders"
        raise BadFile(f"has no subfolder named after a class. {found}")
    images = find_images(root)
    if len(images) > MOST_ROWS:
        raise OverLimit(MOST_ROWS, "images")
    rows = (
        Row(image, image, (_top_folder(image),), "labeled", file=root / image)
        for image in images
        if _top_folder(image) in classes
    )
    return LabelFile(root.resolve().name, rows, _left_out(images, classes))


def _top_folder(image: str) -> str:
    return image.partition("/")[0] if "/" in image else ""


def _left_out(images: list[str], classes: set[str]) -> list[str]:
    notes = []
    if beside := [image for image in images if "/" not in image]:
        notes.append(f"Left out {_count(len(beside))} beside the class folders: {brief(beside)}.")
    others = Counter(top for top in map(_top_folder, images) if top and top not in classes)
    if others:
        notes.append(
            f"Left out {_count(others.total())} in folders that are not named after a class: "
            f"{brief(list(others))}."
        )
    return notes


def _count(images: int) -> str:
    return "1 image" if images == 1 else f"{images:,} images"
