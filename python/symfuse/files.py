"""Writes an output file whole or not at all, and never over an input."""

import contextlib
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from symfuse.errors import UsageError

Name = str | os.PathLike[str]


def keep_inputs(outputs: Iterable[Name | None], inputs: Iterable[Name]) -> None:
    """Refuse an output that is one of the inputs, under any of its names."""
    files = [name for name in inputs if os.path.isfile(name)]
    for output in outputs:
        exists = output and output != "-" and os.path.isfile(output)
        if output and exists and any(os.path.samefile(output, name) for name in files):
            raise UsageError(f"{output} is the input; choose another name for the output")


@contextlib.contextmanager
def replacing(output: Name) -> Iterator[Path]:
    """Yield a scratch file, which becomes `output` if the block ends without an exception.

    `-` is standard output.
    """
    path = Path(output)
    if path.is_dir():
        raise UsageError(f"cannot write {output}: it is a folder")
    if output == "-" or (path.exists() and not path.is_file()):
        # A device or a pipe is written to, never replaced.
        with tempfile.TemporaryDirectory(prefix="symfuse-") as folder:
            yield Path(folder, "output")
            with (
                Path(folder, "output").open("rb") as written,
                open(os.dup(sys.stdout.fileno()) if output == "-" else path, "wb") as device,
            ):
                shutil.copyfileobj(written, device)
        return

    path = path.resolve()
    scratch = path.with_name(f".symfuse-{secrets.token_hex(8)}")
    try:
        scratch.touch(exist_ok=False)
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
    try:
        yield scratch
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
