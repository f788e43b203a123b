"""Augmented views of a whole batch, made on its device with fresh draws for each sample."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from al_lightning.ops.calling import map_input
from al_lightning.ops.image_operations import (
    cut_out,
    jitter_colours,
    rand_augment,
    random_resized_crops,
    random_windows,
)

IMAGENET: dict[str, Any] = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Views:
    """Three ways to see a batch: `plain` for scoring, `weak` for training, and `strong`.

    This base leaves all three as they are. Subclass it for your own kind of input.
    """

    def plain(self, inputs: Any) -> Any:
        return inputs

    def weak(self, inputs: Any) -> Any:
        return self.plain(inputs)

    def strong(self, inputs: Any) -> Any:
        return self.weak(inputs)

    def contrastive(self, inputs: Any) -> Any:
        """For SimCLR."""
        return self.strong(inputs)

    def neighbour(self, inputs: Any) -> Any:
        """For USL-T, whose datamodule has put a nearby sample in each sample's place."""
        return self.strong(inputs)

    def __call__(
        self, inputs: Sequence[Any], kinds: Sequence[str], labels: Any
    ) -> tuple[tuple[Any, ...], Any]:
        """A view of each kind, from the input beside it, and the labels that go with them."""
        pairs = zip(inputs, kinds, strict=True)
        return tuple(map_input(getattr(self, kind), each) for each, kind in pairs), labels


@dataclass(frozen=True)
class GenericViews(Views):
    """A strong view for any input that is already prepared for the network.

    Images get RandAugment within their own range of values. In embeddings, table rows and token
    ids, a share of the entries is swapped with another sample's, which suits any scale.

    Args:
        corruption: the share of entries that is swapped.
    """

    corruption: float = 0.3

    def strong(self, inputs: Any) -> Any:
        if isinstance(inputs, Mapping):
            keys = ["input_ids"] if "input_ids" in inputs else list(inputs)
            return {**inputs, **{key: self.strong(inputs[key]) for key in keys}}
        if not isinstance(inputs, Tensor):
            return inputs
        if inputs.ndim == 4 and inputs.shape[1] in (1, 3):
            low = inputs.amin((0, 2, 3), keepdim=True).float()
            step = (inputs.amax((0, 2, 3), keepdim=True) - low).clamp_min(1e-12) / 255
            pixels = ((inputs - low) / step).round().to(torch.uint8)
            return (cut_out(rand_augment(pixels, 2), 0.5) * step + low).to(inputs.dtype)
        donors = torch.randint(len(inputs), inputs.shape, device=inputs.device)
        swapped = torch.rand(inputs.shape, device=inputs.device) < self.corruption
        return torch.where(swapped, inputs.gather(0, donors), inputs)


@dataclass(frozen=True)
class ImageViews(Views):
    """Views of uint8 images of shape (N, C, H, W), returned as normalised floats.

    Args:
        mean: subtracted from pixels scaled to [0, 1]; one number, or one for each channel.
        std: the divisor after that.
        shift: the weak view moves by up to this many pixels; None is an eighth of the height.
        flip: whether the weak view is mirrored half of the time.
        shared_flip: whether all views of a sample are mirrored together, as in the Π-model paper.
        reflect: whether a shift brings in mirrored pixels, or black ones.
        operations: how many RandAugment operations the strong view adds to the weak one.
        cutout: the largest side of the strong view's grey square, as a share of the width.
    """

    mean: float | Sequence[float] = 0.5
    std: float | Sequence[float] = 0.25
    shift: int | None = None
    flip: bool = True
    shared_flip: bool = False
    reflect: bool = True
    operations: int = 2
    cutout: float = 0.5

    def plain(self, inputs: Tensor) -> Tensor:
        mean, std = (tuple(v) if isinstance(v, Iterable) else v for v in (self.mean, self.std))
        # An export's stand-in tensors must stay out of the cache.
        exporting = torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined]
        constants = _scale_and_offset.__wrapped__ if exporting else _scale_and_offset
        scale, offset = constants(mean, std, _pixels(inputs).device)
        return inputs.float().mul_(scale).add_(offset)

    def unnormalised(self, view: Tensor) -> Tensor:
        """A view with its pixels back in [0, 1]."""
        mean, std = (view.new_tensor(each).reshape(-1, 1, 1) for each in (self.mean, self.std))
        return torch.addcmul(mean, view, std)

    def weak(self, inputs: Tensor) -> Tensor:
        return self.plain(self._moved(_pixels(inputs)))

    def strong(self, inputs: Tensor) -> Tensor:
        return self.plain(
            cut_out(rand_augment(self._moved(_pixels(inputs)), self.operations), self.cutout)
        )

    def contrastive(self, inputs: Tensor) -> Tensor:
        return self.plain(jitter_colours(random_resized_crops(_pixels(inputs), smallest=0.2)))

    def _moved(self, images: Tensor, size: tuple[int, int] | None = None) -> Tensor:
        shift = images.shape[2] // 8 if self.shift is None else self.shift
        flip = self.flip and not self.shared_flip
        return random_windows(images, shift, flip, self.reflect, size)

    def __call__(
        self, inputs: Sequence[Any], kinds: Sequence[str], labels: Any
    ) -> tuple[tuple[Any, ...], Any]:
        if self.flip and self.shared_flip and "plain" not in kinds:
            mirrored = map_input(lambda x: random_windows(_pixels(x), 0, True), inputs[0])
            inputs = [mirrored] * len(kinds)
        return super().__call__(inputs, kinds, labels)


@dataclass(frozen=True)
class SegmentationViews(ImageViews):
    """All training views of an image share one crop and flip with its mask.

    The strong view changes colours only, so pixels still correspond.

    Args:
        crop: the (height, width) of training views; None keeps the size.
    """

    crop: tuple[int, int] | None = None

    def weak(self, inputs: Tensor) -> Tensor:
        return self.plain(inputs)

    def strong(self, inputs: Tensor) -> Tensor:
        return self.plain(rand_augment(inputs, self.operations, geometry=False))

    def __call__(
        self, inputs: Sequence[Any], kinds: Sequence[str], labels: Any
    ) -> tuple[tuple[Any, ...], Any]:
        images = _pixels(inputs[0])
        if set(kinds) != {"plain"}:
            if labels is None:
                images = self._moved(images, self.crop)
            else:
                masks = labels if labels.dtype == torch.uint8 else labels.short()
                both = self._moved(torch.cat([images, masks[:, None]], 1), self.crop)
                images, labels = both[:, :-1].byte(), both[:, -1]
        views, _ = Views.__call__(self, [images] * len(kinds), kinds, None)
        return views, None if labels is None else labels.long()


@lru_cache
def _scale_and_offset(mean: Any, std: Any, device: torch.device) -> tuple[Tensor, Tensor]:
    mean, std = (torch.tensor(each).reshape(-1, 1, 1) for each in (mean, std))
    return (1 / 255 / std).to(device), (-mean / std).to(device)


def _pixels(images: Any) -> Tensor:
    if not isinstance(images, Tensor) or images.dtype != torch.uint8 or images.ndim != 4:
        found = f"{images.dtype} {tuple(images.shape)}" if isinstance(images, Tensor) else images
        raise TypeError(f"ImageViews takes uint8 images of shape (N, C, H, W), not {found}.")
    return images
