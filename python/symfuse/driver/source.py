"""Turns whatever the user gave into a file that IREE's tools can read."""

import codecs
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from symfuse.errors import UsageError

# A path, `-` for standard input, MLIR text (a string with a line break or a brace), or text or bytecode.
Source = str | os.PathLike[str] | bytes
STDIN = "<stdin>"


@dataclass(frozen=True)
class Input:
    """An MLIR file at `path`, which the user knows as `name`. `folder` is scratch space."""

    path: Path
    name: str
    folder: Path

    @property
    def is_renamed(self) -> bool:
        """Whether IREE knows the module by a scratch path that means nothing to the user."""
        return self.name not in (str(self.path), STDIN)


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Input]:
    with tempfile.TemporaryDirectory(prefix="symfuse-", ignore_cleanup_errors=True) as scratch:
        yield _prepare(source, Path(scratch))


def source_path(source: Source) -> Path | None:
    """The file that `source` names, if it names one."""
    if isinstance(source, bytes) or source == "-":
        return None
    if isinstance(source, str) and ("\n" in source or "{" in source) and not os.path.exists(source):
        return None
    return Path(source)


def _prepare(source: Source, folder: Path) -> Input:
    copy = folder / "input.mlir"
    path = source_path(source)
    if path is None:
        data = (
            sys.stdin.buffer.read()
            if source == "-"
            else source.encode()
            if isinstance(source, str)
            else source
        )
        assert isinstance(data, bytes)
        copy.write_bytes(data.removeprefix(codecs.BOM_UTF8))
        return Input(copy, STDIN if source == "-" else "<source>", folder)

    try:
        file = path.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    with file:
        if path.suffix.lower() == ".onnx":
            from symfuse.driver.onnx_import import import_onnx

            import_onnx(path, copy)
            return Input(copy, str(path), folder)
        # A model may be gigabytes of text, so it is read in place unless IREE could not read it there.
        start = file.read(len(codecs.BOM_UTF8))
        if start != codecs.BOM_UTF8 and path.is_file() and not str(path).startswith(("-", "@", "/dev/")):
            return Input(path, str(path), folder)
        with copy.open("wb") as copied:
            copied.write(start.removeprefix(codecs.BOM_UTF8))
            shutil.copyfileobj(file, copied)
    return Input(copy, str(path), folder)
