"""Compiles programs, runs them, and compares them with their references."""

import contextlib
import io
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from fuzz.reference import disagreement
from symfuse.driver.compile import compile, compile_stock
from symfuse.ptx.hal import plan_of
from symfuse.ptx.plan import run_plan


@dataclass(frozen=True)
class Outcome:
    """`fault` is None if the values are right. `fused` says that a kernel of ours replaced several ops."""

    fault: str | None
    kernels: int = 0
    fused: bool = False
    reasons: tuple = ()


def superoptimize(text, target, **options):
    """The compiled module, and its report."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        report = Path(folder, "report.json")
        module = compile(text, target=target, iree_flags=_flags(target), report=report, **options)
        return module, json.loads(report.read_text())


def call(module, target, arrays, function="main"):
    """On a CUDA target, the module's PTX runs in the interpreter."""
    if target == "cpu":
        from symfuse.runner.modules import Function

        return Function(module, function, "local-sync")(*arrays)
    return run_plan(plan_of(module.decode(), [array.shape for array in arrays], function), arrays).outputs


def attempt(programs, target, stock=False):
    """The outcome of each program. They share one module, because the compiler is slow to start."""
    functions = [each.builder.function(each.outputs, f"f{number}") for number, each in enumerate(programs)]
    text = "".join(function for function, _ in functions)
    try:
        if stock:
            module = compile_stock(text, target=target, iree_flags=_flags(target))
            report = {"regions": [], "left_alone": []}
        else:
            module, report = superoptimize(text, target)
    except Exception as error:
        if len(programs) == 1:
            return [Outcome(f"does not compile: {error}")]
        half = len(programs) // 2
        return attempt(programs[:half], target, stock) + attempt(programs[half:], target, stock)

    outcomes, end = [], 1
    for number, (program, (function, arrays)) in enumerate(zip(programs, functions)):
        lines = range(end, end := end + function.count("\n"))
        regions, left = _within(report["regions"], lines), _within(report["left_alone"], lines)
        fault = _fault(program, module, target, arrays, f"f{number}")
        kernels = sum(node["kind"] == "kernel" for region in regions for node in region["after"])
        outcomes.append(
            Outcome(fault, kernels, any(map(_is_fused, regions)), tuple(e["reason"] for e in left))
        )
    return outcomes


def _fault(program, module, target, arrays, function):
    try:
        results = call(module, target, arrays, function)
    except Exception as error:
        return f"does not run: {type(error).__name__}: {error}"
    for output, found in zip(program.outputs, results, strict=True):
        if fault := disagreement(found, output.numbers):
            return f"{output.name} {fault}"
    return None


def _within(entries, lines):
    return [
        entry
        for entry in entries
        if any(location and int(location.split(":")[-2]) in lines for location in entry["locations"])
    ]


def _is_fused(region):
    """Whether it has fewer kernels than its source has reductions and runs of element-wise ops."""
    before, after = (sum(node["kind"] != "tensor" for node in region[when]) for when in ("before", "after"))
    return region["optimized"] and after < before


def _flags(target):
    # IREE would otherwise compute f64 in f32, and change the function's signature to match.
    return ["--iree-input-demote-f64-to-f32=false", *(["--compile-to=hal"] if target != "cpu" else [])]
