"""A Trainer that leaves the terminal to the command."""

import logging
import warnings
from typing import Any

from al_lightning.core.namespaces import pl


def quiet_trainer(**options: Any) -> "pl.Trainer":
    for name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module=r"(pytorch_)?lightning")
    silent: dict[str, Any] = {
        "max_epochs": -1,
        "devices": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    return pl.Trainer(**silent | options)
