"""The images below a folder, and what is left out. Nothing here imports torch or Pillow."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from al_lightning.inputs.formats import (
    DOCUMENT_SUFFIXES,
    IMAGE_SUFFIXES,
    RAW_SUFFIXES,
    VIDEO_SUFFIXES,
    format_of,
    suffix_of,
)

_LITTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
_OTHER_FILES = {
    **dict.fromkeys(VIDEO_SUFFIXES, "video"),
    **dict.fromkeys(RAW_SUFFIXES, "camera RAW"),
    **dict.fromkeys(DOCUMENT_SUFFIXES, "PDF or drawing"),
}
_NAMES_OF_A_KIND = 3


@dataclass(frozen=True)
class Listing:
    names: list[str]
    """The images' relative paths, sorted."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By name, the reason: a kind, and perhaps a colon and details. Folders end in a slash."""

    def without(self, failures: Mapping[str, str]) -> "Listing":
        """With these files left out as unreadable, each for its reason."""
        reasons = {
            # A kind of its own, so that other failures cannot crowd out the remedy.
            name: f"{'missing package' if 'pip install' in why else 'unreadable'}: {why}"
            for name, why in failures.items()
        }
        return Listing([n for n in self.names if n not in failures], self.left_out | reasons)

    def notice(self) -> str | None:
        """A line for each kind that is left out, with its count and a few names."""
        kinds: dict[str, list[str]] = {}
        for name, reason in sorted(self.left_out.items()):
            kinds.setdefault(reason.partition(": ")[0], []).append(name)
        lines = [f"  {kind} ({len(names):,}): {self._few(names)}" for kind, names in kinds.items()]
        return "\n".join(["Left out:", *lines]) if lines else None

    def _few(self, names: list[str]) -> str:
        one_of_each_suffix = {suffix_of(name): name for name in reversed(names)}.values()
        preferred = dict.fromkeys([*sorted(one_of_each_suffix), *names[:_NAMES_OF_A_KIND]])
        parts, told = [], {""}
        for name in sorted([*preferred][:_NAMES_OF_A_KIND]):
            details = " ".join(self.left_out[name].partition(": ")[2].split())
            parts.append(repr(name) if details in told else f"{name!r} ({details})")
            told.add(details)
        rest = len(names) - len(parts)
        return ", ".join(parts) + (f" and {rest:,} more" if rest else "")


def find_images(root: Path) -> list[str]:
    return list_images(root).names


def list_images(root: Path) -> Listing:
    """Files count by their suffix, or by their first bytes if they have none."""
    if not root.is_dir():
        raise FileNotFoundError(f"There is no folder {root}.")
    names, left_out, visited = [], {}, set()
    waiting = [(root, "")]
    while waiting:
        folder, prefix = waiting.pop()
        if (real := folder.resolve()) in visited:  # a link back to a parent would never end
            left_out[prefix] = "folder already listed under another name"
            continue
        visited.add(real)
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            if not prefix:
                raise
            left_out[prefix] = f"folder that cannot be listed: {error.strerror}"
            continue
        subfolders = []
        for entry in entries:
            if entry.name.startswith("._") or entry.name.lower() in _LITTER:
                continue
            name = prefix + entry.name
            try:
                if entry.name.startswith("."):
                    if entry.is_dir() and _holds_images(entry.path):
                        left_out[f"{name}/"] = "hidden folder with images"
                    elif suffix_of(entry.name) in IMAGE_SUFFIXES:
                        left_out[name] = "hidden image"
                elif entry.is_dir():
                    subfolders.append(entry.name)
                elif reason := _why_not_an_image(entry):
                    left_out[name] = reason
                else:
                    names.append(name)
            except OSError as error:
                left_out[name] = f"unreadable: {error.strerror}"
        waiting += [(folder / name, f"{prefix}{name}/") for name in sorted(subfolders)[::-1]]
    return Listing(sorted(names), left_out)


def _why_not_an_image(entry: os.DirEntry[str]) -> str | None:
    if not entry.is_file():
        return "broken link" if entry.is_symlink() else "not an image"
    if (suffix := suffix_of(entry.name)) in IMAGE_SUFFIXES:
        return None
    if not suffix and entry.name != "DICOMDIR" and format_of(entry.path):
        return None
    return _OTHER_FILES.get(suffix, "not an image")


def _holds_images(folder: str) -> bool:
    return any(suffix_of(name) in IMAGE_SUFFIXES for *_, files in os.walk(folder) for name in files)
