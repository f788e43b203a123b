"""From the id that a file gives to the sample that it means, where ids are not paths."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from al_lightning.core.catalog import SampleId
from al_lightning.core.text import loosen
from al_lightning.inputs.sheets.faults import shortened
from al_lightning.labels.files.sample_names import SeveralFit
from al_lightning.labels.files.writing import spellings

_WHOLE_NUMBER = re.compile(r"^0*([0-9]+?)(?:\.0+)?$")


class PlainIds:
    """Finds an id exactly, or else as a spreadsheet may have left it, if only one fits.

    Of ids that are written alike, such as 7 and "7", the last counts.
    """

    def __init__(self, ids: Iterable[SampleId]) -> None:
        self._ids = {str(each): each for each in ids}
        self._index = cache(self._index_by)

    def __call__(self, given: str) -> SampleId:
        texts = [text.strip() for text in spellings(given.strip())]
        for text in texts:
            if text in self._ids:
                return self._ids[text]
        if not given.strip():
            raise ValueError("there is no sample id")
        for form in (loosen, _as_number):
            found = self._index(form).get(form(texts[0]), [])
            if len(found) == 1:
                return found[0]
            if found:
                raise SeveralFit(given, found)
        raise ValueError(f"unknown sample {shortened(given)!r}")

    def _index_by(self, form: Callable[[str], str]) -> dict[str, list[SampleId]]:
        index = defaultdict(list)
        for text, sample in self._ids.items():
            index[form(text)].append(sample)
        return index


def _as_number(text: str) -> str:
    return _WHOLE_NUMBER.sub(r"\1", text) if len(text) < 100 else text
