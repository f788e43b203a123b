"""Active learning for a torchvision segmenter, on FOLDER/{train,test}/{images,masks}/."""

import argparse
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch.nn.functional import cross_entropy
from torchvision.models.segmentation import deeplabv3_mobilenet_v3_large

from al_lightning.callbacks import Acquisition
from al_lightning.datamodules import SegmentationFolderDataModule
from al_lightning.methods import TOD
from al_lightning.selection import COD


class Segmenter(pl.LightningModule):
    """An ordinary module, which knows nothing of active learning."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network(images)  # {"out": ..., "aux": ...}

    def training_step(self, batch, batch_idx):
        images, masks = batch
        losses = {k: cross_entropy(v, masks, ignore_index=255) for k, v in self(images).items()}
        return losses["out"] + 0.5 * losses["aux"]

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--classes", type=int, default=11)
parser.add_argument("--ignore", type=int, default=11, help="the mask value of unlabeled pixels")
parser.add_argument("--size", nargs=2, type=int, default=[120, 160])
parser.add_argument("--budgets", nargs="+", type=int, default=[40, 80, 120])
parser.add_argument("--steps", type=int, default=500, help="in each cycle")
parser.add_argument("--semi-supervised", action="store_true")
options = parser.parse_args()

pl.seed_everything(0)
network = deeplabv3_mobilenet_v3_large(
    num_classes=options.classes,
    weights_backbone=None,  # or "DEFAULT", to start from ImageNet
    aux_loss=not options.semi_supervised,  # our methods train on "out" alone
)
for layer in network.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):
        layer.momentum = 0.1  # MobileNet's 0.01 would lag behind a short cycle
module = (TOD if options.semi_supervised else Segmenter)(network)

# All that active learning adds: a datamodule and a callback.
data = SegmentationFolderDataModule(
    options.folder / "train",
    test=options.folder / "test",
    image_size=tuple(options.size),
    ignore_index=options.ignore,
    steps_per_epoch=options.steps,
)
loop = Acquisition(COD(), options.budgets, epochs_per_cycle=1)
pl.Trainer(max_epochs=-1, callbacks=[loop]).fit(module, datamodule=data)

for record in loop.history:
    print(record["labels"], "images:", record["metrics"]["test_miou"])
