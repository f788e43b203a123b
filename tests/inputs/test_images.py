import json
import shutil
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from al_lightning.core.extras import MissingExtra
from al_lightning.core.files import content_digest
from al_lightning.inputs import depth
from al_lightning.inputs.content import key_of
from al_lightning.inputs.depth import pool_levels, washed_out, washed_out_notice
from al_lightning.inputs.formats import IMAGE_SUFFIXES
from al_lightning.inputs.images import as_rgb, fitted, image_file_key, image_size, open_image
from al_lightning.inputs.listing import find_images

HERE = Path()
HEIC = Path(__file__).parent / "fixtures/turned.heic"  # red beside blue, and a quarter turn
RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)
NOISE = np.random.default_rng(0).integers(256, size=(90, 160, 3), dtype=np.uint8)


def seen(name, *arguments, **options):
    return np.asarray(open_image(Path(name), *arguments, **options)).astype(int)


def turned(tag):
    (exif := Image.Exif())[0x0112] = tag
    return exif


def save(name, values):
    Image.fromarray(values).save(name)


def levels_here(cache=None):
    return pool_levels(HERE, find_images(HERE), cache)


# The whole frame


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_both_ends_of_a_wide_frame_are_seen(suffix):
    frame = Image.new("RGB", (1600, 800))
    frame.paste("red", (0, 0, 200, 800))
    frame.paste("blue", (1400, 0, 1600, 800))
    frame.save(f"a.{suffix}")
    for pixels in (seen(f"a.{suffix}", (32, 32)), np.asarray(fitted(frame, (32, 32)))):
        assert (pixels[:8] == 128).all() and (pixels[24:] == 128).all()
        assert (pixels[8:24, 0, 0] > 240).all() and (pixels[8:24, -1, 2] > 240).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_turning_after_shrinking_gives_the_upright_image(suffix, tag):
    path = Path(f"a.{suffix}")
    Image.fromarray(NOISE[:3, :5]).resize((403, 241)).save(path, exif=turned(tag))
    with Image.open(path) as file:
        upright = ImageOps.exif_transpose(file)
    assert image_size(path) == upright.size == ImageOps.exif_transpose(open_image(path)).size
    assert np.abs(seen(path, (24, 40)) - np.asarray(fitted(upright, (24, 40)))).mean() < 1.5


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_cropping_is_pillows_central_crop(name):
    Image.fromarray(NOISE).save(name, exif=turned(6))
    with Image.open(name) as file:
        file.draft(None, (24, 24))
        expected = ImageOps.fit(ImageOps.exif_transpose(file), (24, 16))
    assert np.array_equal(seen(name, (16, 24), fit="crop"), expected)


def test_the_size_follows_a_tag_that_comes_after_the_pixels():
    Image.fromarray(NOISE).save("a.png", exif=turned(6))
    data = Path("a.png").read_bytes()
    tag, pixels, end = (data.index(kind) - 4 for kind in (b"eXIf", b"IDAT", b"IEND"))
    Path("a.png").write_bytes(data[:tag] + data[pixels:end] + data[tag:pixels] + data[end:])
    assert image_size(Path("a.png")) == open_image(Path("a.png")).size == (90, 160)


def test_a_sliver_keeps_a_row_and_a_wrong_fit_is_named():
    Image.new("L", (900, 1), 255).save("a.png")
    assert (seen("a.png", (8, 8))[:, 0, 0] == 255).sum() == 1
    with pytest.raises(ValueError, match="not 'stretch'"):
        seen("a.png", (8, 8), fit="stretch")


# Deep images


@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("u2", 0, 255),
        ("u2", 0, 1023),
        ("u2", 0, 4095),
        ("u2", 0, 65535),
        ("u2", 29000, 30500),
        ("i4", -1000, 3000),
        ("i4", 0, 2**31 - 1),
        ("f4", 0, 1),
        ("f4", -2e-6, 3e-6),
    ],
)
def test_a_deep_pool_uses_the_range_and_a_dim_image_stays_dim(kind, low, high):
    for name, share in [("bright.tif", 1), ("dim.tif", 0.4)]:
        save(name, (low + RAMP * share * (high - low)).astype(kind))
    levels = levels_here()
    assert json.loads(json.dumps(levels)) == levels
    bright, dim = (np.ptp(seen(name, levels=levels)) for name in ("bright.tif", "dim.tif"))
    assert bright > 160 and dim / bright == pytest.approx(0.4, abs=0.02)
    assert washed_out(HERE, find_images(HERE), levels, None) == []
    assert np.ptp(seen("dim.tif")) > 128, "with no levels, an image goes by its own range"
    with Image.open("dim.tif") as file:
        assert np.array_equal(as_rgb(file.copy(), levels), seen("dim.tif", levels=levels))


