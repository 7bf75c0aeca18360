"""Progress, drawn only on a terminal.

The driver keeps one line there for a whole compile, with a clock, and the passes send it their counts through
a pipe. Where there is no such line, as under stock iree-compile, each pass draws a bar of its own.
"""

import contextlib
import os
import select
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

# The driver captures the compiler's standard error, and names the terminal's descriptor here, or its pipe's.
VARIABLE = "SYMFUSE_TERMINAL"
_STANDARD_ERROR = 2
_QUIET_SECONDS, _TICK_SECONDS = 1.0, 0.25
_ERASE = b"\r\x1b[K"


class _Line:
    """Its thread holds no lock, so the process may fork meanwhile."""

    def __init__(self, subject: str) -> None:
        self.subject, self._has_ended = subject, False
        self._reader, self.writer = os.pipe()
        self._thread = threading.Thread(target=self._draw, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._has_ended = True
        os.write(self.writer, b"\n")
        self._thread.join()
        os.close(self._reader)
        os.close(self.writer)

    def _draw(self) -> None:
        began, step, shown = time.monotonic(), "", ""
        while not self._has_ended:
            if select.select([self._reader], [], [], _TICK_SECONDS)[0]:
                step = os.read(self._reader, 1 << 16).decode(errors="replace").splitlines()[-1]
            if (seconds := time.monotonic() - began) < _QUIET_SECONDS and not step:
                continue
            minutes, rest = divmod(int(seconds), 60)
            text = f"symfuse {minutes}:{rest:02}  {', '.join(filter(None, [self.subject, step]))}"
            with contextlib.suppress(OSError):
                if text != shown:
                    width = os.get_terminal_size(_STANDARD_ERROR).columns or len(text) + 1
                    # The cursor goes back, so that whatever else is printed takes the line's place.
                    os.write(_STANDARD_ERROR, _ERASE + text[: width - 1].encode(errors="replace") + b"\r")
            shown = text
        if shown:
            with contextlib.suppress(OSError):
                os.write(_STANDARD_ERROR, _ERASE)


_lines: list[_Line] = []
os.register_at_fork(after_in_child=_lines.clear)


@contextlib.contextmanager
def activity(subject: str) -> Iterator[Callable[[str], None]]:
    """Show `subject` if the block takes long, and yield a function that changes it. An outer one stays."""
    if _lines or not os.isatty(_STANDARD_ERROR) or os.environ.get("TERM") == "dumb":
        yield lambda subject: None
        return
    _lines.append(line := _Line(subject))
    try:
        yield lambda subject: setattr(line, "subject", subject)
    finally:
        _lines.remove(line)
        line.close()


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, counting each as done when the next is asked for."""
    named = str(_lines[0].writer) if _lines else os.environ.get(VARIABLE)
    descriptor = int(named or _STANDARD_ERROR)
    if named != "" and os.isatty(descriptor):
        yield from _with_bar(items, description, total, descriptor)
    elif named:
        total = len(items) if isinstance(items, Sized) else total
        for done, item in enumerate(items):
            _send(descriptor, f"{description} {done}/{total}" if total else description)
            yield item
        _send(descriptor, "")
    else:
        yield from items


def _send(descriptor: int, step: str) -> None:
    with contextlib.suppress(OSError):
        os.write(descriptor, f"{step}\n".encode())


def _with_bar(items: Iterable[T], description: str, total: int | None, terminal: int) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with (
        open(terminal, "w", closefd=False) as stream,
        # A refresh thread would be unsafe in a process that forks.
        Progress(*columns, console=Console(file=stream), transient=True, auto_refresh=False) as bar,
    ):
        # A killed process could not show the cursor again.
        bar.console.show_cursor()
        yield from bar.track(items, total=total, description=description)


@contextlib.contextmanager
def shared_terminal() -> Iterator[tuple[int, ...]]:
    """A descriptor on which a child process shows its progress, if standard error is a terminal."""
    is_shown = os.isatty(_STANDARD_ERROR)
    descriptors = (os.dup(_lines[0].writer if _lines else _STANDARD_ERROR),) if is_shown else ()
    try:
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
