"""A project's labeled samples from another domain, kept as features."""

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

    def keep(self, source: Any, ledger: Ledger, numbered: list[str]) -> None:
        """Embed it, in place of any earlier one. False keeps none.

        Args:
            source: as the user gave it.
            ledger: has the classes.
            numbered: the names that class numbers count, if they are not those in use.
        """
        if source is False:
            self.path.unlink(missing_ok=True)
            return
        samples, labels = source_pair(source)
        (encoder := self.pool.encoder).fit(self.pool.catalog())
        catalog, table = encoder.open(samples), ledger.class_table()
        names = [*dict.fromkeys([*numbered, *table.names])]
        classes = source_classes(labels, catalog.ids, names)
        kept = fair_part(classes, MOST_SOURCE_ROWS).tolist()
        ids = {catalog.ids[row]: table.named(names[classes[row]]) for row in kept}
        if not (steps := [step for step in self.pool.steps(catalog, [*ids]) if step.ids]):
            raise ValueError("None of the source's samples can be read.")
        content = {
            "encoder": _identity(encoder),
            "features": torch.cat([step.features for step in steps]),
            "classes": [ids[each] for step in steps for each in step.ids],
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
        if content["encoder"] != _identity(self.pool.encoder):
            round_.say(f"The source is not used, as samples are now encoded differently. {again}")
            return None
        if ((classes := torch.tensor(now)[content["classes"]]) < 0).all():
            return None
        hint = Hint.of_source(geometry.space, content["features"], classes, len(numbers))
        self._last = geometry, terms, hint
        return hint


def _identity(encoder: Encoder) -> str:
    settings = {
        name: each.tolist() if isinstance(each, Tensor) else each
        for name, each in encoder.settings.items()
        if name != "axes"  # it follows from the others, and is large
    }
    return digest_of(encoder.weights, settings)