def test_full_16_bits_give_their_high_byte():
    save("a.png", values := (RAMP * 65535).astype("u2"))
    assert np.array_equal(seen("a.png", levels=levels_here())[..., 0], values >> 8)


def test_hot_pixels_and_gaps_do_not_move_the_levels():
    values = (RAMP * 4095).astype("f4")
    values[9, :5], values[10:20], values[20:30], values[30, 0] = 65535, np.nan, -3.4e38, np.inf
    save("a.tif", values)
    save("gaps.tif", np.full((4, 4), np.nan, "f4"))
    assert levels_here() == {"low": 0, "high": 4096}
    pixels = seen("a.tif", levels=levels_here())
    assert pixels[[9, 10, 20, 30], 0, 0].tolist() == [255, 0, 0, 255]
    assert not seen("gaps.tif").any()


def test_files_on_another_scale_are_named_and_leave_the_rest_alone():
    for number in range(30):
        save(f"{number}.png", (RAMP * (3500 + 10 * number)).astype("u2"))
    before = levels_here()
    save("float.tif", RAMP.astype("f4"))
    save("white.png", (30000 + RAMP * 30000).astype("u2"))
    save("black.png", np.zeros((8, 8), "u1"))
    assert levels_here() == before == {"low": 0, "high": 4096}
    named = washed_out(HERE, find_images(HERE), before, None)
    assert named == ["float.tif", "white.png"]
    assert "2 nearly black or white: 'float.tif', 'white.png'" in washed_out_notice(named, before)


def test_levels_come_from_a_bounded_sample_and_are_cached(monkeypatch):
    def counted(file):
        decoded.append(file.filename)
        return real(file)

    for number in range(300):
        save(f"{number}.png", np.arange(4, dtype="u2")[None] * 1300)
    decoded, real = [], depth.deep_values
    monkeypatch.setattr(depth, "deep_values", counted)
    assert levels_here(Path(".cache")) == levels_here(Path(".cache")) == {"low": 0, "high": 4096}
    assert len(decoded) == 128


def test_a_pool_with_no_deep_image_has_no_levels():
    save("a.png", NOISE)
    Path("broken.png").touch()
    assert not levels_here()


def png(values, colour_type):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    rows = values.astype(">u2").reshape(len(values), -1).view("u1")
    filtered = b"".join(b"\2" + row.tobytes() for row in np.diff(rows, axis=0, prepend=np.uint8(0)))
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, colour_type, 0, 0, 0)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(filtered)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body


def tiff(values, order, deflate=False, photometric=2):
    data = values.astype(values.dtype.newbyteorder(order)).tobytes()
    data = zlib.compress(data) if deflate else data
    tags = {256: values.shape[1], 257: len(values), 258: 8 * values.itemsize}
    tags |= {259: 8 if deflate else 1, 262: photometric, 273: 8, 277: values.shape[2]}
    tags |= {278: len(values), 279: len(data)}
    entries = b"".join(struct.pack(f"{order}HHII", tag, 4, 1, n) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(data))
    return start + data + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


COLOUR = (np.stack([RAMP, RAMP.T, 1 - RAMP], 2) * 4095).astype("u2")
OPAQUE = np.full((64, 64, 1), 65535)
FITS = ["SIMPLE  = T", "BITPIX  = 16", "NAXIS   = 2", "NAXIS1  = 64", "NAXIS2  = 64", "END"]
TWELVE_BITS = {
    "rgb.png": png(COLOUR, 2),
    "rgba.png": png(np.dstack([COLOUR, OPAQUE]), 6),
    "grey and alpha.png": png(np.dstack([COLOUR[..., :1], OPAQUE]), 4),
    "little.tif": tiff(COLOUR, "<"),
    "big.tif": tiff(COLOUR, ">"),
    "little deflated.tif": tiff(COLOUR, "<", deflate=True),
    "big deflated.tif": tiff(COLOUR, ">", deflate=True),
    "rgb.ppm": b"P6 64 64 65535\n" + COLOUR.astype(">u2").tobytes(),
    "grey unsigned.tif": tiff(COLOUR[..., :1].astype("u4") << 20, "<", photometric=1),
    "grey inverted.tif": tiff(~COLOUR[..., :1], "<", photometric=0),
    "grey signed.fits": "".join(card.ljust(80) for card in FITS).ljust(2880).encode()
    + (COLOUR[::-1, :, 0].astype(int) - 2048).astype(">i2").tobytes(),
}


