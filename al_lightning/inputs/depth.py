"""One rule for a whole pool that brings its deep images to 8 bits."""

import heapq
import json
import math
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from al_lightning.core.text import brief
from al_lightning.inputs.decoding import header_of, opened
from al_lightning.inputs.deep_pixels import deep_values
from al_lightning.inputs.formats import MAYBE_DEEP_SUFFIXES, suffix_of
from al_lightning.inputs.many_files import read_changed

_MOST_HEADERS, _HEADERS_AT_ONCE = 2000, 200
_FEWEST_SAMPLED, _MOST_SAMPLED, _MOST_SAMPLED_PIXELS = 8, 128, 100_000_000
_MOST_VALUES = 250_000
_NO_DATA = 1e30  # maps mark their gaps with the largest float
_NEARLY = 1 / 8

Span = tuple[float, float]


class Levels(TypedDict, total=False):
    """The values that become black and white. Empty if the pool has no deep image."""

    low: float
    high: float


def pool_levels(root: Path, names: Sequence[str], cache: Path | None) -> Levels:
    """From a bounded sample, which depends only on the files. `cache` is a folder."""
    sample, pixels = [], 0
    for name, count in _deep_files(root, names, cache):
        sample.append(name)
        pixels += count
        if len(sample) >= (_FEWEST_SAMPLED if pixels > _MOST_SAMPLED_PIXELS else _MOST_SAMPLED):
            break
    return _levels_of([*_spans(root, sample, cache).values()])


def washed_out(
    root: Path, names: Sequence[str], levels: Levels | None, cache: Path | None
) -> list[str]:
    """The deep images that come out nearly black or white. Each is decoded once, then cached."""
    if not levels:
        return []
    margin = _NEARLY * (levels["high"] - levels["low"])
    return [
        name
        for name, (low, high) in _spans(root, _candidates(names), cache).items()
        if high < levels["low"] + margin or low > levels["high"] - margin
    ]


def washed_out_notice(names: Sequence[str], levels: Levels) -> str | None:
    if not names:
        return None
    return (
        f"Images of more than 8 bits are all scaled alike, from {levels['low']:g} for black to "
        f"{levels['high']:g} for white, which leaves {len(names):,} nearly black or white: "
        f"{brief(names)}. If they are on another scale, convert them to that of the others."
    )


def to_bytes(values: Any, levels: Levels | None) -> Any:
    """Without levels, by the range of these values alone. NaN is black."""
    if not levels:
        span = _span_of(values)
        levels = _levels_of([span or (0, 1)])
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = values.astype(np.result_type(values, np.float32)) - levels["low"]
        scaled *= 256 / (levels["high"] - levels["low"])
    return np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled).astype(np.uint8)


def _candidates(names: Sequence[str]) -> list[str]:
    return [n for n in names if (suffix := suffix_of(n)) in MAYBE_DEEP_SUFFIXES or not suffix]


def _deep_files(root: Path, names: Sequence[str], cache: Path | None) -> Iterator[tuple[str, int]]:
    """With their pixel counts, in the order of a hash, so that a new file displaces few."""
    drawn = heapq.nsmallest(
        _MOST_HEADERS,
        _candidates(names),
        key=lambda name: (zlib.crc32(name.encode(errors="replace")), name),
    )
    for start in range(0, len(drawn), _HEADERS_AT_ONCE):
        some = drawn[start : start + _HEADERS_AT_ONCE]
        counts, _ = read_changed(root, some, _deep_pixel_count, cache and cache / "deep.sqlite")
        yield from ((name, int(count)) for name, count in counts.items() if int(count))


def _deep_pixel_count(path: Path) -> str:
    header = header_of(path)
    return str(header.deep * math.prod(header.size))


def _spans(root: Path, names: Sequence[str], cache: Path | None) -> dict[str, Span]:
    def read(path: Path) -> str:
        if not header_of(path).deep:
            return "null"
        with opened(path) as file:
            return json.dumps(_span_of(deep_values(file)[0]))

    found, _ = read_changed(root, names, read, cache and cache / "spans.sqlite", chunk=4)
    return {name: (span[0], span[1]) for name, text in found.items() if (span := json.loads(text))}


def _span_of(values: Any) -> Span | None:
    """The darkest and brightest values, apart from a few dead or hot pixels."""
    step = math.ceil(math.sqrt(values.size / _MOST_VALUES)) | 1  # odd, to meet all of a mosaic
    some = values[::step, ::step].astype(np.float64)
    some = np.sort(some[np.abs(some) < _NO_DATA])
    few = max(len(some) // 1000, min(len(some) // 100, 30))
    return (float(some[few]), float(some[-1 - few])) if len(some) else None


def _levels_of(spans: Sequence[Span]) -> Levels:
    if not spans:
        return {}
    lows, highs = np.array(spans).T
    usual_low = np.quantile(lows, 0.05, method="lower")
    usual_high = np.quantile(highs, 0.95, method="higher")
    reach = 3 * (usual_high - usual_low)  # an odd file on another scale must not blacken all
    low = float(lows[lows >= usual_low - reach].min())
    high = float(highs[highs <= usual_high + reach].max())
    if low == high:  # nothing to go by but the bits that the value needs
        top = 2.0 ** math.ceil(math.log2(max(abs(high), 1)))
        return {"low": -top if low < 0 else 0.0, "high": top}
    if 0 < low <= high / 2:  # zero stays black, unless that costs most of the contrast
        low = 0
    # Coarse steps, so that new files seldom move them and full ranges come out as powers of two.
    step, slack = 2.0 ** math.floor(math.log2(high - low)) / 2, (high - low) / 100
    return {
        "low": math.floor((low + slack) / step) * step,
        "high": math.ceil((high - slack) / step) * step,
    }
