"""Starts programs so that neither they nor their descendants outlive this process, however it ends."""

import os
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from symfuse import guardian

Word = str | os.PathLike[str]


class Child(subprocess.Popen[Any]):
    """A `Popen` behind a guardian. `kill`, and the end of a `with` block, kill the descendants too.

    `leftovers` are scratch files and folders, which the guardian removes if this process dies meanwhile.
    """

    def __init__(self, command: Sequence[Word], *, leftovers: Sequence[Word] = (), **options: Any) -> None:
        prefix = [sys.executable, "-I", "-S", guardian.__file__, str(os.getpid()), str(len(leftovers))]
        super().__init__([*prefix, *map(os.path.abspath, leftovers), *command], **options)

    def kill(self) -> None:
        self.send_signal(guardian.STOP)

    def __exit__(self, *details: Any) -> None:
        self.kill()
        super().__exit__(*details)


def run(
    command: Sequence[Word], *, input: bytes = b"", timeout: float | None = None, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    """As `subprocess.run` with its output captured."""
    streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Child(command, **(streams | options)) as child:
        printed = child.communicate(input, timeout)
    return subprocess.CompletedProcess(command, child.returncode, *printed)
