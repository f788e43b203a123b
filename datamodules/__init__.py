"""From a pool of samples to batches."""

from al_lightning.datamodules.domain_shift import DomainShiftDataModule
from al_lightning.datamodules.folder import ImageFolderDataModule
from al_lightning.datamodules.pool import PoolDataModule
from al_lightning.datamodules.segmentation import CityscapesDataModule, SegmentationFolderDataModule
from al_lightning.datamodules.table import TableDataModule
from al_lightning.datamodules.vision import (
    Caltech101DataModule,
    CIFAR10DataModule,
    CIFAR100DataModule,
    FashionMNISTDataModule,
    SVHNDataModule,
)

__all__ = [
    "CIFAR10DataModule",
    "CIFAR100DataModule",
    "Caltech101DataModule",
    "CityscapesDataModule",
    "DomainShiftDataModule",
    "FashionMNISTDataModule",
    "ImageFolderDataModule",
    "PoolDataModule",
    "SVHNDataModule",
    "SegmentationFolderDataModule",
    "TableDataModule",
]
