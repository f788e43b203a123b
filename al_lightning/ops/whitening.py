"""ZCA whitening, with which Laine and Aila prepare CIFAR."""

from dataclasses import dataclass, field, fields
from typing import Self

import torch
from torch import Tensor

from al_lightning.ops.views import ImageViews


@dataclass(frozen=True)
class WhitenedViews(ImageViews):
    """Whitens each view after its augmentation, in place of the usual normalisation."""

    centre: Tensor = field(default_factory=Tensor, repr=False)
    matrix: Tensor = field(default_factory=Tensor, repr=False)

    @classmethod
    def fitted(cls, views: ImageViews, images: Tensor, regulariser: float = 1e-5) -> Self:
        flat = images.flatten(1)
        centre = sum(part.float().sum(0) for part in flat.split(4096)) / torch.tensor(len(flat))
        parts = ((part - centre) / 255 for part in flat.split(4096))
        covariance = torch.as_tensor(sum((part.T @ part).double() for part in parts)) / len(flat)
        variances, axes = torch.linalg.eigh(covariance)
        matrix = (axes * (variances.clamp_min(0) + regulariser).rsqrt()) @ axes.T / 255
        settings = {each.name: getattr(views, each.name) for each in fields(ImageViews)}
        return cls(**settings, centre=centre, matrix=matrix.float())

    def plain(self, inputs: Tensor) -> Tensor:
        if self.matrix.device != inputs.device:  # moved once, not for each batch
            vars(self).update(
                centre=self.centre.to(inputs.device), matrix=self.matrix.to(inputs.device)
            )
        return ((inputs.flatten(1) - self.centre) @ self.matrix).view(inputs.shape)
