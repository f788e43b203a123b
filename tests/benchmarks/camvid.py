"""The four arms on CamVid's segmentation masks, and how well COD ranks the true loss."""

from functools import partial

import torch

from al_lightning.callbacks import Acquisition, LossDiagnostics
from al_lightning.datamodules import SegmentationFolderDataModule
from al_lightning.ops.networks import SmallSegmenter
from al_lightning.report import curves_of, markdown_table
from tests.benchmarks.harness import SEEDS, arguments, fit, remembered
from tests.benchmarks.tod_arms import ARMS

BUDGETS = [37, 73, 110, 147]


def run(folder, arm, seed):
    selector, method = ARMS[arm]
    data = SegmentationFolderDataModule(
        folder / "camvid/train",
        test=folder / "camvid/test",
        image_size=(120, 160),
        crop=(96, 96),
        ignore_index=11,
        steps_per_epoch=150,
        seed=seed,
    )
    torch.manual_seed(seed)
    loop, diagnostics = Acquisition(selector(), BUDGETS, 1, seed=seed), LossDiagnostics()
    fit(method(SmallSegmenter(11), lr=5e-3), data, loop, *[diagnostics] * (arm == "COD, TOD"))
    return {"history": loop.history, "diagnoses": diagnostics.diagnoses}


if __name__ == "__main__":
    options = arguments(__doc__, seeds=SEEDS)
    runs = {
        arm: [
            remembered(options.results, partial(run, options.data, arm, s)) for s in options.seeds
        ]
        for arm in ARMS
    }
    print(
        markdown_table({a: curves_of([r["history"] for r in runs[a]], "test_miou") for a in ARMS})
    )
    for each in runs["COD, TOD"]:
        print("Rank correlations:", [round(d["rank_correlation"], 2) for d in each["diagnoses"]])
