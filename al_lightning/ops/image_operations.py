"""Image augmentation on uint8 batches, with separate parameters for each image.

torchvision draws one set of parameters for a whole batch, so only its operations that have none
are used as they are. Parameters are drawn on the CPU, so nothing waits for a GPU.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

_GREY = 127

Operation = Callable[[Tensor, Tensor], Tensor]
"""Maps images, and a strength from 0 to 1 for each, to new images."""


def random_windows(
    images: Tensor,
    shift: int,
    flip: bool,
    reflect: bool = True,
    size: tuple[int, int] | None = None,
) -> Tensor:
    """Pad by `shift`, crop to `size` at a random place, and mirror half of the images."""
    count, channels, height, width = images.shape
    size = size or (height, width)
    if size[0] > height + 2 * shift or size[1] > width + 2 * shift or shift >= min(height, width):
        raise ValueError(f"Cannot shift {height} x {width} images by {shift} and crop to {size}.")
    if shift:
        images = F.pad(images, [shift] * 4, mode="reflect" if reflect else "constant")
    height, width = images.shape[2:]
    top, left = (torch.randint(room + 1, (count,)) for room in (height - size[0], width - size[1]))
    # Each row of a window is a run of adjacent bytes, so whole rows are copied at a time.
    corners = torch.arange(count * channels).view(count, channels) * height * width
    corners = _to(corners + (top * width + left)[:, None], images)
    starts = corners[..., None] + torch.arange(0, size[0] * width, width, device=images.device)
    runs = images.contiguous().view(-1).unfold(0, size[1], 1)
    windows = runs.index_select(0, starts.flatten()).view(count, channels, *size)
    if flip:
        mirrored = _to((torch.rand(count) < 0.5).nonzero().flatten(), images)
        windows.index_copy_(0, mirrored, windows.index_select(0, mirrored).flip(3))
    return windows


def cut_out(images: Tensor, largest: float) -> Tensor:
    """Grey out one square in each image, whose side is up to `largest` of the width."""
    count, _, height, width = images.shape
    half = torch.rand(count, 1) * (largest * width / 2)
    rows, columns = (
        _to((torch.arange(length) + 0.5 - torch.rand(count, 1) * length).abs() < half, images)
        for length in (height, width)
    )
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], _GREY)


def rand_augment(images: Tensor, count: int, geometry: bool = True) -> Tensor:
    """Apply `count` of FixMatch's 14 operations to each image, at uniform strengths."""
    colour = list(COLOUR_OPERATIONS.values())
    choices = len(colour) + (len(GEOMETRY) if geometry else 0)
    for _ in range(count):
        chosen, order = torch.randint(choices, (len(images),)).sort()
        # All geometric operations are one affine warp, so they form one group.
        sizes = chosen.clamp_max(len(colour)).bincount(minlength=len(colour) + 1).tolist()
        kinds = chosen[chosen >= len(colour)] - len(colour)
        operations: list[Operation] = [*colour, partial(warp, kinds=kinds)]
        groups = images.index_select(0, _to(order, images)).split(sizes)
        strengths = torch.rand(len(images)).split(sizes)
        done = [
            operation(group, strength)
            for operation, group, strength in zip(operations, groups, strengths, strict=True)
            if len(group)
        ]
        images = torch.cat(done).index_select(0, _to(order.argsort(), images))
    return images


GEOMETRY = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")


def warp(images: Tensor, strengths: Tensor, kinds: Tensor) -> Tensor:
    """Rotate by up to 30°, or shear or move by up to 0.3; a strength of 0.5 does nothing."""
    amounts = F.one_hot(kinds, len(GEOMETRY)) * (2 * strengths[:, None] - 1)
    angle, (shear_x, shear_y, move_x, move_y) = amounts[:, 0] * math.pi / 6, 0.3 * amounts.T[1:]
    aspect = images.shape[2] / images.shape[3]
    top = [angle.cos(), (shear_x - angle.sin()) * aspect, 2 * move_x]
    bottom = [(shear_y + angle.sin()) / aspect, angle.cos(), 2 * move_y]
    matrices = _to(torch.stack(top + bottom, 1).view(-1, 2, 3), images)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    moved = F.grid_sample(images.float().sub_(_GREY), grid, mode="nearest", align_corners=False)
    return moved.add_(_GREY).byte()


