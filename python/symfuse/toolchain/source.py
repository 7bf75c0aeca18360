"""Turns whatever the user gave into a file that IREE's tools can read."""

import codecs
import contextlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symfuse.errors import UsageError

# A path, `-` for standard input, MLIR text (a string with a line break or a brace), or text or bytecode.
Source = str | os.PathLike[str] | bytes
STDIN = "<stdin>"
_TAKES_MEMREFS = re.compile(rb"^\s*func\.func[^@\n]*@[^(\n]+\([^)]*memref<", re.MULTILINE)
_MOST_LOOP_BYTES = 2_000_000


@dataclass(frozen=True)
class Input:
    """An MLIR file at `path`, which messages call `name`. `folder` is scratch space.

    `origin` is the user's file, if there is one. If it held loops, `lifted` has it and its headers.
    """

    path: Path
    name: str
    folder: Path
    origin: Path | None = None
    lifted: frozenset[Path] = frozenset()

    @property
    def is_copy(self) -> bool:
        """A copy reaches IREE as standard input: its random path would end up in the module's debug data."""
        return self.path != self.origin

    def renamed(self, text: str, spelling: Callable[[str], str] = str) -> str:
        """`text` from IREE, with the user's name for the module."""
        return text.replace(STDIN, spelling(self.name)) if self.is_copy else text


@contextlib.contextmanager
def opened(
    source: Source,
    *,
    sizes: str | None = None,
    function: str | None = None,
    project: Mapping[str, Any] | None = None,
    for_cpu: bool = False,
) -> Iterator[Input]:
    """The options are for the lifter, if `source` is a file of loops."""
    with tempfile.TemporaryDirectory(prefix="symfuse-", ignore_cleanup_errors=True) as scratch:
        folder, path = Path(scratch), source_path(source)
        if path is not None and _holds_loops(path):
            yield _lifted(path, folder, sizes, function, project or {}, for_cpu)
        elif project:
            raise UsageError("-I, -D and compile_commands.json apply only to C and C++")
        elif function is not None:
            raise UsageError("`function` chooses among loops to lift; a model is compiled whole")
        else:
            yield _from_memory(source, folder) if path is None else _from_file(path, folder)


def source_path(source: Source) -> Path | None:
    """The file that `source` names, if it names one."""
    if isinstance(source, bytes) or source == "-":
        return None
    if isinstance(source, str) and ("\n" in source or "{" in source) and not os.path.exists(source):
        return None
    return Path(source)


def _holds_loops(path: Path) -> bool:
    if path.suffix.lower() == ".mlir":
        # IREE compiles no function of memrefs.
        is_small = path.is_file() and path.stat().st_size <= _MOST_LOOP_BYTES and os.access(path, os.R_OK)
        text = path.read_bytes() if is_small else b""
        return bool(_TAKES_MEMREFS.search(text)) and b"tensor<" not in text and b".executable" not in text
    if path.suffix.lower() in ("", ".mlirbc", ".onnx", ".pt2"):
        return False
    from symfuse.lift.api import is_liftable

    return is_liftable(path)


def _lifted(
    path: Path,
    folder: Path,
    sizes: str | None,
    function: str | None,
    project: Mapping[str, Any],
    for_cpu: bool,
) -> Input:
    from symfuse.lift.api import Project, analyze, emit, emit_for_cpu

    summary = analyze(path, function=function, sizes=sizes, project=Project(**project))
    copy = folder / "input.mlir"
    copy.write_text(emit_for_cpu(summary) if for_cpu else emit(summary, "mlir"), encoding="utf-8")
    return Input(copy, f"{path} (lifted)", folder, path, summary.function.files)


def _from_memory(source: Source, folder: Path) -> Input:
    data = (
        sys.stdin.buffer.read()
        if source == "-"
        else source
        if isinstance(source, bytes)
        else str(source).encode()
    )
    copy = folder / "input.mlir"
    copy.write_bytes(data.removeprefix(codecs.BOM_UTF8))
    return Input(copy, STDIN if source == "-" else "<source>", folder)


def _from_file(path: Path, folder: Path) -> Input:
    copy = folder / "input.mlir"
    try:
        file = path.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    with file:
        if path.suffix.lower() == ".onnx":
            from symfuse.frontend.onnx_model import import_onnx

            import_onnx(path, copy)
            return Input(copy, str(path), folder, path)
        if path.suffix.lower() == ".pt2":
            if importlib.util.find_spec("torch") is None:
                raise UsageError(f"reading {path} needs PyTorch: pip install torch")
            from symfuse.frontend.saved_program import import_pt2

            import_pt2(path, copy)
            return Input(copy, str(path), folder, path)
        # A model may be gigabytes of text, so it is read in place unless IREE could not read it there.
        start = file.read(len(codecs.BOM_UTF8))
        if start != codecs.BOM_UTF8 and path.is_file() and not str(path).startswith(("-", "@", "/dev/")):
            return Input(path, str(path), folder, path)
        with copy.open("wb") as copied:
            copied.write(start.removeprefix(codecs.BOM_UTF8))
            shutil.copyfileobj(file, copied)
    return Input(copy, str(path), folder, path)
