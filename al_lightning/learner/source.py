"""A project's labeled samples from another domain, kept as features."""

from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from al_lightning.core import saved
from al_lightning.core.files import content_digest
from al_lightning.inputs.embedding import digest_of
from al_lightning.inputs.encoders import Encoder
from al_lightning.labels import Ledger
from al_lightning.labels.round import Round
from al_lightning.learner.embedded import EmbeddedPool
from al_lightning.recipes.geometry import Geometry
from al_lightning.recipes.hints import MOST_SOURCE_ROWS, Hint
from al_lightning.recipes.ridge import fair_part
from al_lightning.recipes.source import source_classes, source_pair


class Source:
    def __init__(self, pool: EmbeddedPool, folder: Path) -> None:
        self.pool, self.path = pool, folder / "source.pt"
        self._last: tuple[Geometry, object, Hint] | None = None

    def keep(
        self, source: Any, ledger: Ledger, numbered: list[str], say: Callable[[str], None]
    ) -> None:
        """Embed it, in place of any earlier one. False keeps none.

        Args:
            source: as the user gave it.
            ledger: has the classes.
            numbered: the names that class numbers count, if they are not those in use.
            say: is told of samples that are left out.
        """
        if source is False:
            self.path.unlink(missing_ok=True)
            return
        samples, labels = source_pair(source)
        (encoder := self.pool.encoder).fit(self.pool.catalog())
        catalog, table = encoder.open(samples), ledger.class_table()
        is_frame = hasattr(samples, "iloc")
        if isinstance(labels, Mapping) and is_frame and [*samples.index] != [*catalog.ids]:
            raise ValueError(
                "The source's ids are not its DataFrame's index, so a mapping of labels could "
                "be misread. Pass the column of labels itself."
            )
        names = numbered or table.names
        others = [name for each in table.other_names().items() for name in (each[0], *each[1])]
        classes = source_classes(labels, catalog.ids, names, others)
        kept, names = fair_part(classes, MOST_SOURCE_ROWS).tolist(), [*names, *others]
        ids = {catalog.ids[row]: table.named(names[classes[row]]) for row in kept}
        steps = [step for step in self.pool.steps(catalog, [*ids]) if step.ids]
        for notice in catalog.notices():
            say(notice)
        if not (read := [each for step in steps for each in step.ids]):
            raise ValueError("None of the source's samples can be read.")
        content = {
            "kind": encoder.kind,
            "encoder": _identity(encoder),
            "features": torch.cat([step.features for step in steps]),
            "raw": encoder.raw(catalog, read),
            "classes": [ids[each] for each in read],
        }
        saved.save(content, self.path)

    def hint(self, round_: Round, geometry: Geometry) -> Hint | None:
        if not self.path.is_file():
            return None
        table, again = round_.ledger.class_table(), "Pass source= or --source again."
        numbers = {each: number for number, each in enumerate(table.in_use)}
        now = [numbers.get(table.current(each), -1) for each in range(len(table))]
        terms = content_digest(self.path, most=None), now
        if self._last and self._last[:2] == (geometry, terms):
            return self._last[2]
        try:
            content = saved.load(self.path)
        except saved.DamagedFile as damage:
            round_.say(f"{damage} {again}")
            return None
        encoder, features = self.pool.encoder, content["features"]
        if content["encoder"] != _identity(encoder):
            features = encoder.of_raw(content["raw"]) if content["kind"] == encoder.kind else None
        if features is None:
            round_.say(f"The source is not used, as samples are now encoded differently. {again}")
            return None
        if ((classes := torch.tensor(now)[content["classes"]]) < 0).all():
            return None
        hint = Hint.of_source(geometry.space, features, classes, len(numbers))
        self._last = geometry, terms, hint
        return hint


def _identity(encoder: Encoder) -> str:
    settings = {
        name: sha256(each.numpy().tobytes()).hexdigest() if isinstance(each, Tensor) else each
        for name, each in encoder.settings.items()
    }
    return digest_of(encoder.weights, settings)
