"""Telling `train/`, `val/` and `test/` from the folders of classes."""

import re
from collections.abc import Callable, Sequence

from al_lightning.core.text import brief

_SPLIT = re.compile(
    r"((?P<train>train(ing)?)|(?P<val>val|valid|validate|validation|dev|eval|evaluation)"
    r"|(?P<test>test(ing)?|hold[ _-]?out)|(?P<unlabeled>unlabell?ed))"
    r"([ _-]?(set|data|images|imgs|split|\d+))?",
    re.IGNORECASE,
)
HELD_OUT = ("val", "test")


def split_named(folder: str) -> str | None:
    """Which of train, val, test and unlabeled the name is a usual spelling of, if any."""
    found = _SPLIT.fullmatch(folder)
    return next(name for name, text in found.groupdict().items() if text) if found else None


class SplitFolders:
    """The images of a folder, sorted into the pool and the held-out sets. Names stay as given.

    Args:
        names: relative paths.
        is_class: whether a name is that of a class, if any are known.
    """

    def __init__(
        self, names: Sequence[str], is_class: Callable[[str], bool] = lambda name: False
    ) -> None:
        self._is_class = is_class
        self.folders = _splits_among({name.rpartition("/")[0] for name in names}, is_class)
        """The split of each top folder that is one."""
        self.pool: list[str] = []
        self.held_out: dict[str, list[str]] = {}
        for name in names:
            if (split := self.folders.get(name.partition("/")[0])) in HELD_OUT:
                self.held_out.setdefault(str(split), []).append(name)
            else:
                self.pool.append(name)

    def class_of(self, name: str) -> str | None:
        """The folder that would be the image's class."""
        *folders, _ = name.split("/", 2)
        if folders and (split := self.folders.get(folders[0])):
            return folders[1] if len(folders) > 1 and split != "unlabeled" else None
        beside_train = "train" in self.folders.values()
        return folders[0] if folders and (not beside_train or self._is_class(folders[0])) else None

    @property
    def held_out_folders(self) -> list[str]:
        return [folder for folder, split in self.folders.items() if split in HELD_OUT]

    def notice(self) -> str | None:
        """What is kept out of the pool, and what is in it though it looks held out."""
        said = []
        if count := sum(map(len, self.held_out.values())):
            said.append(
                f"{brief(self.held_out_folders)}: not taken as classes, and kept out of the pool, "
                f"with {count:,} {'image' if count == 1 else 'images'}."
            )
        return " ".join(filter(None, [*said, self.doubts()])) or None

    def doubts(self) -> str | None:
        """Of folders in the pool that are named like held-out sets."""
        doubtful = {
            "/".join(parts[: depth + 1])
            for parts in (each.split("/") for each in {n.rpartition("/")[0] for n in self.pool})
            for depth, part in enumerate(parts)
            if split_named(part) in HELD_OUT and not self._is_class(part)
        }
        if not doubtful:
            return None
        return (
            f"The pool includes the images in {brief(sorted(doubtful), 3)}. If they are for "
            "validation or testing, move them out. If that is a class, list it among the classes."
        )


def _splits_among(folders: set[str], is_class: Callable[[str], bool]) -> dict[str, str]:
    """A name alone does not tell: trains are a class beside buses, and valid is beside invalid."""
    inside: dict[str, set[str]] = {}
    for folder in sorted(folders - {""}):
        top, _, rest = folder.partition("/")
        inside.setdefault(top, set()).add(rest.partition("/")[0])
    named = {top: split for top in inside if (split := split_named(top))}

    def holds_classes(top: str) -> bool:
        siblings = inside.keys() - {top} if named[top] in HELD_OUT else set()
        return "" not in inside[top] and any(is_class(e) or e in siblings for e in inside[top])

    certain = {top: split for top, split in named.items() if holds_classes(top)}
    possible = {top: split for top, split in named.items() if top in certain or not is_class(top)}
    alone = len(inside) == 1 and "" not in folders
    return possible if certain or alone or len(set(possible.values())) > 1 else {}
