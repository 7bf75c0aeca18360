"""Compiles a module with iree-compile: with the superoptimizer, or stock."""

import contextlib
import dataclasses
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from symfuse import native, report
from symfuse.errors import CompileError, SymfuseError, UsageError
from symfuse.passes.options import find_option, options_of
from symfuse.passes.progress import activity
from symfuse.passes.registry import pass_class
from symfuse.toolchain.flags import PIPELINE_FLAG, flag_name, reaches_preprocessing, take_flag, unanchored
from symfuse.toolchain.mending import mended
from symfuse.toolchain.overwriting import check_outputs
from symfuse.toolchain.source import Input, Source, opened, source_path
from symfuse.toolchain.stock import Output, attempt, destination, explained, iree_compile
from symfuse.toolchain.targets import find_target, target_flags
from symfuse.tune import devices

PIPELINE = "sgraph-superoptimize"
_PHASES_FLAG = "dump-compilation-phases-to"
_REMARK = re.compile(
    r"^.*?: remark: .*\n(?:(?!.*: (?:remark|warning|error): |// -----// IR Dump).*\n)*", re.MULTILINE
)


def compile(
    source: Source,
    output: Output = None,
    *,
    target: str = "cpu",
    iree_flags: Sequence[str] = (),
    function: str | None = None,
    check: bool = False,
    remarks: bool = False,
    **options: Any,
) -> bytes:
    """Superoptimize and compile `source`. Return the `.vmfb`, and write it to `output` if that is given.

    `source` is a path, MLIR text, or bytes; `function` chooses among the loops of a C, C++ or Python file.
    `check` proves the emitted PTX. `options` are those of `sgraph-superoptimize`, and the lifter's `include`,
    `define` and `compile_commands`. Warnings go to standard error, with `remarks` if asked. A failure raises
    `SymfuseError`.
    """
    project: dict[str, Any] = {
        name: options.pop(name) for name in ("include", "define", "compile_commands") if name in options
    }
    build = Build(target, iree_flags, options, check)
    with (
        activity(f"compiling {source_path(source) or 'a module'}"),
        opened(
            source, sizes=options.get("sizes"), function=function, project=project, for_cpu=build.is_for_cpu
        ) as module,
        build.destination(module, output) as scratch,
    ):
        result = build.run(module, scratch)
        compiled = scratch.read_bytes()
    sys.stderr.write(result.log if remarks else result.warnings)
    return compiled


@dataclasses.dataclass(frozen=True)
class Result:
    """Remarks and warnings, the report unless IREE's flags skipped the passes, and what was checked."""

    log: str
    report: dict[str, Any] | None
    verdicts: list[str]

    @property
    def warnings(self) -> str:
        """The log without its remarks. A model has hundreds, each with its source line and notes."""
        return _REMARK.sub("", self.log)


class Build:
    """The settings of a compile. Bad ones are refused here, before any work is done."""

    def __init__(
        self, target: str, iree_flags: Sequence[str], options: Mapping[str, Any], check: bool = False
    ) -> None:
        if isinstance(iree_flags, str):
            raise UsageError("iree_flags must be a list of flags, not one string")
        self._flags, self._earlier_passes = take_flag(
            [*target_flags(target, iree_flags), *iree_flags], PIPELINE_FLAG
        )
        pipeline = pass_class(PIPELINE)
        values = {
            find_option(options_of(pipeline), name).field: _plain(value)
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

        changes = ("iree-hal-target", "iree-hal-local-target", "iree-input-demote", "iree-input-promote")
        self.is_for_cpu = target == "cpu" and not any(
            (flag_name(flag) or "").startswith(changes) for flag in iree_flags
        )
        self._check = check
        if check and target == "cpu":
            raise UsageError("--check reads PTX, so it needs --target sm_80 or sm_90")
        if check and {"compile-to", "compile-from"} & set(map(flag_name, iree_flags)):
            raise UsageError("--check needs a whole compile, with no --compile-to or --compile-from")

    def destination(self, module: Input, output: Output) -> contextlib.AbstractContextManager[Path]:
        """A scratch file for `run`, once it is clear that no output is a file that the compile reads."""
        outputs = [output, self._report, getattr(self._pipeline, "save_tuned", None)]
        check_outputs(module, outputs, self._flags, *devices.files_of(self._pipeline.device))
        return destination(module, output)

    def run(self, module: Input, output: Path) -> Result:
        """Compile into `output`, which is a scratch file."""
        module = mended(module)
        # The user's report is written from this one, and only once the whole compile has succeeded.
        report_path = module.folder / "report.json"
        options, flags = {"report": str(report_path), **({} if module.lifted else self._sizes)}, self._flags
        if self._check:
            options["save_tuned"] = self._pipeline.save_tuned or str(module.folder / "tuned.mlir")
            flags, given = take_flag(flags, _PHASES_FLAG)
            phases = Path(given[-1]) if given else module.folder / "phases"
            flags.append(f"--{_PHASES_FLAG}={phases}")
        ours = str(dataclasses.replace(self._pipeline, **options))
        command = [*self._pipeline_flags(ours), *flags]
        # A compile that stops early may never reach the back end, which alone would show a bad kernel.
        run = attempt(module, output, command, defer_trial=not take_flag(flags, "compile-to")[1])
        if run.needs_trial:
            run = attempt(module, output, command)
        optimized = PIPELINE in run.receipt.passes
        if run.was_rejected and optimized and not self._pipeline.strict and not self._check:
            return self._reported(self._without_passes(module, output, run.error()))
        if run.status != 0:
            raise explained(run, module, flags)
        if not optimized and reaches_preprocessing(flags):
            raise CompileError(f"{PIPELINE} did not run, so nothing was optimized: {run.excerpt}")

        verdicts = []
        if self._check:
            from symfuse.driver.checking import check_kernels

            verdicts = list(map(module.renamed, check_kernels(Path(options["save_tuned"]), phases)))
        findings = _read_report(report_path, module) if report_path.exists() else None
        return self._reported(Result(run.log, findings, verdicts))

    def _pipeline_flags(self, ours: str) -> list[str]:
        passes = ",".join(filter(None, [*map(unanchored, self._earlier_passes), ours]))
        return [f"--iree-load-plugin={native.plugin_path()}", f"--{PIPELINE_FLAG}=builtin.module({passes})"]

    def _without_passes(self, module: Input, output: Path, failure: SymfuseError) -> Result:
        """Each kernel compiled alone, yet IREE rejected the module: what stock IREE compiles must compile."""
        # With no region, sgraph-lower only corrects what IREE would get wrong.
        run = iree_compile(module, output, [*self._pipeline_flags("sgraph-lower"), *self._flags])
        reason = f"IREE rejected the optimized module: {failure}"
        findings = report.describe([], [(module.name, reason)], None, {})
        return Result(f"{run.log}warning: nothing is optimized, because {reason}\n", findings, [])

    def _reported(self, result: Result) -> Result:
        if result.report and self._report:
            report.save(self._report, result.report)
        return result


def _plain(value: Any) -> Any:
    """Python callers may give a path for a file, and a list for the sizes."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _read_report(path: Path, module: Input) -> dict[str, Any]:
    return json.loads(module.renamed(path.read_text(encoding="utf-8"), lambda name: json.dumps(name)[1:-1]))
