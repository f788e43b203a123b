"""Class names as a start: as texts beside the pool's texts, or through a zero-shot image model."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from al_lightning.core import saved
from al_lightning.core.catalog import Catalog
from al_lightning.core.extras import MissingExtra
from al_lightning.core.text import brief
from al_lightning.inputs.embedding import digest_of
from al_lightning.inputs.encoders import Encoder, ImageEncoder, TableEncoder
from al_lightning.inputs.encoders.base import located
from al_lightning.inputs.encoders.zero_shot import DEFAULT_MATCHER, Matcher
from al_lightning.inputs.folder import Folder
from al_lightning.labels import Ledger
from al_lightning.labels.database import CACHE
from al_lightning.labels.round import Round
from al_lightning.learner.embedded import Rows
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.hints import Hint
from al_lightning.recipes.picking import FIRST
from al_lightning.selection.standalone import select

EXEMPLARS, SECONDS = 1000, 85
_LABELS_A_CLASS_THAT_SUFFICE = 8


def remember(ledger: Ledger, names: bool | str | None, descriptions: Mapping[str, str]) -> None:
    """Descriptions go by a class's identity, so they outlast a new name."""
    if descriptions:
        classes = ledger.class_table()
        given = {str(classes.named(str(name))): text for name, text in descriptions.items()}
        ledger.update_settings(descriptions=ledger.settings().get("descriptions", {}) | given)
    if names is not None:
        ledger.update_settings(names=located(names) if isinstance(names, str) else names)


def phrase_of(name: str) -> str:
    """A name as it would be said. One with no word in it, such as 3 or B, gives no phrase."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|_|(?<=\w)-(?=\w)", " ", name)
    has_word = re.search(r"[^\W\d_]{2}|[^\W\d\x00-\x7f]", spaced)
    return " ".join(spaced.split()) if has_word else ""


class Names:
    """Turns a project's class names into a hint. What the image model said is kept on disk."""

    def __init__(self, encoder: Encoder, folder: Path) -> None:
        self.encoder, self.path = encoder, folder / CACHE / "names.pt"
        self._kept: dict[str, Any] | None = None
        self._has_failed = False

    def require_readable(self, pool: Catalog) -> None:
        self.encoder.fit(pool)
        if not (self._is_for_text or isinstance(self.encoder, ImageEncoder)):
            raise ValueError(
                "Names and descriptions are read only for images, and for tables that are mainly "
                "text. Leave them out for these samples."
            )

    @property
    def _is_for_text(self) -> bool:
        return isinstance(self.encoder, TableEncoder) and not self.encoder.gives_measurements

    def hint(self, round_: Round, rows: Rows, geometry: Geometry, waits: bool) -> Hint | None:
        """None if the names are not to be used, or say nothing.

        Args:
            round_: has the classes and the labels.
            rows: of the pool.
            geometry: of those.
            waits: whether the image model may run now.
        """
        settings, classes = round_.ledger.settings(), round_.ledger.class_table()
        described, wanted = settings.get("descriptions", {}), settings.get("names")
        phrases = {
            number: phrase
            for number, each in enumerate(classes.in_use)
            if (phrase := described.get(str(each), "").strip() or phrase_of(classes.name(each)))
        }
        if wanted is False or len(phrases) < 2:
            return None
        hint = self._hint(round_, rows, geometry, phrases, waits)
        unread = [name for number, name in enumerate(classes.names) if number not in phrases]
        if hint and unread:
            round_.say(
                f"These class names say nothing, so a description would help: {brief(unread)}."
            )
        return hint

    def _hint(
        self, round_: Round, rows: Rows, geometry: Geometry, phrases: dict[int, str], waits: bool
    ) -> Hint | None:
        wanted = round_.ledger.settings().get("names")
        numbers, count = torch.tensor([*phrases]), len(round_.ledger.classes())
        if isinstance(self.encoder, TableEncoder) and self._is_for_text:
            features = self.encoder.of_phrases([*phrases.values()], rows.features.shape[1])
            return Hint.of_names(geometry, features, numbers, count)
        # Whoever brings an encoder from their own disk expects no download.
        if isinstance(self.encoder, ImageEncoder) and (
            wanted or not Path(self.encoder.name).exists()
        ):
            is_early = len(round_.training()) < _LABELS_A_CLASS_THAT_SUFFICE * count
            prompts = [f"a photo of a {phrase.removesuffix('.')}." for phrase in phrases.values()]
            if found := self._matched(round_, rows, geometry, prompts, wanted, waits, is_early):
                exemplars, logits = found
                guesses = logits.new_zeros(len(logits), count)
                # Some phrases suit every image better than others do.
                guesses[:, numbers] = (logits - logits.mean(0) / 2).softmax(1)
                return Hint.of_guesses(geometry.views(exemplars), guesses.to(geometry.device))
        return None

    def _matched(
        self,
        round_: Round,
        rows: Rows,
        geometry: Geometry,
        prompts: list[str],
        wanted: bool | str | None,
        waits: bool,
        is_early: bool,
    ) -> tuple[Tensor, Tensor] | None:
        """The rows of the exemplars, and their logits for the prompts."""
        matcher = Matcher(wanted if isinstance(wanted, str) else DEFAULT_MATCHER)
        kept, by_group = self._kept_for(matcher.name), rows.part.copies
        present = kept["images"].keys() & by_group.keys()
        lacks_images = 2 * len(present) <= len(kept["images"])
        if (new := [each for each in prompts if each not in kept["prompts"]]) or lacks_images:
            if not waits or self._has_failed or (lacks_images and not is_early):
                return None
            try:
                if new:
                    kept["prompts"].update(zip(new, matcher.phrases(new), strict=True))
                if lacks_images:
                    kept["images"] = _exemplars(matcher, round_, rows, geometry)
            except (MissingExtra, ValueError) as error:
                if wanted:
                    raise
                self._has_failed = True
                round_.say(
                    f"Class names are not used. {error} names=False or --no-names stops this."
                )
                return None
            saved.save(kept, self.path)
        hidden = {rows.part.groups[each] for each in round_.hidden()}
        if not (groups := [g for g in kept["images"] if g in by_group and g not in hidden]):
            return None
        images = torch.stack([kept["images"][each] for each in groups])
        logits = images @ torch.stack([kept["prompts"][each] for each in prompts]).T
        return rows.numbers(by_group[each][0] for each in groups), logits

    def _kept_for(self, model: str) -> dict[str, Any]:
        if self._kept is None:
            with suppress(FileNotFoundError, saved.DamagedFile):
                self._kept = saved.load(self.path)
        if self._kept is None or self._kept["model"] != digest_of(model):
            self._kept = {"model": digest_of(model), "images": {}, "prompts": {}}
        return self._kept


def _exemplars(
    matcher: Matcher, round_: Round, rows: Rows, geometry: Geometry
) -> dict[str, Tensor]:
    """The matcher's rows for images that cover the pool, by what their copies have in common."""
    assert isinstance(round_.catalog, Folder)
    round_.say(f"Reading the class names with {matcher.name}, once, in up to two minutes.")
    features = geometry.for_selection(geometry.anchors)
    picks = select(FIRST, min(EXEMPLARS, len(features)), features=features)
    names = [str(rows.ids[row]) for row in geometry.anchors.cpu()[picks].tolist()]
    found = matcher.images(round_.catalog, names, SECONDS)
    return {rows.part.groups[name]: row for name, row in found.items()}
