"""Tunes and compiles hand-written kernels for CUDA, and runs their PTX in the interpreter."""

import re
from dataclasses import dataclass, replace
from functools import cache

import iree.compiler
import numpy as np

from support.cpu_runs import arguments
from symfuse.algebra import DType
from symfuse.algebra.evaluate import evaluate
from symfuse.cuda.plan import plan as thread_plan
from symfuse.cuda.ranker import rank, tile
from symfuse.cuda.target import retargeted
from symfuse.lower import standalone
from symfuse.ptx.plan import run_plan
from symfuse.runtime.hal import plan_of
from symfuse.search.rounding import rounded
from symfuse.sgraph.instantiate import instantiate, part_counts
from symfuse.sgraph.ir import Family
from symfuse.tune import devices

SM_80 = devices.load("sm_80")
FLAGS = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"]


def on_tensor_cores(case, dtype):
    """The case with its first kernel's operands rounded, as the search does for 16-bit sources."""
    return replace(case, kernels=(rounded(case.kernels[0], dtype), *case.kernels[1:]))


def edited(layout=None, parts=None, options=None, **tiles):
    def edit(schedule):
        changed = {"tiles": {**schedule.tiles, **tiles}, "options": {**schedule.options, **(options or {})}}
        return replace(schedule, layout=layout or schedule.layout, parts=parts or schedule.parts, **changed)

    return edit


def scheduled(case, device=SM_80, edit=None):
    """The case's kernels with their best schedules, the first of them changed by `edit`."""
    done = []
    for kernel in case.kernels:
        best = rank(kernel, device, {**case.values, **part_counts(done)}, 1).schedules[0]
        done.append(replace(kernel, schedule=edit(best) if edit and not done else best))
    return instantiate(Family((), tuple(done)))


def planned(kernel, device=SM_80):
    return thread_plan(tile(kernel), kernel.schedule, device)


@cache
def _target():
    options = [*FLAGS, "--compile-to=preprocessing"]
    text = iree.compiler.compile_str(
        "func.func @main() { return }", extra_args=options, output_format="mlir-text"
    ).decode()
    return re.search(r"#hal.device.target<.*> : !hal.device", text)[0]


def compiled(case, kernels, device=SM_80):
    """The module's HAL IR, which holds the PTX and the launches."""
    text = standalone.module_text(kernels, case.program.inputs, case.program.outputs, device)
    targets = f"module attributes {{hal.device.targets = [{retargeted(_target(), device)}]}} {{"
    return iree.compiler.compile_str(
        text.replace("module {", targets, 1),
        extra_args=["--compile-to=hal", "--iree-input-demote-f64-to-f32=false"],
        output_format="mlir-text",
    ).decode()


@dataclass
class Outcome:
    kernels: tuple
    plan: object
    outputs: list
    profiles: list

    @property
    def ptx(self):
        return "\n".join(self.plan.ptx)


def run(case, device=SM_80, edit=None, arrays=None, **options):
    kernels = scheduled(case, device, edit)
    arrays = arguments(case) if arrays is None else arrays
    extra = standalone.scalar_arguments(kernels, case.program.inputs)
    dtypes = [DType.I64 if term.dtype is DType.INDEX else term.dtype for term in extra]
    given = [*arrays, *(np.array(case.values[term.attr], it.numpy) for term, it in zip(extra, dtypes))]
    plan = plan_of(compiled(case, kernels, device), given)
    result = run_plan(plan, given, profile=True, **options)
    return Outcome(kernels, plan, result.outputs, [each.profile for each in result.runs])


def check(case, device=SM_80, edit=None, arrays=None, tolerance=2e-5, **options):
    """Run under the sanitizer, and compare with float64."""
    arrays = arguments(case) if arrays is None else arrays
    outcome = run(case, device, edit, arrays, **options)
    for tensor, found, wanted in zip(
        case.program.outputs, outcome.outputs, evaluate(case.program, arrays, case.values), strict=True
    ):
        if tensor.dtype.is_float:
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            allowed = max(2 * tensor.dtype.epsilon, tolerance) * scale
            np.testing.assert_allclose(found.astype(np.float64), wanted, 0, allowed, err_msg=tensor.name)
        else:
            np.testing.assert_array_equal(found.astype(tensor.dtype.numpy), wanted, tensor.name)
    return outcome
