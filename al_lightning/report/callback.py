"""The report, from inside a fit."""

import os
from pathlib import Path
from typing import Any

import torch

from al_lightning.callbacks import Acquisition
from al_lightning.core.namespaces import Callback
from al_lightning.core.selector import shuffled
from al_lightning.labels.ledger import Ledger
from al_lightning.report.page import MAPPED, Snapshot, write_report


class Report(Callback):
    """Rewrites one HTML file after each cycle, for tasks with one class a sample.

    Its learning curve needs `Acquisition(validation=...)`, which buys the labels to measure with.
    """

    def __init__(self, path: str | os.PathLike[str] = "report.html") -> None:
        self.path = Path(path)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit" and not any(isinstance(each, Acquisition) for each in trainer.callbacks):
            raise ValueError("Report needs an Acquisition callback beside it.")

    def on_cycle_end(self, loop: Acquisition) -> None:
        scorer, pool = loop.scorer, loop.scorer.source.pool
        classes = pool.known_classes(pool.labeled)
        if classes is None:
            raise ValueError("Report needs a task with one class for each sample.")
        some = shuffled(pool.unlabeled, torch.Generator().manual_seed(0))[:MAPPED]
        positions = torch.cat([some, pool.labeled]).sort().values
        outputs = scorer.outputs(positions, ["logits", "features"])

        def write() -> None:
            labels = torch.full_like(positions, -1)
            labels[pool.cycles[positions] >= 0] = classes
            snapshot = Snapshot(
                ids=pool.ids(positions),
                features=outputs.get("features", outputs["logits"]),
                predicted=outputs["logits"].argmax(1),
                labels=labels,
                classes=pool.classes or [],
                picked=(pool.cycles[positions] == loop.cycle).nonzero().flatten().tolist(),
                preview=lambda row: scorer.source.preview(int(positions[row])),
            )
            assert loop.ledger_path is not None
            write_report(self.path, Ledger(loop.ledger_path), scorer.source.catalog, snapshot)

        scorer.ranks.on_first(write)
