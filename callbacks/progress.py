"""A progress bar for passes that Lightning does not know of."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def with_progress(items: Iterable[T], total: int, title: str, trainer: Any) -> Iterator[T]:
    """Follow the Trainer's own bar: its style, and whether there is one. None means tqdm."""
    bar = trainer and trainer.progress_bar_callback
    if not total or (trainer is not None and not (bar and bar.is_enabled)):
        yield from items
    elif (display := getattr(bar, "progress", None)) is None:
        yield from tqdm(items, title, total, leave=False)
    else:  # rich owns the terminal, and a second bar would garble it
        task = display.add_task(title, total=total)
        try:
            for item in items:
                yield item
                display.advance(task)
        finally:
            display.update(task, visible=False)  # Lightning 2.6.0 finds its own tasks by position
