"""`symfuse.check`: whether a candidate computes what its reference does, for every input."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from symfuse.check import engine
from symfuse.check.execute.inputs import Inputs, Ranges
from symfuse.check.frontends.binding import Binding
from symfuse.check.ranges import ranges_of
from symfuse.check.reading import Program, Reader, Reading, kind_of, matched
from symfuse.check.refute.order import fitting_order
from symfuse.check.result import FINDINGS, Result
from symfuse.check.sides import Formula, Side
from symfuse.errors import Unsupported, UsageError
from symfuse.prove.context import APPROXIMATIONS, DEFAULTS, Context

DEFAULT_SECONDS = 120.0


def check(
    reference: Program,
    candidate: Program,
    *,
    grid: int | Sequence[int] | None = None,
    block: int | Sequence[int] | None = None,
    arguments: Sequence[Any] = (),
    order: str | Sequence[str] | None = None,
    entry: str | None = None,
    shared_bytes: int | None = None,
    nvcc_flags: Sequence[str] = (),
    examples: Sequence[Any] | None = None,
    eval: bool = False,
    ranges: Mapping[int, tuple[int, int]] | None = None,
    allow: Iterable[str] = (),
    without: Iterable[str] = (),
    input_limit: float = math.inf,
    time_limit: float = DEFAULT_SECONDS,
    progress: Callable[[int, int], None] | None = None,
) -> Result:
    """Compare two programs. Unreadable or mismatched input raises `UsageError`; all else is a verdict.

    Each is MLIR (a path or text), a PyTorch function or module (give `examples` of its arguments), a `.py`
    file with a `Model` or a `ModelNew` (`eval` puts it in evaluation mode), a `.cu`, `.cuh` or `.ptx` file,
    or a `.json` launch file. `grid` and `block` launch a file's kernel `entry` on the other program's inputs
    and outputs, in `order`, with the scalar `arguments`. Without them, **a `.cu` file's own host code is
    run**, and its launches are recorded; **a `.py` file is always run**. `ranges` has the least and the
    greatest value of integer inputs, by their numbers. `allow` names approximations to switch on. `without`
    names those to switch off, or is `["all"]`. The floating-point gate tries no input larger than
    `input_limit`. `time_limit` is in seconds, and starts once the programs are read. `progress` is told how
    many output locations are proved, and how many there are.
    """
    allowed = allowed_approximations(without, allow)
    if not input_limit > 0:
        raise UsageError(f"the input limit must be positive, not {input_limit}")
    if not time_limit > 0:
        raise UsageError(f"the time limit must be positive, not {time_limit}")
    if (grid is None) != (block is None):
        raise UsageError("give both a grid and a block, or neither")
    order = order.split(",") if isinstance(order, str) else order
    with contextlib.ExitStack() as resources:
        reader = Reader(
            resources, grid, block, arguments, order, entry, shared_bytes, nvcc_flags, examples, eval
        )
        try:
            known, other = reader.read_pair(reference, candidate)
            limits = ranges_of(
                matched(known.first, other.first)[0], {**other.ranges, **known.ranges}, ranges or {}
            )
            deadline = time.monotonic() + time_limit

            def judge(ours: Side, theirs: Side) -> Result:
                left = max(deadline - time.monotonic(), 1e-3)
                return compare(*matched(ours, theirs), allowed, left, progress, input_limit, limits)

            result = _of_every_run(known, other, judge)
            if result.verdict in FINDINGS:
                result.notes += [*known.notes, *other.notes]
                result.notes += _other_order(known.first, other, limits, partial(judge, known.first))
        except Unsupported as error:
            return Result("unsupported", str(error))
    if kind_of(candidate) == "model" and isinstance(other.first, Formula):
        result.notes.append("the candidate launches no kernel of its own")
    result.names = list(known.names or other.names)
    return result


def _of_every_run(reference: Reading, candidate: Reading, judge: Callable[[Side, Side], Result]) -> Result:
    """The first finding; or else the first doubt; or else the proof, with all that any run assumed."""
    results: list[Result] = []
    count = reference.choices.count * candidate.choices.count
    for ours in reference.runs():
        for theirs in candidate.runs():
            results.append(result := judge(ours, theirs))
            if count > 1 and result.verdict != "equivalent":
                result.notes.append(f"this is run {len(results)} of {count} that the host code may make")
            if result.verdict in FINDINGS:
                return replace(result, seconds=round(sum(done.seconds for done in results), 3))
    worst = next((result for result in results if result.verdict != "equivalent"), results[0])
    assumed = sorted({name for result in results for name in result.approximations})
    return replace(worst, approximations=assumed, seconds=round(sum(done.seconds for done in results), 3))


def _other_order(
    reference: Side, candidate: Reading, ranges: Ranges, judge: Callable[[Side], Result]
) -> list[str]:
    """A kernel that is proved right with its arguments in another order is not at fault. Only where the
    swapped tensors are alike may it have mixed them up itself, and then this is a note on its verdict."""
    given = candidate.binding
    if given is None or candidate.rebind is None:
        return []
    found = fitting_order(reference, Inputs(reference.inputs, ranges), given, candidate.rebind)
    if found is None or judge(found[1]).verdict != "equivalent":
        return []
    other = found[0]
    options = [f"--order {other.order}"] * (other.slots != given.slots)
    options += [f"--argument {value}" for value in other.scalars] * (other.scalars != given.scalars)
    advice = f"the kernel is equivalent with its arguments in another order: {' '.join(options)}"

    def kinds(binding: Binding) -> list[Any]:
        tensors = (
            reference.outputs[out or 0] if n is None else reference.inputs[n] for n, out in binding.slots
        )
        return [
            (t.shape, t.dtype, slot.output is None) for t, slot in zip(tensors, binding.slots, strict=True)
        ]

    if other.scalars == given.scalars and kinds(other) == kinds(given):
        return [advice]
    raise UsageError(advice)


def allowed_approximations(without: Iterable[str], allow: Iterable[str] = ()) -> frozenset[str]:
    off, on = ({names} if isinstance(names, str) else set(names) for names in (without, allow))
    if unknown := ((off - {"all"}) | on) - APPROXIMATIONS.keys():
        raise UsageError(f"unknown approximation {min(unknown)!r}; choose among {', '.join(APPROXIMATIONS)}")
    if off & on:
        raise UsageError(f"the approximation {min(off & on)} is both allowed and switched off")
    return frozenset(on if "all" in off else (DEFAULTS - off) | on)


def compare(
    reference: Side,
    candidate: Side,
    allowed: frozenset[str] = DEFAULTS,
    time_limit: float = DEFAULT_SECONDS,
    progress: Callable[[int, int], None] | None = None,
    input_limit: float = math.inf,
    ranges: Ranges | None = None,
) -> Result:
    context = Context(allowed, time.monotonic() + time_limit, input_limit=input_limit)
    if progress:
        shapes = (
            [size if isinstance(size, int) else 0 for size in tensor.shape] for tensor in reference.outputs
        )
        total = sum(map(math.prod, shapes))
        context.progress = lambda covered: progress(covered, total)
    try:
        return engine.decide(
            reference, candidate, context, ranges_of(reference) if ranges is None else ranges
        )
    except Unsupported as error:
        return Result("unsupported", str(error))
