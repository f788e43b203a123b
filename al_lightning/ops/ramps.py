"""Factors between 0 and 1 over the progress of a cycle, which also runs from 0 to 1."""

import math
from dataclasses import dataclass


def ramp_up(progress: float, length: float) -> float:
    """Laine and Aila's Gaussian rise over the first `length` of the cycle."""
    return math.exp(-5 * (1 - progress / length) ** 2) if progress < length else 1.0


def ramp_down(progress: float, length: float) -> float:
    """Their Gaussian fall over the last `length` of the cycle."""
    into = progress - (1 - length)
    return math.exp(-12.5 * (into / length) ** 2) if length and into > 0 else 1.0


@dataclass
class Cosine:
    """A linear warm-up, then the fall of a cosine over `sweep` quarter turns.

    Args:
        warm_up: the share of the cycle that the warm-up takes.
        sweep: 1 ends at zero; FixMatch uses 7/8.
    """

    warm_up: float = 0.05
    sweep: float = 1.0

    def __call__(self, progress: float) -> float:
        rise = 0.1 + 0.9 * progress / self.warm_up if progress < self.warm_up else 1.0
        return rise * math.cos(math.pi / 2 * self.sweep * progress)


@dataclass
class Steps:
    """Constant, and multiplied by `factor` at each of the `drops`."""

    drops: tuple[float, ...] = (0.8,)
    factor: float = 0.1

    def __call__(self, progress: float) -> float:
        return self.factor ** sum(progress >= drop for drop in self.drops)


@dataclass
class Ramps:
    """The Gaussian rise and fall together; the defaults are 80 and 50 epochs of 300."""

    up: float = 80 / 300
    down: float = 50 / 300

    def __call__(self, progress: float) -> float:
        return ramp_up(progress, self.up) * ramp_down(progress, self.down)
