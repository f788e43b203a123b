"""Lightning's finders of a learning rate and of a batch size, which train before the fit does."""

from contextlib import ExitStack
from typing import Any

from al_lightning.core import internals
from al_lightning.core.namespaces import namespace_of


class Finders:
    """They run once, on the first cycle's labels, and what they find holds for the whole run."""

    def __init__(self, trainer: Any) -> None:
        lightning = namespace_of(trainer)
        kinds = (lightning.callbacks.LearningRateFinder, lightning.callbacks.BatchSizeFinder)
        self.callbacks = [each for each in trainer.callbacks if isinstance(each, kinds)]
        self.module, self._attributes = trainer.lightning_module, lightning.utilities.parsing

    @property
    def only_tuning(self) -> bool:
        """Whether this fit is the `Tuner`'s, which ends before any cycle."""
        return any(map(internals.is_the_tuners, self.callbacks))

    def found(self) -> dict[str, Any]:
        names = [name for each in self.callbacks for name in internals.tuned_names(each)]
        present = [n for n in names if self._attributes.lightning_hasattr(self.module, n)]
        return {name: self._attributes.lightning_getattr(self.module, name) for name in present}

    def skip(self, found: dict[str, Any], patches: ExitStack) -> None:
        """In a resumed run, where they would tune a trained module and lose its checkpoint."""
        for each in self.callbacks:
            patches.enter_context(internals.replaced(each, "on_fit_start", lambda *_: None))
        for name, value in found.items() if self.callbacks else ():
            self._attributes.lightning_setattr(self.module, name, value)
