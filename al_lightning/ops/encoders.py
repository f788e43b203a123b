"""Pretrained image encoders from timm, and names that point to the hub or to a folder."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

USUAL_SIDE = 224
_LARGEST_OWN_SIDE = 384
HUB, LOCAL = "hf-hub:", "local-dir:"


class PretrainedEncoder(nn.Module):
    """Takes images with values from 0 to 1, and resizes and normalises them as the model wants.

    Attributes:
        name: as it was given.
        size: the side at which images are encoded.
    """

    name: str
    size: int
    mean: Tensor
    std: Tensor

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (self.size, self.size):
            shrinking = min(images.shape[2:]) > self.size
            images = F.interpolate(images, self.size, mode="bicubic", antialias=shrinking)
            images = images.clamp(0, 1)
        images = (images - self.mean) / self.std  # this also spreads grey over three channels
        return self.pooled(images.contiguous(memory_format=torch.channels_last))

    def pooled(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def normalise_by(self, mean: Any, std: Any) -> None:
        self.register_buffer("mean", torch.as_tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.as_tensor(std).view(-1, 1, 1))


class TimmEncoder(PretrainedEncoder):
    """A model of timm's.

    Args:
        name: such as "vit_small_patch14_dinov2.lvd142m". Its weights are downloaded once.
        size: by default the model's own.
        fitting_size: the default if the model's own is over 384.
    """

    def __init__(self, name: str, size: int | None = None, fitting_size: int = USUAL_SIDE) -> None:
        super().__init__()
        import timm  # slow to import, and often unused

        described = _timm_description(name)
        self.name, self.size = name, size or default_side(described["input_size"][-1], fitting_size)

        def create() -> Any:
            sized: dict[str, Any] = (
                {"img_size": self.size} if described.get("fixed_input_size") else {}
            )
            return timm.create_model(name, pretrained=True, num_classes=0, **sized)

        self.model = create()
        patch = getattr(getattr(self.model, "patch_embed", None), "patch_size", None)
        if (side := in_whole_patches(self.size, patch)) != self.size:
            self.size = side
            self.model = create()
        self.normalise_by(self.model.pretrained_cfg["mean"], self.model.pretrained_cfg["std"])

    def pooled(self, images: Tensor) -> Tensor:
        return self.model(images)


def place_of(name: str) -> str:
    """A repository or a folder, without its prefix."""
    return name.removeprefix(HUB).removeprefix(LOCAL)


def folder_named(name: str) -> Path | None:
    place = Path(place_of(name))
    return place if name.startswith(LOCAL) or (place.is_dir() and name == place_of(name)) else None


def is_repository(name: str) -> bool:
    return name.startswith((HUB, LOCAL)) or "/" in name or Path(name).is_dir()


def config_of(name: str) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    try:
        if folder := folder_named(name):
            return json.loads((folder / "config.json").read_bytes())
        repository, _, revision = place_of(name).partition("@")
        path = hf_hub_download(repository, "config.json", revision=revision or None)
        return json.loads(Path(path).read_bytes())
    except Exception as error:  # the hub's client raises many kinds
        why = str(error).strip().partition("\n")[0]
        raise ValueError(f"Cannot get the config.json of the encoder {name}: {why}") from error


def _timm_description(name: str) -> dict[str, Any]:
    import timm

    if is_repository(name):
        config = config_of(name)
        return {"input_size": [USUAL_SIDE]} | config.get("pretrained_cfg", config)
    try:
        described = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        described = None
    if described is None:
        raise ValueError(f"timm has no pretrained model named {name!r}.")
    return described.to_dict()


def default_side(own: int, fitting: int) -> int:
    return own if own <= _LARGEST_OWN_SIDE else fitting


def in_whole_patches(side: int, patch: Any) -> int:
    """A transformer would drop the pixels that are left over."""
    step = patch if isinstance(patch, int) else patch[-1] if patch else 1
    return -(-side // step) * step
