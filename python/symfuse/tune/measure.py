"""Compiles candidate kernels and times them on the device, for `tune=measure`."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from iree.compiler import ir
from iree.compiler.tools.binaries import find_tool

from symfuse import processes
from symfuse.algebra import DType, Size, Tensor, Term
from symfuse.algebra.evaluate import Evaluator
from symfuse.backends import backend
from symfuse.errors import CompileError
from symfuse.executor import JobExecutor, Limits
from symfuse.lower import standalone, weights
from symfuse.native import new_context
from symfuse.runner.arguments import DTYPES, Argument
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel
from symfuse.tune.stopwatch import Candidate, time_candidates

# Wraps an iterable in a progress bar, given a description and a total.
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]

_COMPILE_LIMITS = Limits(seconds=120)
# The candidates of one job are timed in turns, so that a slow spell of the machine falls on all of them.
_TIMED_TOGETHER = 12
_CAUSE = re.compile(r"(?:error|ERROR): (.{1,300})")


@dataclass(frozen=True)
class Measurement:
    """A candidate's time, or why it was dropped."""

    seconds: float | None = None
    failure: str | None = None


def measure(
    candidates: Sequence[Sequence[Kernel]],
    outputs: Sequence[Tensor],
    device: Device,
    target_attribute: str,
    executor: JobExecutor,
    sizes: Mapping[str, int] = {},
    track: Track = lambda items, description, total: items,
    seconds_each: float = 0.2,
    hung_after: float = 120,
) -> list[Measurement]:
    """Time each candidate: instantiated, scheduled kernels that compute `outputs`.

    `target_attribute` is the `#hal.device.target` to compile for. `sizes` has a typical value for each
    run-time size.
    """
    found: dict[int, Measurement] = {}
    submit = partial(executor.submit_within, _COMPILE_LIMITS, _compile)
    jobs = [submit(kernels, outputs, device, target_attribute, sizes) for kernels in candidates]
    compiling = {job: number for number, job in enumerate(jobs)}
    modules = {}
    for future in track(as_completed(compiling), "compiling candidates", len(compiling)):
        if error := future.exception():
            found[compiling[future]] = Measurement(failure=f"did not compile: {error}")
        else:
            modules[compiling[future]] = future.result()

    timing: dict[Future[list[float | str]], list[int]] = {}
    waiting = iter(sorted(modules))
    while batch := list(itertools.islice(waiting, _TIMED_TOGETHER)):
        # The stopwatch drops a hung candidate by itself, and then starts again with the others.
        limits = Limits(seconds=2 * len(batch) * (hung_after + 3 * len(batch) * seconds_each), alone=True)
        job = [modules[number] for number in batch], seconds_each, hung_after
        timing[executor.submit_within(limits, time_candidates, *job)] = batch
    for timed in track(as_completed(timing), "timing candidates", len(timing)):
        error = timed.exception()
        answers: list[float | str] = [str(error)] * len(timing[timed]) if error else timed.result()
        for number, answer in zip(timing[timed], answers, strict=True):
            failure = f"did not run: {answer}" if isinstance(answer, str) else None
            found[number] = Measurement(None if failure else float(answer), failure)
    return [found[number] for number in range(len(candidates))]


def _compile(
    kernels: Sequence[Kernel],
    outputs: Sequence[Tensor],
    device: Device,
    target_attribute: str,
    sizes: Mapping[str, int],
) -> Candidate:
    def extent(size: Size) -> int:
        return Evaluator(lambda tensor, at: at[0], sizes).extent(size)

    # What a module does to its weights as it loads is no part of a call.
    kernels = [weights.as_run(kernel) for kernel in kernels]
    stored = {tensor for kernel in kernels for tensor in kernel.outputs}
    read = dict.fromkeys(tensor for kernel in kernels for tensor in kernel.inputs)
    inputs = [tensor for tensor in read if tensor not in stored]
    tensors = tuple(_argument(tuple(map(extent, tensor.shape)), tensor.dtype) for tensor in inputs)
    scalars = tuple(_typical(scalar, sizes) for scalar in standalone.scalar_arguments(kernels, inputs))
    text = standalone.module_text(kernels, inputs, outputs, device)
    target, shapes = backend(device.kind), [argument.shape for argument in tensors] + [()] * len(scalars)
    runnable = target.runnable(partial(_iree_compile, text, target_attribute), shapes)
    return Candidate(runnable, target.loader, tensors, scalars)


def _iree_compile(text: str, target_attribute: str, *flags: str) -> bytes:
    context = new_context()
    module = ir.Module.parse(text, context)
    module.operation.attributes["hal.device.targets"] = ir.Attribute.parse(f"[{target_attribute}]", context)
    # A scan keeps its total in f64.
    command = [find_tool("iree-compile"), "-", "-o", "-", "--iree-input-demote-f64-to-f32=false", *flags]
    finished = processes.run(command, input=str(module).encode())
    if finished.returncode:
        cause = _CAUSE.search(finished.stderr.decode(errors="replace"))
        raise CompileError(cause[1] if cause else f"iree-compile ended with status {finished.returncode}")
    return finished.stdout


def _argument(shape: tuple[int, ...], dtype: DType) -> Argument:
    if dtype.is_float:
        # Small values keep clear of overflow, and random ones of the denormals that can slow a core.
        return Argument("act", shape, dtype.spelling, 0.25)
    return Argument("index", shape, "i64" if dtype is DType.INDEX else dtype.spelling.removeprefix("u"), 2)


def _typical(scalar: Term, sizes: Mapping[str, int]) -> np.ndarray:
    """An index is most likely a position in the longest axis, and at its end it skips no work."""
    usual = max(sizes.values(), default=1) if scalar.dtype is DType.INDEX else 1
    return np.array(sizes.get(scalar.attr, usual), DTYPES[_argument((), scalar.dtype).dtype])
