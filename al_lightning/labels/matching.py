"""From the id that a file gives to the sample that it means. Nothing ambiguous is resolved."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from al_lightning.core.files import content_digest, find_images
from al_lightning.core.text import Names, brief
from al_lightning.labels import label_studio
from al_lightning.labels.answers import Answer
from al_lightning.labels.sheets import spellings
from al_lightning.labels.standing import Key, Standing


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


class Resolver:
    """Finds the sample that an answer names, and the key of the image that it is about.

    Where labels go by content, a name can outlive its image, as files are renamed or replaced.
    """

    def __init__(self, standing: Standing, images: Path | None) -> None:
        self.standing, self.images = standing, images
        self._on_record: dict[Key, list[Key]] = defaultdict(list)
        labeled = {key: entry.sample for key, entry in standing.labels.items()}
        for key, sample in (labeled | {k: s for k, (s, _) in standing.requested.items()}).items():
            self._on_record[sample].append(key)
        self._pending = set(standing.pending)
        self._match: Callable[[str], Key]
        if images is None:
            self._match = PositionMatcher(standing.settings["pool"]["size"])
        else:
            present = find_images(images) if images.is_dir() else []
            self._match = PathMatcher(
                {*map(str, [*self._on_record, *labeled.values()]), *present}, images.name
            )

    def __call__(self, answer: Answer, label: str | None) -> tuple[Key, Key]:
        sample = self._match(answer.sample)
        if self.images is None or not self.standing.settings.get("by_content"):
            return sample, sample
        request = (
            self.standing.requests.get(int(answer.round) - 1) if answer.round.isdecimal() else None
        )
        if request is not None and sample in request.contents:
            return sample, request.key(sample)
        earlier = self._on_record[sample]
        if len(pending := [key for key in earlier if key in self._pending]) > 1:
            raise ValueError(f"two different images named {sample!r} are pending")
        repeated = [
            k
            for k in earlier
            if k in self.standing.labels and self.standing.labels[k].label == label
        ]
        if pending or repeated:
            return sample, (pending or repeated)[0]
        if (path := self.images / str(sample)).is_file():
            return sample, content_digest(path)
        if not earlier:
            raise ValueError(f"{sample!r} is no longer in the folder")
        return sample, earlier[-1]
