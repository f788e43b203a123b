"""Selectors: each chooses which samples to label next."""

from al_lightning.core.selector import Random
from al_lightning.selection.bald import BALD
from al_lightning.selection.discrepancy import COD, EMAOD
from al_lightning.selection.uncertainty import Entropy, LeastConfidence, Margin

__all__ = [
    "BALD",
    "COD",
    "EMAOD",
    "Entropy",
    "LeastConfidence",
    "Margin",
    "Random",
]
