"""The active-learning loop, as Lightning callbacks."""

from al_lightning.callbacks.acquisition import Acquisition
from al_lightning.callbacks.diagnostics import LossDiagnostics
from al_lightning.callbacks.embedding import Embedding
from al_lightning.callbacks.history import Record
from al_lightning.callbacks.state import Phase
from al_lightning.callbacks.stopping import Plateau, Target

__all__ = ["Acquisition", "Embedding", "LossDiagnostics", "Phase", "Plateau", "Record", "Target"]
