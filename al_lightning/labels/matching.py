"""From the id that a file gives to the sample that it means. Nothing ambiguous is resolved."""

from collections.abc import Iterable
from functools import cached_property

from al_lightning.core.text import Names, brief
from al_lightning.labels import label_studio
from al_lightning.labels.sheets import spellings


class PathMatcher:
    def __init__(self, paths: Iterable[str], folder_name: str) -> None:
        self.paths, self.folder_name = list(paths), folder_name
        self._whole = Names(self.paths)

    @cached_property
    def _base_names(self) -> Names:
        return Names(path.rpartition("/")[2] for path in self.paths)

    @cached_property
    def _uploaded_names(self) -> Names:
        return Names(map(label_studio.uploaded_name, self.paths))

    def __call__(self, given: str) -> str:
        for text in spellings(given):
            if found := self._candidates(text):
                if len(found) > 1:
                    raise ValueError(
                        f"{given!r} could be any of {brief([self.paths[n] for n in found])}"
                    )
                return self.paths[found[0]]
        raise ValueError(f"unknown sample {given!r}" if given.strip() else "there is no sample id")

    def _candidates(self, text: str) -> list[int]:
        if found := self._whole.candidates(text):
            return found
        path, uploaded = label_studio.path_in(text.strip())
        if uploaded:
            return self._uploaded_names.candidates(label_studio.uploaded_name(path))
        path = path.replace("\\", "/").removeprefix("./")
        below_folder = f"/{path}".split(f"/{self.folder_name}/")
        tails = [
            path,
            *(f"/{self.folder_name}/".join(below_folder[n:]) for n in range(1, len(below_folder))),
        ]
        for tail in tails:
            if found := self._whole.candidates(tail):
                return found
        return [] if "/" in path else self._base_names.candidates(path)


class PositionMatcher:
    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, given: str) -> int:
        if not (given.strip().isdecimal() and int(given) < self.size):
            raise ValueError(f"unknown sample {given!r}; ids run from 0 to {self.size - 1}")
        return int(given)
