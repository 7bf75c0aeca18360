"""Compiles a module with iree-compile: with the superoptimizer, or stock."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from symfuse import native
from symfuse.driver.source import Input, Source, opened
from symfuse.driver.targets import find_target, flag_name, target_flags
from symfuse.driver.tools import Run, run_tool
from symfuse.errors import CompileError, UsageError
from symfuse.files import replacing
from symfuse.passes.base import Pass
from symfuse.passes.options import find_option, options_of
from symfuse.passes.registry import pass_class

PIPELINE = "sgraph-superoptimize"
_PIPELINE_FLAG = "iree-preprocessing-pass-pipeline"
_EARLY_PHASES = ("start", "input", "abi")

Output = str | os.PathLike[str] | None


def compile(
    source: Source,
    output: Output = None,
    *,
    target: str = "cpu",
    iree_flags: Sequence[str] = (),
    **options: Any,
) -> bytes:
    """Superoptimize and compile `source`. Return the `.vmfb`, and write it to `output` if that is given.

    `source` is a path, MLIR text, or bytes. `options` are those of `sgraph-superoptimize`. Remarks go to
    standard error, and a failure raises `SymfuseError`.
    """
    pipeline = make_pipeline(target, options)
    with opened(source) as module, _destination(module, output) as scratch:
        sys.stderr.write(superoptimize(module, scratch, pipeline, target, iree_flags))
        return scratch.read_bytes()


def compile_stock(
    source: Source, output: Output = None, *, target: str = "cpu", iree_flags: Sequence[str] = ()
) -> bytes:
    """As `compile`, with IREE alone."""
    with opened(source) as module, _destination(module, output) as scratch:
        _iree_compile(module, scratch, [*target_flags(target, iree_flags), *iree_flags])
        return scratch.read_bytes()


def make_pipeline(target: str, options: dict[str, Any]) -> Pass:
    """The pipeline for `target`. Bad options are refused here, before any work is done."""
    pipeline = pass_class(PIPELINE)
    known = options_of(pipeline)
    values = {
        find_option(known, name).field: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
        if value is not None
    }
    if device := find_target(target).device:
        values.setdefault("device", device)
    return pipeline(**values)


def superoptimize(module: Input, output: Path, pipeline: Pass, target: str, iree_flags: Sequence[str]) -> str:
    """Compile into `output`, a scratch file, and return the remarks and warnings."""
    flags, earlier_passes = _take_flag(iree_flags, _PIPELINE_FLAG)
    passes = [*map(_unanchored, earlier_passes), str(pipeline)]
    run = _iree_compile(
        module,
        output,
        [
            f"--load={native.plugin_path()}",
            f"--{_PIPELINE_FLAG}=builtin.module({','.join(filter(None, passes))})",
            *target_flags(target, flags),
            *flags,
        ],
    )
    if pipeline.name not in run.receipt.passes and _reaches_preprocessing(flags):
        raise CompileError(f"{pipeline.name} did not run, so nothing was optimized: {run.log.strip()[:600]}")
    return run.log


@contextlib.contextmanager
def _destination(module: Input, output: Output) -> Iterator[Path]:
    if output is None:
        yield module.folder / "output"
        return
    refuse_to_overwrite(module, output)
    with replacing(output) as scratch:
        yield scratch


def refuse_to_overwrite(module: Input, output: str | os.PathLike[str]) -> None:
    if os.path.isfile(output) and os.path.isfile(module.name) and os.path.samefile(module.name, output):
        raise UsageError(f"{output} is the input; choose another name for the output")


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
    if parse.status > 0:
        hint = (
            "lower sgraph operations with `symfuse opt --sgraph-lower` first: "
            if "sgraph." in parse.log
            else ""
        )
        raise parse.error(UsageError, hint or f"cannot read {module.name} as MLIR: ")
    raise run.error()


def _take_flag(flags: Sequence[str], name: str) -> tuple[list[str], list[str]]:
    """The other flags, and the values given to the flag `name`."""
    others, values = [], []
    remaining = iter(flags)
    for flag in remaining:
        if flag_name(flag) == name:
            values.append(flag.partition("=")[2] if "=" in flag else next(remaining, ""))
        else:
            others.append(flag)
    return others, values


def _unanchored(pipeline: str) -> str:
    anchor = "builtin.module("
    pipeline = pipeline.strip()
    return pipeline[len(anchor) : -1] if pipeline.startswith(anchor) and pipeline.endswith(")") else pipeline


def _reaches_preprocessing(flags: Sequence[str]) -> bool:
    stops, starts = (_take_flag(flags, name)[1] for name in ("compile-to", "compile-from"))
    return not any(phase in _EARLY_PHASES for phase in stops) and all(
        phase in _EARLY_PHASES for phase in starts
    )
