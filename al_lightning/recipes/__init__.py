"""The default way to spend few labels well: a module, a datamodule and a loop that fit together."""

from al_lightning.recipes.default import on_features
from al_lightning.recipes.images import on_images

__all__ = ["on_features", "on_images"]
