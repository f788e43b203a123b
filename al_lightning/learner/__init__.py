"""Active learning step by step, with no Trainer."""

from al_lightning.learner.learner import Learner

__all__ = ["Learner"]
