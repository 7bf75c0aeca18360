"""`lift`: from a source file to the text of a proved tensor program."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from symfuse.algebra import DType
from symfuse.errors import UsageError
from symfuse.files import keep_inputs, replacing
from symfuse.lift import SUFFIXES, limits
from symfuse.lift.backend.frameworks import FRAMEWORKS
from symfuse.lift.backend.printer import print_python
from symfuse.lift.frontend.c.project import Project
from symfuse.lift.statements import Function, Refusal
from symfuse.lift.synthesis.staging import summarize
from symfuse.lift.synthesis.summary import Sizes, Summary

if TYPE_CHECKING:
    from iree.compiler import ir

TARGETS = ("mlir", *FRAMEWORKS)
_STACK_FRAMES = 6_000
Shapes = Mapping[str, tuple[int | None, ...]]


def lift(
    source: str | os.PathLike[str],
    to: str = "mlir",
    *,
    function: str | None = None,
    sizes: Sizes | str | None = None,
    output: str | os.PathLike[str] | None = None,
    shapes: str | None = None,
    include: Sequence[str | os.PathLike[str]] = (),
    define: Sequence[str] = (),
    compile_commands: str | os.PathLike[str] | None = None,
) -> str:
    """Lift one function of a C, C++, Python or MLIR file. Return the text, and write it to `output`.

    `to` is one of `TARGETS`. `sizes` fixes integer parameters and the shapes of arrays for `mlir`, as in
    `{"n": 4096, "w": (64, 128)}` or `"n=4096,w=64x128"`. What cannot be proved raises a SymfuseError.
    `include`, `define` and `compile_commands` are for the preprocessor. `shapes` gives the dimensions of a
    Python function's arrays, as in `"a=_x_,column=_x1"`.
    """
    if to not in TARGETS:
        raise UsageError(f"unknown target '{to}'; choose one of {', '.join(TARGETS)}")
    if sizes and to != "mlir":
        raise UsageError("sizes apply only to the target 'mlir'")
    project = Project(include, define, compile_commands)
    summary = analyze(source, function=function, sizes=sizes, shapes=shapes, project=project)
    text = emit(summary, to)
    if output is not None:
        keep_inputs([output], summary.function.files)
        with replacing(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return text


def is_liftable(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def analyze(
    source: str | os.PathLike[str],
    *,
    function: str | None = None,
    sizes: Sizes | str | None = None,
    shapes: str | None = None,
    project: Project | None = None,
) -> Summary:
    """The proved closed form of a function, or its stages."""
    with _depth_limit(str(source)):
        sizes = parse_sizes(sizes) if isinstance(sizes, str) else sizes or {}
        known = {name: size for name, size in sizes.items() if not isinstance(size, int)} | parse_shapes(
            shapes or ""
        )
        parsed = _translate(Path(source), function, project or Project(), known)
        if shapes and not (parsed.is_python and set(known) <= set(parsed.signature)):
            raise UsageError("shapes apply only to the parameters of a Python function", parsed.location)
        parsed = replace(parsed, files=parsed.files | {Path(source)})
        if repeated := [name for name, times in Counter(parsed.signature).items() if times > 1]:
            raise UsageError(f"two parameters are named '{repeated[0]}'", parsed.location)
        return summarize(parsed, _checked(sizes, parsed))


def analyze_operation(function: ir.Operation, module: ir.Operation) -> Summary:
    """As `analyze`, for a function of a module that is already parsed."""
    from symfuse.lift.frontend import affine

    with _depth_limit(affine.locate(function.location, "<input>")):
        return summarize(affine.translate_function(function, module, "<input>"), {})


def emit(summary: Summary, to: str) -> str:
    with _depth_limit(summary.function.location):
        if to != "mlir":
            return print_python(summary.forked(), FRAMEWORKS[to])
        from symfuse.lift.backend.mlir import print_mlir

        return print_mlir(summary.forked())


def emit_for_cpu(summary: Summary) -> str:
    """MLIR that only a CPU runs: what the optimizer would leave to IREE is in kernels already."""
    from symfuse.lift.kernels.choice import print_for_cpu

    with _depth_limit(summary.function.location):
        return print_for_cpu(summary)


@contextmanager
def _depth_limit(location: str) -> Iterator[None]:
    """Give a refusal its place where it has none, and make one of deep nesting or a huge constant."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _STACK_FRAMES))
    try:
        yield
    except RecursionError:
        raise Refusal("the code is nested too deeply", location) from None
    except OverflowError:
        raise Refusal("an integer does not fit 64 bits", location) from None
    except Refusal as refusal:
        raise refusal.placed(location) from None
    finally:
        sys.setrecursionlimit(before)