@pytest.mark.parametrize("name", TWELVE_BITS)
def test_values_that_pillow_would_cut_or_wrap_are_kept(name):
    Path(name).write_bytes(TWELVE_BITS[name])
    expected = (COLOUR[..., :1] if name.startswith("grey") else COLOUR) >> 4
    assert np.abs(seen(name, levels=levels_here()) - expected).max() <= 1


# Formats


def test_every_suffix_that_pillow_decodes_is_listed():
    no_decoder = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "PALM", "PDF", "WMF"}
    known = Image.registered_extensions()
    assert {suffix for suffix, kind in known.items() if kind not in no_decoder} <= IMAGE_SUFFIXES


@pytest.mark.parametrize(
    "suffix", ["avif", "jfif", "jp2", "ico", "tga", "mpo", "qoi", "pcx", "sgi", "dds", "webp"]
)
def test_other_formats_are_read(suffix):
    Image.new("RGB", (32, 32), (200, 40, 90)).save(f"a.{suffix}")
    (name,) = find_images(HERE)
    assert np.abs(seen(name, (8, 8)) - (200, 40, 90)).max() < 5


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "misnamed.jpg", "bare"])
def test_heic_is_read_upright_under_any_name(name):
    shutil.copy(HEIC, name)
    assert find_images(HERE) == [name] and image_size(Path(name)) == (32, 64)
    assert seen(name, (16, 16))[[2, 13], 8].argmax(1).tolist() == [0, 2]


def test_postscript_is_refused_under_any_name():
    Image.new("L", (8, 8)).save("a.png", "EPS")
    with pytest.raises(ValueError, match="EPS files are not read"):
        open_image(Path("a.png"))


@pytest.mark.parametrize("name", ["a.tif", "a.gif"])
def test_a_file_of_several_frames_stands_for_its_first(name):
    first, second = Image.new("L", (8, 8), 10), Image.new("L", (8, 8), 200)
    first.save(name, save_all=True, append_images=[second])
    assert (seen(name) == 10).all()


def test_keys_stay_as_ledgers_hold_them():
    Path("colour.png").write_bytes(TWELVE_BITS["rgb.png"])
    Image.fromarray(COLOUR[..., 0]).save("grey.png", exif=turned(6))
    assert [image_file_key(Path(name)) for name in ("colour.png", "grey.png")] == [
        "kb5d62c07de90a276a325232f",
        "k4808d12e2775a9fd15a5507e",
    ]
    Image.new("L", (8, 8)).save("a.jfif")
    assert key_of("a.jfif") == key_of(content_digest(Path("a.jfif")))


# DICOM


def dicom(name, values, kind="MONOCHROME2", bits=12, **tags):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, kind, bits)
    data.update(tags)
    data.preamble = b"II*\0".ljust(128, b"\0")  # as some scanners write it
    data.save_as(name, enforce_file_format=True)
    return Path(name)


def test_one_scan_looks_the_same_however_dicom_stores_it():
    values = (RAMP[:, :48] * 4000).astype("u2")
    dicom("rescaled.dcm", values, RescaleSlope=1, RescaleIntercept=-1024)
    dicom("IM0001", values.astype("i2") - 1024, bits=16)
    dicom("1.2.840.7", 4095 - values, "MONOCHROME1", RescaleSlope=1, RescaleIntercept=-1024)
    dicom("volume.dcm", np.stack([0 * values, values, 0 * values]).astype("i2") - 1024, bits=16)
    names = find_images(HERE)
    assert len(names) == 4 and levels_here() == {"low": -1024, "high": 3072}
    assert len({image_file_key(Path(name)) for name in names}) == 1
    for name in names:
        assert image_size(Path(name)) == (48, 64)
        assert np.array_equal(seen(name, levels=levels_here())[..., 0], values >> 4)


def test_dicom_of_8_bits_is_shown_as_it_is():
    assert np.array_equal(seen(dicom("a.dcm", NOISE, "RGB", 8)), NOISE)
    grey = NOISE[..., 0] // 4
    assert np.array_equal(seen(dicom("b.dcm", grey, "MONOCHROME1", 8))[..., 0], 255 - grey)
    assert not levels_here()


def test_dicom_names_its_extra_and_a_file_with_no_image(monkeypatch):
    pytest.importorskip("pydicom")
    Path("a.dcm").write_bytes(bytes(128) + b"DICM")
    with pytest.raises(ValueError, match="holds no image"):
        open_image(Path("a.dcm"))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(MissingExtra, match=r"pip install '.\[dicom\]'"):
        open_image(Path("a.dcm"))
