"""What every encoder shares: vectors that are kept on disk, and half precision where it is safe."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from al_lightning.core.cache import Cache

_FEWEST_TO_COMPARE, _MOST_ROUNDING = 4, 0.15
_MOST_DRIFT = 0.02


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Vectors:
    """One encoder's vectors, each under a digest of what the encoder was given.

    Args:
        folder: where to keep them; None keeps nothing.
        encoder: a digest of all that shapes them, apart from the sample.
    """

    def __init__(self, folder: Path | None, encoder: str) -> None:
        self._cache = Cache(folder and folder / f"{encoder}.sqlite")
        self.encoded = set[bytes]()

    def get(
        self,
        keys: Sequence[bytes],
        encode: Callable[[list[int]], Iterable[tuple[list[int], Tensor]]],
    ) -> tuple[list[int], Tensor]:
        """The places among the keys that have a vector, and those vectors.

        Args:
            keys: one for each sample.
            encode: gets the places of the new ones, and yields batches of places and their
                vectors. It leaves out the samples that it cannot read.
        """
        found = self._cache.get(keys)
        new = {key: place for place, key in enumerate(keys) if key not in found}
        for places, vectors in encode([*new.values()]) if new else ():
            rows = vectors.float().cpu().contiguous().numpy()
            computed = {keys[place]: bytes(row) for place, row in zip(places, rows, strict=True)}
            self._cache.add(computed.items())
            found |= computed
            self.encoded.update(computed)
        places = [place for place, key in enumerate(keys) if key in found]
        flat = np.frombuffer(bytearray().join(found[keys[place]] for place in places), np.float32)
        return places, torch.from_numpy(flat).view(len(places), -1 if places else 0)

    def known(self, keys: Sequence[bytes]) -> list[int]:
        """The places among the keys that have a vector from an earlier run."""
        found = self._cache.get(keys)
        return [n for n, key in enumerate(keys) if key in found and key not in self.encoded]

    def confirm(self, key: bytes, fresh: Tensor) -> bool:
        """Whether the encoder still answers as it did. If not, its old vectors are dropped."""
        fresh = fresh.float().cpu().reshape(1, -1)
        _, kept = self.get([key], lambda places: [(places, fresh)])
        if kept.shape == fresh.shape and not (kept - fresh).norm() > _MOST_DRIFT * fresh.norm():
            return True
        self._cache.clear()
        self.encoded.clear()
        return False

    def write(self) -> None:
        self._cache.write()


class Precision:
    """Runs a network in bfloat16 if the device has it, and it proves harmless on a first batch."""

    def __init__(self, device: torch.device, exact: bool) -> None:
        self.device, self.allowed = device, not exact and has_bfloat16(device)
        self._harmless: bool | None = None if self.allowed else False

    def __call__(self, network: Callable[[Any], Tensor], batch: Any) -> Tensor:
        if self._harmless:
            halved = self._run(network, batch, half=True)
            if halved.isfinite().all():
                return halved
        exact = self._run(network, batch, half=False)
        if self._harmless is None and len(exact) >= _FEWEST_TO_COMPARE:
            # Set against how much the samples differ, which may be little.
            rounding = (self._run(network, batch, half=True) - exact).norm()
            self._harmless = bool(rounding < _MOST_ROUNDING * (exact - exact.mean(0)).norm())
        return exact

    def _run(self, network: Callable[[Any], Tensor], batch: Any, half: bool) -> Tensor:
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=half):
            return network(batch).float()


def images_at_once(side: int, device: torch.device) -> int:
    """On a CPU, larger batches fall out of the processor's cache."""
    return max(_FEWEST_TO_COMPARE, 4 * 224**2 // side**2) if device.type == "cpu" else 256


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    able = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(able.get("avx512_bf16") or able.get("amx_bf16"))