def _translate(path: Path, function: str | None, project: Project, shapes: Shapes) -> Function:
    if not is_liftable(path):
        raise UsageError(f"cannot tell the language; the name must end in {', '.join(SUFFIXES)}", str(path))
    try:
        if path.stat().st_size > limits.SOURCE_BYTES:
            raise Refusal(f"the file is larger than {limits.SOURCE_BYTES} bytes")
        content, language = path.read_text(encoding="utf-8-sig"), SUFFIXES[path.suffix.lower()]
        if project and language not in ("C", "C++"):
            raise UsageError("-I, -D and compile_commands.json apply only to C and C++", str(path))
        if language == "MLIR":
            from symfuse.lift.frontend import affine

            return affine.translate(content, path, function)
        if language == "Python":
            from symfuse.lift.frontend.python import translate as python

            return python.translate(content, path, function, shapes)
        from symfuse.lift.frontend.c import translate as c

        parsed = c.translate(path, function, language == "C++", project.flags(path))
        return replace(parsed, files=parsed.files.union(filter(None, [project.database(path)])))
    except OSError as error:
        raise UsageError(f"cannot read the file: {error.strerror}", str(error.filename or path)) from None
    except UnicodeDecodeError:
        raise UsageError("the file is not UTF-8 text", str(path)) from None


def parse_sizes(text: str) -> Sizes:
    sizes: dict[str, int | tuple[int, ...]] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        if not (found := re.fullmatch(r"([\w.]+)\s*=\s*(-?\d+|\d+(?:x\d+)+)", item)):
            raise UsageError(f"'{item}' is not a size; write NAME=NUMBER, or NAME=ROWSxCOLUMNS for a matrix")
        sizes[found[1]] = tuple(map(int, found[2].split("x"))) if "x" in found[2] else int(found[2])
    return sizes


def parse_shapes(text: str) -> dict[str, tuple[int | None, ...]]:
    shapes = {}
    for item in filter(None, map(str.strip, text.split(","))):
        if not (found := re.fullmatch(r"(\w+)\s*=\s*([_1](?:x[_1])*|number)", item)):
            raise UsageError(
                f"'{item}' is not a shape; write NAME=_x_ for a matrix, NAME=_x1 for a column, or NAME=number"
            )
        shapes[found[1]] = tuple(
            1 if length == "1" else None for length in found[2].split("x") if length != "number"
        )
    return shapes


def _checked(sizes: Sizes, function: Function) -> Sizes:
    """The sizes with a tuple for each array and a number for each integer."""
    sized = {
        parameter.name: parameter
        for parameter in function.parameters
        if parameter.shape or not parameter.dtype.is_float
    }
    checked: dict[str, int | tuple[int, ...]] = {}
    for name, given in sizes.items():
        if name not in sized:
            raise UsageError(
                f"'{function.name}' has no array or integer '{name}'; choose from {', '.join(sized)}"
            )
        numbers, rank = (given,) if isinstance(given, int) else tuple(given), len(sized[name].shape)
        low, high = (0, DType.I64.limits[1]) if rank else sized[name].dtype.limits
        if len(numbers) != max(rank, 1) or not all(low <= number <= high for number in numbers):
            wanted = f"{rank} length{'s' * (rank > 1)}" if rank else "one number that fits its type"
            raise UsageError(f"the size of '{name}' must be {wanted}")
        checked[name] = numbers if rank else numbers[0]
    return checked
