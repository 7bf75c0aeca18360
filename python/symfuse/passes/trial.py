"""Tries executables on IREE's back end before they are spliced in.

Once the passes are over the source is gone, and one kernel that IREE rejects would fail the whole build.
The driver still has the source. It defers the trial, and compiles again with it only if the build fails.
"""

import contextlib
import hashlib
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs
from iree.compiler import ir, version
from iree.compiler.tools.binaries import find_tool

from symfuse import processes
from symfuse.passes import receipt

DEFER_VARIABLE = "SYMFUSE_DEFER_TRIAL"
SECONDS_FOR_EACH = 120
_CAUSE = re.compile(r"(?:error|LLVM ERROR): (.{1,300})")


def failures(executables: Sequence[str], target_attribute: str) -> dict[int, str]:
    """Why IREE cannot compile some of the `stream.executable` texts for a `#hal.device.target`, by index."""
    stamps = [_stamp(text, target_attribute) for text in executables]
    untried = {index: text for index, text in enumerate(executables) if not os.path.exists(stamps[index])}
    if os.environ.get(DEFER_VARIABLE):
        receipt.record_untried(len(untried))
        return {}
    found = _bisect(untried, target_attribute) if untried else {}
    for index in untried.keys() - found.keys():
        # Without a cache the trial is merely repeated.
        with contextlib.suppress(OSError):
            stamps[index].parent.mkdir(parents=True, exist_ok=True)
            stamps[index].touch()
    return found


def _stamp(executable: str, target_attribute: str) -> Path:
    """An empty file, whose existence records that this release of IREE compiled the executable."""
    digest = hashlib.sha256("\0".join([version.VERSION, target_attribute, executable]).encode()).hexdigest()
    return platformdirs.user_cache_path("symfuse") / "compiles-v1" / digest


def _bisect(executables: Mapping[int, str], target_attribute: str) -> dict[int, str]:
    cause = _compile(list(executables.values()), target_attribute)
    if cause is None or len(executables) == 1:
        return dict.fromkeys(executables, cause) if cause else {}
    entries = list(executables.items())
    middle = len(entries) // 2
    return _bisect(dict(entries[:middle]), target_attribute) | _bisect(
        dict(entries[middle:]), target_attribute
    )


def _caller(executable: str, number: int) -> str:
    """A function that dispatches the executable, which IREE compiles only if it is used. It is never run."""
    try:
        module = ir.Module.parse(executable)
    except ir.MLIRError:
        # The compiler will say what is wrong.
        return ""
    (operation,) = module.body
    export, inner, _ = operation.regions[0].blocks[0]
    (function,) = (op for op in inner.body if op.attributes["sym_name"] == export.attributes["sym_name"])
    workload = [str(argument.type) for argument in export.regions[0].blocks[0].arguments]
    parameters = [str(argument.type) for argument in function.regions[0].blocks[0].arguments]
    scalars = [type_ for type_ in parameters if type_ != "!stream.binding"]
    buffers = len(parameters) - len(scalars)

    names = [f"%a{position}" for position in range(len(workload) + len(scalars))]
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, workload + scalars))
    counts, operands = ", ".join(names[: len(workload)]), ", ".join(names[len(workload) :])
    results = ", ".join(["tensor<64xi8>"] * buffers)
    entry = "::".join(f"@{op.attributes['sym_name']}" for op in (operation, export))
    return f"""
        util.func public @trial_{number}({arguments}) -> ({results}) {{
          %r:{buffers} = flow.dispatch {entry}[{counts}]({operands}) : ({", ".join(scalars)}) -> ({results})
          util.return {", ".join(f"%r#{position}" for position in range(buffers))} : {results}
        }}"""


def _compile(executables: Sequence[str], target_attribute: str) -> str | None:
    callers = (_caller(text, number) for number, text in enumerate(executables))
    header = f"module attributes {{hal.device.targets = [{target_attribute}]}} {{"
    module = "\n".join([header, *executables, *callers, "}"])
    try:
        flags = ["--compile-from=abi", "--compile-to=hal", "--emit-mlir-bytecode"]
        finished = processes.run(
            [find_tool("iree-compile"), "-", *flags, "-o", "-"],
            input=module.encode(),
            timeout=SECONDS_FOR_EACH * len(executables),
        )
    except subprocess.TimeoutExpired:
        return "IREE's back end ran out of time"
    if finished.returncode == 0:
        return None
    cause = _CAUSE.search(finished.stderr.decode(errors="replace"))
    return cause[1] if cause else f"IREE's back end crashed (status {finished.returncode})"
