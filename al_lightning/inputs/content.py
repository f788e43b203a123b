"""What a dataset's item holds, as an exact key and as a mark that survives rounding."""

import math
import os
import pickle
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from al_lightning.core.catalog import content_key
from al_lightning.core.files import SUFFIXES, content_digest
from al_lightning.inputs.images import image_file_key, pixel_key
from al_lightning.ops.calling import INPUT_KEYS

_DEEPEST, _BINS, _ROUNDING = 8, 4099, 5e-3
_MAIN_ENTRIES = {*INPUT_KEYS, "text", "sentence", "input_ids"}
_NAMING_ENTRY = re.compile(r"(sample_|image_|img_)?(id|idx|index|name)|.*(path|file|file_?name)")
_FILE_NAME = re.compile(r"[^\n\0]{1,1000}\.\w{2,6}")


class Opaque(Exception):
    """An item whose content cannot be read."""


def key_of(value: Any) -> str:
    if isinstance(value, Image.Image):
        return pixel_key(value)
    chunks: list[bytes] = []
    for part in _parts(value, 0):
        if isinstance(part, np.ndarray):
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


def same_but_for_rounding(mark: str | None, other: str | None) -> bool:
    if mark is None or other is None or mark.split()[0] != other.split()[0]:
        return False
    if mark == other:
        return True
    first, second = (np.array(each.split()[1:], dtype=float) for each in (mark, other))
    return bool(np.abs(first - second).max() <= _ROUNDING * first[0])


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
        # Beside the input itself, its path or row number is only another name for it.
        has_input = not _MAIN_ENTRIES.isdisjoint(value)
        names = [n for n in value if not (has_input and _NAMING_ENTRY.fullmatch(str(n)))]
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
    if (path := Path(text)).suffix.lower() in SUFFIXES:
        with suppress(OSError, ValueError):  # the user's own reader may manage it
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
