"""The keywords that a recipe passes on to `Acquisition`, for type checkers."""

import os
from typing import Literal, TypedDict

from torchmetrics import Metric, MetricCollection

from al_lightning.callbacks.features import Features
from al_lightning.callbacks.predictor import Predict
from al_lightning.callbacks.stopping import StopRule
from al_lightning.core.oracle import Oracle
from al_lightning.core.selector import Selector
from al_lightning.labels import People


class LoopOptions(TypedDict, total=False):
    selector: Selector
    epochs_per_cycle: int
    first: Selector | None
    oracle: Oracle | People | None
    oracle_batch_size: int | None
    ledger: str | os.PathLike[str] | None
    validation: float
    reset_weights: bool
    stop: StopRule | None
    features: Features | None
    predict: Predict | None
    metrics: Metric | MetricCollection | Literal[False] | None
    candidates: int | None
