"""Ways to train: each is a LightningModule around your network."""

from al_lightning.methods.base import Method
from al_lightning.methods.fixmatch import FixMatch
from al_lightning.methods.freematch import FreeMatch
from al_lightning.methods.learning_loss import LearningLoss
from al_lightning.methods.mean_teacher import MeanTeacher
from al_lightning.methods.orca import ORCA
from al_lightning.methods.pi_model import PiModel
from al_lightning.methods.simclr import SimCLR
from al_lightning.methods.supervised import Supervised
from al_lightning.methods.temporal_ensembling import TemporalEnsembling
from al_lightning.methods.tod import TOD
from al_lightning.methods.tqs import TQS
from al_lightning.methods.uslt import USLT

__all__ = [
    "ORCA",
    "TOD",
    "TQS",
    "USLT",
    "FixMatch",
    "FreeMatch",
    "LearningLoss",
    "MeanTeacher",
    "Method",
    "PiModel",
    "SimCLR",
    "Supervised",
    "TemporalEnsembling",
]
