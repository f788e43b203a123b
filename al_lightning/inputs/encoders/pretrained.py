"""The image encoder behind a name, whether it is timm's or transformers'."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from al_lightning.core.extras import require
from al_lightning.ops.encoders import (
    HUB,
    LOCAL,
    USUAL_SIDE,
    PretrainedEncoder,
    TimmEncoder,
    config_of,
    default_side,
    in_whole_patches,
    is_repository,
    place_of,
)


class TransformersEncoder(PretrainedEncoder):
    """A vision model of transformers', or the image half of one such as CLIP."""

    def __init__(self, name: str, size: int | None, fitting_size: int) -> None:
        super().__init__()
        library = require("transformers", "text", f"The encoder {name}")
        with quiet_transformers():
            self.model, loading = library.AutoModel.from_pretrained(
                place_of(name), dtype=torch.float32, output_loading_info=True
            )
            processor = library.AutoImageProcessor.from_pretrained(place_of(name))
        self.model = getattr(self.model, "vision_model", self.model)
        # A classifier's checkpoint has no pooler, so the one that was just made is random.
        self._has_pooler = not any("pooler" in key for key in loading["missing_keys"])
        stretches = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if stretches else {}
        # Processors name their settings in many ways. What they do to plain colours is sure.
        black, white, red = processor(
            [
                Image.new("RGB", (USUAL_SIDE, USUAL_SIDE), each)
                for each in ("black", "white", "red")
            ],
            return_tensors="pt",
        )["pixel_values"]
        low, high = black.mean((1, 2)), white.mean((1, 2))
        self.normalise_by(-low / (high - low), 1 / (high - low))
        self._blue_first = bool((red - black).mean((1, 2)).argmax() == 2)
        patch = getattr(self.model.config, "patch_size", None)
        self.name = name
        self.size = in_whole_patches(size or default_side(black.shape[-1], fitting_size), patch)

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.flip(1) if self._blue_first else images)

    def pooled(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, **self._options)
        if self._has_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        states = output["last_hidden_state"]
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))


def pretrained(
    name: str, size: int | None = None, fitting_size: int = USUAL_SIDE
) -> PretrainedEncoder:
    """The encoder of this name, in eval mode, once it has shown that it takes its size."""
    kind: type[TimmEncoder | TransformersEncoder] = TimmEncoder
    if is_repository(name):
        if "model_type" in config_of(name):
            kind = TransformersEncoder
        elif not name.startswith((HUB, LOCAL)):
            name = (LOCAL if Path(name).is_dir() else HUB) + name
    try:
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad():
            encoder = kind(name, size, fitting_size).eval()
            encoder(torch.zeros(1, 3, encoder.size, encoder.size))
    except (AssertionError, RuntimeError, TypeError) as error:
        advice = "Leave the size out to use the model's own." * bool(size)
        raise ValueError(
            f"The encoder {name} cannot encode images{f' of {size} pixels' * bool(size)} "
            f"({str(error).splitlines()[0] if str(error) else type(error).__name__}). {advice}"
        ) from error
    return encoder


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """It lists every unused weight, with a progress bar."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
