"""What a dataset's item holds, as an exact key and as a mark that survives rounding."""

import math
import os
import pickle
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from al_lightning.core.catalog import content_key
from al_lightning.core.extras import MissingExtra
from al_lightning.core.files import content_digest
from al_lightning.inputs.images import image_file_key, pixel_key
from al_lightning.ops.calling import INPUT_KEYS

_DEEPEST, _BINS = 8, 4099
_LOOSE, _TIGHT, _SHARE_OF_SPREAD = 5e-3, 1e-5, 0.02
_MAIN_ENTRIES = {*INPUT_KEYS, "text", "sentence", "input_ids"}
_ROW_NUMBER = re.compile(r"(sample_)?(id|idx|index)")
_IMAGE_NAME = re.compile(r"(.*_)?(path|file|file_?name|file_?path)|(image_|img_)?(id|name)")
_FILE_NAME = re.compile(r"[^\n\0]{1,1000}\.\w{2,6}")
# Ledgers hold the keys of other files by their bytes, so this list must not grow.
_KEYED_BY_PIXELS = re.compile(r"\.(bmp|gif|jpe?g|p[gp]m|png|tiff?|webp)")


class Opaque(Exception):
    """An item whose content cannot be read."""


def key_of(value: Any) -> str:
    if isinstance(value, Image.Image):
        return pixel_key(value)
    chunks: list[bytes] = []
    for part in _parts(value, 0):
        if isinstance(part, np.ndarray):
            if part.ndim == 1 and part.dtype != np.float32 and part.dtype.kind != "c":
                with np.errstate(all="ignore"):  # a row of features has one key in any type
                    single = part.astype(np.float32)
                    part = single if (single.astype(part.dtype) == part).all() else part
            chunks += f"{part.dtype.str}{part.shape}".encode(), part.tobytes()
        else:
            chunks += b"%d:" % len(part), part
    return content_key(*chunks)


def mark_of(value: Any) -> str | None:
    """A digest of all but the floats, and their size and four projections. None if it has none."""
    exact, floats = [], []
    for part in () if isinstance(value, Image.Image) else _parts(value, 0):
        if isinstance(part, np.ndarray) and part.dtype.kind == "f":
            floats.append(part.ravel())
            part = str(part.shape).encode()
        exact.append(part.tobytes() if isinstance(part, np.ndarray) else part)
    if not sum(map(len, floats)):
        return None
    # Compressed, or one huge column would hide any change in the others.
    values = np.arcsinh(np.concatenate(floats, dtype=np.float64))
    values[~np.isfinite(values)] = 0
    folded = values if len(values) <= _BINS else np.bincount(np.arange(len(values)) % _BINS, values)
    numbers = [math.sqrt(values @ values), *(folded @ _directions()[: len(folded)]).tolist()]
    return " ".join([content_key(*exact)[:13], *(f"{number:.7g}" for number in numbers)])


def same_but_for_rounding(
    pairs: Sequence[tuple[str | None, str | None]], others: Sequence[str | None], loosely: bool
) -> list[bool]:
    """For each pair of marks, whether they are far nearer than different samples are.

    Args:
        pairs: a sample's mark as it was, and as it is.
        others: of more samples, to show how much those differ.
        loosely: allow for half precision or another GPU, and not only for the last bits.
    """
    known = [_numbers(each) for each in dict.fromkeys([*others, *(p[0] for p in pairs)]) if each]
    gaps = [np.abs(a - b).max() for a, b in pairwise(known[:200]) if len(a) and len(b)]
    most = _SHARE_OF_SPREAD * np.median(gaps) if gaps else math.inf

    def same(mark: str | None, other: str | None) -> bool:
        if mark is None or other is None or mark.split()[0] != other.split()[0]:
            return False
        first, second = _numbers(mark), _numbers(other)
        limit = min(most, (_LOOSE if loosely else _TIGHT) * first[0]) if len(first) else 0
        return bool((np.abs(first - second) <= limit).all())

    return [same(*pair) for pair in pairs]


def _numbers(mark: str) -> Any:
    return np.array(mark.split()[1:], dtype=float)


@cache
def _directions() -> Any:
    return np.random.RandomState(0).standard_normal((_BINS, 4))  # this stream is frozen


def _parts(value: Any, depth: int) -> Iterator[Any]:
    """The content as arrays of numbers and as bytes."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield value
    elif isinstance(value, torch.Tensor):
        dense = value.to_dense()
        yield (dense.float() if dense.dtype == torch.bfloat16 else dense).numpy(force=True)
    elif isinstance(value, Image.Image):
        yield pixel_key(value).encode()
    elif isinstance(value, str | os.PathLike):
        yield _text_or_file(os.fsdecode(value)).encode(errors="surrogatepass")
    elif isinstance(value, bytes | bytearray):
        yield bytes(value)
    elif isinstance(value, float):
        yield np.asarray(value)
    elif value is None or isinstance(value, int):
        yield repr(value).encode()
    elif depth > _DEEPEST:
        raise Opaque
    else:
        for inner in _inside(value):
            yield from _parts(inner, depth + 1)


def _inside(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        # Beside the input itself, its row number or an image's path is only another name for it.
        inputs = [value[name] for name in _MAIN_ENTRIES & value.keys()]
        has_image = any(isinstance(x, Image.Image) or getattr(x, "ndim", 0) > 1 for x in inputs)
        naming = [_ROW_NUMBER] * bool(inputs) + [_IMAGE_NAME] * has_image
        names = [
            name
            for name, entry in value.items()
            if getattr(entry, "ndim", 0) or not any(each.fullmatch(str(name)) for each in naming)
        ]
        return [each for name in sorted(names, key=str) for each in (str(name), value[name])]
    if isinstance(value, list | tuple):
        flat = {*map(type, value)} in ({int}, {float})
        return [np.asarray(value)] if flat else [len(value), *value]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return [array if array.dtype.kind in "biufc" else array.tolist()]
    if hasattr(value, "to_dict"):
        return [value.to_dict()]
    if attributes := getattr(value, "__dict__", None):
        return [attributes]
    if type(value) is object:
        raise Opaque
    try:
        return [pickle.dumps(value, protocol=4)]
    except Exception as error:  # a pickle can fail in any way
        raise Opaque from error


def _text_or_file(text: str) -> str:
    """A path stands for what its file holds."""
    if not (_FILE_NAME.fullmatch(text) and os.path.isfile(text)):  # noqa: PTH113, as any text is tried
        return text
    if _KEYED_BY_PIXELS.fullmatch((path := Path(text)).suffix.lower()):
        with suppress(OSError, ValueError, SyntaxError, MissingExtra):  # the user may read it
            return image_file_key(path)
    return content_digest(path, most=None)


def fingerprint(value: Any) -> float:
    """A weighted sum of the content. Ledgers of format 1 hold these, so it must not change."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value) if not isinstance(value[key], str)] or [
            value[key] for key in sorted(value)
        ]
    if isinstance(value, str):
        return float(zlib.crc32(value.encode(errors="replace")))
    if isinstance(value, tuple | list):
        value = [fingerprint(part) for part in value]
    array = value.detach().cpu().double() if isinstance(value, torch.Tensor) else value
    array = np.asarray(array).ravel()
    if array.dtype.kind not in "biuf":
        return 0.0
    finite = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
    return float((finite * (1 + np.arange(len(finite)) * 0.618034 % 1)).sum())
