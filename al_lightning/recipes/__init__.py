"""The default way to spend few labels well: a module, a datamodule and a loop that fit together."""

from typing import TYPE_CHECKING

from al_lightning.core.lazy import exports

__all__ = ["on_features", "on_images"]

if TYPE_CHECKING:
    from al_lightning.recipes.default import on_features
    from al_lightning.recipes.images import on_images
else:
    __getattr__ = exports(__name__, on_features="default", on_images="images")
