"""Independent random streams from one seed."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


def derive_seed(*parts: int) -> int:
    """A seed that is unrelated to the seed of any other sequence of parts."""
    words = [len(parts), *(part % 2**64 for part in parts)]
    return int(np.random.SeedSequence(words).generate_state(1)[0])


def seed_globally(seed: int) -> None:
    """Seed every generator that dropout or a user's transform may draw from."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def bookmark_randomness() -> Callable[[], None]:
    """A function that sets the CPU's global generators back to where they are now."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    torch_state = torch.get_rng_state()

    def rewind() -> None:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)

    return rewind


@contextmanager
def preserved_randomness() -> Iterator[None]:
    """Leave the global generators as they were found."""
    rewind = bookmark_randomness()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        rewind()
