"""A progress bar for the passes, drawn only on a terminal."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# The driver captures the compiler's standard error, and names the terminal's descriptor here.
VARIABLE = "SYMFUSE_TERMINAL"
_STANDARD_ERROR = 2


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, counting each as done when the next is asked for."""
    terminal = os.environ.get(VARIABLE, str(_STANDARD_ERROR))
    if not terminal or not os.isatty(int(terminal)):
        yield from items
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with (
        open(int(terminal), "w", closefd=False) as stream,
        # A refresh thread would be unsafe in a process that forks.
        Progress(*columns, console=Console(file=stream), transient=True, auto_refresh=False) as bar,
    ):
        # A killed process could not show the cursor again.
        bar.console.show_cursor()
        yield from bar.track(items, total=total, description=description)


@contextlib.contextmanager
def shared_terminal() -> Iterator[tuple[int, ...]]:
    """A descriptor of the terminal to pass to a child process, if standard error is one."""
    descriptors = (os.dup(_STANDARD_ERROR),) if os.isatty(_STANDARD_ERROR) else ()
    try:
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
