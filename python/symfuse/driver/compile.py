"""Compiles a module with iree-compile: with the superoptimizer, or stock."""

import contextlib
import dataclasses
import json
import mmap
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from symfuse import native, report
from symfuse.driver.flags import PIPELINE_FLAG, flag_name, reaches_preprocessing, take_flag, unanchored
from symfuse.driver.source import Input, Source, opened
from symfuse.driver.targets import find_target, target_flags
from symfuse.driver.tools import Run, run_tool
from symfuse.errors import CompileError, UsageError
from symfuse.files import replacing
from symfuse.passes.options import find_option, options_of
from symfuse.passes.registry import pass_class

PIPELINE = "sgraph-superoptimize"

Output = str | os.PathLike[str] | None


def compile(
    source: Source,
    output: Output = None,
    *,
    target: str = "cpu",
    iree_flags: Sequence[str] = (),
    function: str | None = None,
    **options: Any,
) -> bytes:
    """Superoptimize and compile `source`. Return the `.vmfb`, and write it to `output` if that is given.

    `source` is a path, MLIR text, or bytes; `function` chooses among the loops of a C, C++ or Python file.
    `options` are those of `sgraph-superoptimize`. Remarks go to standard error, and a failure raises
    `SymfuseError`.
    """
    build = Build(target, iree_flags, options)
    with (
        opened(source, sizes=options.get("sizes"), function=function) as module,
        destination(module, output) as scratch,
    ):
        sys.stderr.write(build.run(module, scratch).log)
        return scratch.read_bytes()


def compile_stock(
    source: Source, output: Output = None, *, target: str = "cpu", iree_flags: Sequence[str] = ()
) -> bytes:
    """As `compile`, with IREE alone."""
    with opened(source) as module, destination(module, output) as scratch:
        _iree_compile(module, scratch, [*target_flags(target, iree_flags), *iree_flags])
        return scratch.read_bytes()


@dataclasses.dataclass(frozen=True)
class Result:
    """The remarks and warnings of a build, and its report unless IREE's flags skipped the passes."""

    log: str
    report: dict[str, Any] | None


class Build:
    """The settings of a compile. Bad ones are refused here, before any work is done."""

    def __init__(self, target: str, iree_flags: Sequence[str], options: Mapping[str, Any]) -> None:
        if isinstance(iree_flags, str):
            raise UsageError("iree_flags must be a list of flags, not one string")
        pipeline = pass_class(PIPELINE)
        values = {
            find_option(options_of(pipeline), name).field: str(value)
            if isinstance(value, os.PathLike)
            else value
            for name, value in options.items()
            if value is not None
        }
        if device := find_target(target).device:
            values.setdefault("device", device)
        self._report = values.pop("report", None)
        if self._report:
            report.check_path(self._report)
        # What the sizes mean depends on the source: typical extents of a model, or the parameters of loops.
        self._sizes = {"sizes": values.pop("sizes")} if "sizes" in values else {}
        self._pipeline: Any = pipeline(**values)
        self._flags, self._earlier_passes = take_flag(
            [*target_flags(target, iree_flags), *iree_flags], PIPELINE_FLAG
        )

    def run(self, module: Input, output: Path) -> Result:
        """Compile into `output`, which is a scratch file."""
        # The user's report is written from this one, and only once the whole compile has succeeded.
        report_path = module.folder / "report.json"
        sizes = {} if module.lifted else self._sizes
        pipeline = dataclasses.replace(self._pipeline, report=str(report_path), **sizes)
        passes = ",".join(filter(None, [*map(unanchored, self._earlier_passes), str(pipeline)]))
        plugin = [f"--load={native.plugin_path()}", f"--{PIPELINE_FLAG}=builtin.module({passes})"]
        run = _iree_compile(module, output, [*plugin, *self._flags])
        if PIPELINE not in run.receipt.passes and reaches_preprocessing(self._flags):
            raise CompileError(f"{PIPELINE} did not run, so nothing was optimized: {run.excerpt}")
        if not report_path.exists():
            return Result(run.log, None)

        scratch_name, name = (json.dumps(str(each))[1:-1] for each in (module.path, module.name))
        findings = json.loads(report_path.read_text().replace(scratch_name, name))
        if self._report:
            report.save(self._report, findings)
        return Result(run.log, findings)


@contextlib.contextmanager
def destination(module: Input, output: Output) -> Iterator[Path]:
    """A scratch file, which replaces `output` if the block succeeds."""
    if output is None:
        yield module.folder / "output"
        return
    if module.origin and os.path.isfile(output) and module.origin.samefile(output):
        raise UsageError(f"{output} is the input; choose another name for the output")
    with replacing(output) as scratch:
        yield scratch


def _iree_compile(module: Input, output: Path, flags: Sequence[str]) -> Run:
    if module.path.stat().st_size == 0:
        raise UsageError(f"{module.name} is empty")
    run = run_tool("iree-compile", module, ["-o", str(output), *flags])
    if run.status == 0:
        return run
    if any(flag_name(flag).startswith("mlir-print-ir") for flag in flags):
        sys.stderr.write(run.log)
    # The exit status is the same for unreadable input and a failed compile.
    parse = run_tool("iree-compile", module, ["-o", str(module.folder / "parsed"), "--compile-to=start"])
    if parse.status > 0 and run.error().message == parse.error().message:
        raise parse.error(UsageError, "not valid MLIR: ")
    if not take_flag(flags, "compile-from")[1] and _mentions(module, b"sgraph.region"):
        raise UsageError(
            f"{module.name} holds sgraph operations, which IREE's input passes cannot take; "
            "lower them with `symfuse opt --sgraph-lower`, then compile with --compile-from=preprocessing"
        )
    raise run.error()


def _mentions(module: Input, text: bytes) -> bool:
    with module.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(text) >= 0