def _to(parameters: Tensor, images: Tensor) -> Tensor:
    return parameters.to(images.device, non_blocking=True)


def _each(parameters: Tensor, images: Tensor) -> Tensor:
    return _to(parameters, images).view(-1, 1, 1, 1)


def _luminance(images: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images.mean(1, keepdim=True)
    red, green, blue = images.split(1, dim=1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _blurred(images: Tensor) -> Tensor:
    rows = images[..., :-2, :] + images[..., 1:-1, :] + images[..., 2:, :]
    box = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    blurred = images.clone()
    blurred[..., 1:-1, 1:-1] = box.add_(images[..., 1:-1, 1:-1], alpha=4).div_(13)
    return blurred


def _fade_towards(degenerate: Callable[[Tensor], Tensor]) -> Operation:
    def operation(images: Tensor, strengths: Tensor) -> Tensor:
        floats = images.float()
        base = degenerate(floats)
        return floats.sub_(base).mul_(_each(0.05 + 0.9 * strengths, images)).add_(base).byte()

    return operation


def _posterize(images: Tensor, strengths: Tensor) -> Tensor:
    dropped_bits = 4 - (strengths * 5).long().clamp_max(4)
    return images & _each((256 - 2**dropped_bits).byte(), images)


def _solarize(images: Tensor, strengths: Tensor) -> Tensor:
    return images ^ ((images >= _each((strengths * 255).byte(), images)).byte() * 255)


def _by_torchvision(name: str) -> Operation:
    def operation(images: Tensor, strengths: Tensor) -> Tensor:
        from torchvision.transforms.v2 import functional  # slow to import, and often unused

        return getattr(functional, name)(images)

    return operation


COLOUR_OPERATIONS: dict[str, Operation] = {
    "identity": lambda images, strengths: images,
    "autocontrast": _by_torchvision("autocontrast"),
    "equalize": _by_torchvision("equalize"),
    "brightness": _fade_towards(lambda images: images.new_zeros(())),
    "colour": _fade_towards(_luminance),
    "contrast": _fade_towards(lambda images: _luminance(images).mean((2, 3), keepdim=True)),
    "sharpness": _fade_towards(_blurred),
    "posterize": _posterize,
    "solarize": _solarize,
}


def random_resized_crops(images: Tensor, smallest: float) -> Tensor:
    """Float images, each a mirrored or plain crop of at least `smallest` of the area."""
    area, ratio, across, down, mirror = torch.rand(5, len(images))
    area, ratio = smallest + (1 - smallest) * area, (4 / 3) ** (2 * ratio - 1)
    width, height = (area * ratio).sqrt().clamp_max(1), (area / ratio).sqrt().clamp_max(1)
    zero = torch.zeros(len(images))
    top = [width * (mirror - 0.5).sign(), zero, (1 - width) * (2 * across - 1)]
    matrices = torch.stack([*top, zero, height, (1 - height) * (2 * down - 1)], 1).view(-1, 2, 3)
    grid = F.affine_grid(_to(matrices, images), list(images.shape), align_corners=False)
    return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def jitter_colours(images: Tensor) -> Tensor:
    """SimCLR's colour distortion of float images from 0 to 255, as uint8."""
    count = len(images)
    amounts = (2 * torch.rand(4, count) - 1) * (torch.rand(count) < 0.8)
    brightness, contrast, saturation = (_each(1 + 0.4 * each, images) for each in amounts[:3])
    images = (images * brightness).clamp_(0, 255)
    images = _luminance(images).mean((2, 3), keepdim=True).lerp(images, contrast).clamp_(0, 255)
    if images.shape[1] == 3:
        # Hue turns about the grey axis, by up to a tenth of the circle.
        angle, grey = _each(0.2 * math.pi * amounts[3], images), images.mean(1, keepdim=True)
        across = (images.roll(1, 1) - images.roll(-1, 1)) / 3**0.5
        images = grey + (images - grey) * angle.cos() + across * angle.sin()
        images = _luminance(images).lerp(
            images, saturation * _each(torch.rand(count) >= 0.2, images)
        )
    return images.clamp_(0, 255).byte()
