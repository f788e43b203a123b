"""Ways to train: each is a LightningModule around your network."""

from al_lightning.methods.base import Method
from al_lightning.methods.supervised import Supervised
from al_lightning.methods.tod import TOD

__all__ = ["TOD", "Method", "Supervised"]
