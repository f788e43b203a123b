"""Changing one attribute of one object for a while."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

_MISSING = object()

Patch = AbstractContextManager[None]


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = vars(owner).get(name, _MISSING)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is _MISSING:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


def wrapped(owner: Any, method: str, wrapper: Callable[..., Any]) -> Patch:
    """Calls of the method go to `wrapper`, with the original as the first argument."""
    return replaced(owner, method, partial(wrapper, getattr(owner, method)))
