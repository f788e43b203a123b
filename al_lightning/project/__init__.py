"""A project's folder: its ledger, its cached features and its trained model."""

from typing import TYPE_CHECKING

from al_lightning.core.lazy import exports

__all__ = ["load_classifier"]

if TYPE_CHECKING:
    from al_lightning.project.classifier import load_classifier
else:
    __getattr__ = exports(__name__, load_classifier="classifier")
