"""Progress bars that appear only on work that takes a while, and only in a terminal."""

import time
from collections.abc import Generator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")
PATIENCE_SECONDS = 0.5


def track(description: str, items: Sequence[Item]) -> Generator[Item, None, None]:
    """The items. Close it after leaving a loop early, to take the bar down."""
    console, started = Console(stderr=True), time.monotonic()
    if not console.is_terminal:
        yield from items
        return
    bar = Progress(console=console, transient=True)
    task = bar.add_task(description, total=len(items))
    try:
        for item in items:
            yield item
            bar.advance(task)
            if time.monotonic() - started > PATIENCE_SECONDS:
                bar.start()
    finally:
        bar.stop()
