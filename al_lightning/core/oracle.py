"""Who gives labels."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

Oracle: TypeAlias = Callable[[list[Any]], Iterable[Any] | Mapping[Any, Any]]
"""Takes sample ids. Returns their labels in the same order, or as a mapping from id to label."""


class OracleError(RuntimeError):
    """The oracle failed, or gave a reply that cannot be used in full."""
