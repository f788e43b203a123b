"""Selectors: each chooses which samples to label next."""

from al_lightning.core.selector import Random
from al_lightning.selection.badge import BADGE
from al_lightning.selection.bald import BALD
from al_lightning.selection.clue import CLUE
from al_lightning.selection.clusters import ClusterConfidence, TypicalOfGroups
from al_lightning.selection.coreset import CoreSet
from al_lightning.selection.discrepancy import COD, EMAOD
from al_lightning.selection.herding import MaxHerding, UncertaintyHerding
from al_lightning.selection.predicted_loss import PredictedLoss
from al_lightning.selection.transferable import TransferableQuery
from al_lightning.selection.typiclust import TypiClust
from al_lightning.selection.uncertainty import Entropy, LeastConfidence, Margin
from al_lightning.selection.usl import USL

__all__ = [
    "BADGE",
    "BALD",
    "CLUE",
    "COD",
    "EMAOD",
    "USL",
    "ClusterConfidence",
    "CoreSet",
    "Entropy",
    "LeastConfidence",
    "Margin",
    "MaxHerding",
    "PredictedLoss",
    "Random",
    "TransferableQuery",
    "TypiClust",
    "TypicalOfGroups",
    "UncertaintyHerding",
]
