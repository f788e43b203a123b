"""Batched augmentation against torchvision's, one image at a time."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torchvision.transforms.v2 import functional as tv

from al_lightning.ops.image_operations import (
    COLOUR_OPERATIONS,
    GEOMETRY,
    cut_out,
    rand_augment,
    random_windows,
    warp,
)
from al_lightning.ops.views import GenericViews, ImageViews, SegmentationViews
from al_lightning.ops.whitening import WhitenedViews


def noise(count=4, channels=3, height=10, width=14):
    return torch.randint(20, 230, (count, channels, height, width), dtype=torch.uint8)


@given(st.integers(0, 3), st.booleans(), st.integers(4, 9))
def test_each_window_is_a_crop_of_its_padded_image(shift, reflect, width):
    images = noise(width=width)
    padded = F.pad(images, [shift] * 4, mode="reflect" if reflect else "constant")
    for window, source in zip(random_windows(images, shift, True, reflect), padded, strict=True):
        crops = source.unfold(1, 10, 1).unfold(2, width, 1).permute(1, 2, 0, 3, 4).flatten(0, 1)
        assert any(torch.equal(crop, window) or torch.equal(crop.flip(2), window) for crop in crops)


def test_each_image_has_its_own_draw_and_the_input_is_untouched():
    images = noise(1).repeat(600, 1, 1, 1)
    before = images.clone()
    assert len(random_windows(images, 2, True).unique(dim=0)) == 5 * 5 * 2
    assert len(rand_augment(images, 2).unique(dim=0)) > 400
    assert torch.equal(images, before)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("brightness", lambda image, s: tv.adjust_brightness(image, 0.05 + 0.9 * s)),
        ("colour", lambda image, s: tv.adjust_saturation(image, 0.05 + 0.9 * s)),
        ("contrast", lambda image, s: tv.adjust_contrast(image, 0.05 + 0.9 * s)),
        ("sharpness", lambda image, s: tv.adjust_sharpness(image, 0.05 + 0.9 * s)),
        ("posterize", lambda image, s: tv.posterize(image, 4 + int(5 * s))),
        ("solarize", lambda image, s: tv.solarize(image, int(255 * s))),
        ("equalize", lambda image, s: tv.equalize(image)),
        ("autocontrast", lambda image, s: tv.autocontrast(image)),
    ],
)
def test_colour_operations_match_torchvision(name, reference, channels):
    images, strengths = noise(channels=channels, height=40), torch.tensor([0.01, 0.3, 0.7, 0.99])
    expected = torch.stack(list(map(reference, images, strengths.tolist())))
    assert (COLOUR_OPERATIONS[name](images, strengths).int() - expected).abs().max() <= 1


def test_geometry_matches_torchvision():
    image = noise(1, height=20, width=30)

    def ours(kind, strength):
        return warp(image, torch.tensor([strength]), torch.tensor([GEOMETRY.index(kind)]))

    for kind in GEOMETRY:
        assert torch.equal(ours(kind, 0.5), image)
    assert (ours("rotate", 1.0) == tv.rotate(image, 30, fill=127)).float().mean() > 0.98
    assert torch.equal(ours("translate_x", 1.0)[..., :21], image[..., 9:])
    assert torch.equal(ours("translate_y", 0.0)[..., 6:, :], image[..., :14, :])
    sheared = tv.affine(image, 0, [0, 0], 1, [16.699, 0], fill=127)
    assert (ours("shear_x", 1.0) == sheared).float().mean() > 0.98


def test_cutout_is_one_square_of_at_most_half_the_width():
    grey = cut_out(torch.zeros(200, 1, 16, 16, dtype=torch.uint8), 0.5)[:, 0] > 0
    heights, widths = grey.any(2).sum(1), grey.any(1).sum(1)
    assert torch.equal(grey.sum((1, 2)), heights * widths)
    assert widths.max() == 8


def test_plain_views_are_normalised():
    images, views = noise(), ImageViews((0.1, 0.2, 0.3), (0.5, 0.25, 0.2))
    expected = tv.normalize(images / 255, views.mean, views.std)
    torch.testing.assert_close(views.plain(images), expected)
    with pytest.raises(TypeError, match="uint8"):
        views.weak(images / 255)


def test_a_shared_flip_mirrors_both_views_or_neither():
    images = noise(50)
    (first, second), _ = ImageViews(shift=0, shared_flip=True)([images] * 2, ["weak"] * 2, None)
    assert torch.equal(first, second)
    assert 10 < (first != ImageViews().plain(images)).flatten(1).any(1).sum() < 40


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64])
def test_masks_move_with_their_images(dtype):
    images, views = noise(20), SegmentationViews(0, 1 / 255, shift=2, crop=(6, 8))
    (weak, other), masks = views([images] * 2, ["weak", "weak"], images[:, 0].to(dtype))
    assert masks.shape == (20, 6, 8)
    assert torch.equal(weak[:, 0].round().long(), masks)
    assert torch.equal(weak, other)


def test_generic_views_keep_each_columns_values_and_each_images_range():
    table = torch.randn(500, 4) * torch.tensor([1e-3, 1, 1e3, 1e6])
    strong = GenericViews().strong(table)
    assert all(torch.isin(strong[:, column], table[:, column]).all() for column in range(4))
    assert (strong != table).float().mean() == pytest.approx(0.3, abs=0.04)
    images = ImageViews().plain(noise(50))
    strong = GenericViews().strong(images)
    assert images.min() - 1e-4 <= strong.min() < strong.max() <= images.max() + 1e-4
    assert not torch.allclose(strong, images, atol=0.1)


def test_whitened_images_have_unit_covariance():
    images = noise(3000, 1, 3, 3).cumsum(3).div(3).byte()
    flat = WhitenedViews.fitted(ImageViews(), images).plain(images).flatten(1)
    torch.testing.assert_close(flat.T.cov(), torch.eye(9), atol=0.02, rtol=0)
