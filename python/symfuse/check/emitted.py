"""Checks the PTX that a compile really emitted against the source of each region."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from symfuse import ptx
from symfuse.algebra import Definition, DType, Program, Tensor, tensors_of
from symfuse.algebra.precision import unmarked
from symfuse.check.api import DEFAULT_SECONDS, compare
from symfuse.check.frontends.launches import launch_of
from symfuse.check.result import Result
from symfuse.check.sides import Formula, Trace, shape_of
from symfuse.errors import Unsupported, UsageError
from symfuse.lower.splice import executable_name
from symfuse.native import new_context
from symfuse.prove.context import DEFAULTS
from symfuse.ptx.plan import Buffer, Dispatch, LaunchPlan, Range, View
from symfuse.runtime.hal import plan_of
from symfuse.runtime.host_arithmetic import arithmetic
from symfuse.sgraph.instantiate import instantiate
from symfuse.sgraph.ir import Family, Kernel, Region


@dataclass(frozen=True)
class Checked:
    """The verdict on one family's kernels. `location` is its region's place in the source."""

    location: str
    kernels: tuple[str, ...]
    result: Result

    def __str__(self) -> str:
        return f"{self.location + ': ' if self.location else ''}{' + '.join(self.kernels)}: {self.result}"


def check_emitted(
    regions: Sequence[Region],
    sources_ir: str,
    hal_ir: str,
    time_limit: float = DEFAULT_SECONDS,
    progress: Callable[[int, int], None] | None = None,
    allowed: frozenset[str] = DEFAULTS,
) -> Iterator[Checked]:
    """One verdict for each distinct family of the tuned regions that the module dispatches.

    `sources_ir` and `hal_ir` are the compile's `executable-sources` and `hal` phases. The PTX, the grids and
    the constants come from the second; the first says which binding holds each tensor.
    """
    plan, seen = None, set()
    for region, family in [(owner, family) for owner in regions for family in owner.families]:
        if not all(kernel.schedule for kernel in family.kernels):
            continue
        names = tuple(map(executable_name, instantiate(family)))
        if names in seen or not all(name in hal_ir for name in names):
            continue
        seen.add(names)
        try:
            if region.program.scalars:
                raise Unsupported("the region has run-time sizes or scalars; checks need fixed shapes")
            plan = plan or plan_of(hal_ir)
            result = compare(*sides_of(region, family, plan, sources_ir), allowed, time_limit, progress)
        except (Unsupported, UsageError) as error:
            result = Result("unsupported", error.message)
        yield Checked(region.location or "", names, result)


def sides_of(region: Region, family: Family, plan: LaunchPlan, sources_ir: str) -> tuple[Formula, Trace]:
    """What a family should compute, and the launches that the plan makes for it."""
    kernels = instantiate(family)
    stored = {tensor for kernel in kernels for tensor in kernel.outputs}
    formula = _source(
        region.program, [t for kernel in kernels for t in kernel.inputs if t not in stored], family.results
    )
    dispatches = _dispatches(plan, list(map(executable_name, kernels)))
    with new_context():
        module = ir.Module.parse(sources_ir)
        places = [_places(module.operation, *pair) for pair in zip(kernels, dispatches, strict=True)]
    layout = _Layout(dispatches, places)
    trace, compiled = layout.trace, plan.kernels()
    trace.input_views, trace.output_views = (
        [layout.view(t) for t in ts] for ts in (formula.inputs, formula.outputs)
    )
    for dispatch, bound in zip(dispatches, places, strict=True):
        arguments: list[Any] = [
            layout.pointer(dispatch, bound, binding) for binding in range(len(dispatch.bindings))
        ]
        kernel: ptx.Kernel = compiled[dispatch.kernel]
        arguments += [constant.to_bytes(4, "little") for constant in dispatch.constants]
        trace.steps.append(launch_of(kernel, dispatch.grid, dispatch.block, arguments, dispatch.shared_bytes))
    return formula, trace


def _source(program: Program, given: Sequence[Tensor], results: tuple[Tensor, ...]) -> Formula:
    needed, inputs = set(results), dict.fromkeys(given)
    definitions: list[Definition] = []
    for definition in reversed(program.definitions):
        if definition.tensor in needed and definition.tensor not in inputs:
            definitions.insert(0, definition)
            needed.update(tensors_of(definition.term))
    inputs.update(dict.fromkeys(tensor for tensor in program.inputs if tensor in needed))
    real = tuple(
        Definition(definition.tensor, definition.axes, unmarked(definition.term))
        for definition in definitions
    )
    return Formula(Program(tuple(inputs), real, results), marked=tuple(definitions))


def _dispatches(plan: LaunchPlan, names: list[str]) -> list[Dispatch]:
    """The first dispatch of each kernel, in order."""
    remaining = (command for command in plan.setup + plan.commands if isinstance(command, Dispatch))
    found = [next((dispatch for dispatch in remaining if dispatch.kernel == name), None) for name in names]
    if None in found:
        raise Unsupported("the module's entry point does not dispatch these kernels")
    return [dispatch for dispatch in found if dispatch]


_Places = dict[Tensor, tuple[int, int]]
"""For each tensor of a kernel: its binding, and its offset there."""


def _places(module: Any, kernel: Kernel, dispatch: Dispatch) -> _Places:
    subspans, types = [], []

    def value(of: Any) -> int:
        op = of.owner.operation
        if op.name == "hal.interface.constant.load":
            return dispatch.constants[op.attributes["ordinal"].value]
        if op.name == "util.assume.int":
            return value(op.operands[of.result_number])
        return int(arithmetic(op, list(map(value, op.operands))))

    def visit(op: Any) -> Any:
        if op.name == "func.func" and op.attributes["sym_name"].value == dispatch.kernel:
            for inner in op.regions[0].blocks[0].operations:
                if inner.operation.name == "hal.interface.binding.subspan":
                    types.append(inner.results[0].type)
                    subspans.append(
                        (
                            inner.attributes["binding"].value,
                            value(inner.operands[0]) if len(inner.operands) else 0,
                        )
                    )
        return ir.WalkResult.ADVANCE

    module.walk(visit)
    tensors = (*kernel.inputs, *kernel.outputs)
    if kernel.schedule and kernel.schedule.layout == "wgmma":  # Its last binding holds its tensor maps.
        tensors += (Tensor(f"the scratch of {dispatch.kernel}", tuple(types[-1].shape), DType.U8),)
    if len(subspans) != len(tensors):
        raise Unsupported("IREE merged or dropped some of the kernel's buffers")
    return dict(zip(tensors, subspans, strict=True))


class _Layout:
    """Gives each tensor a buffer of its own, so that an access just outside it is caught, unless IREE hands
    several tensors to a kernel through one pointer. Those keep the pool that they share."""

    def __init__(self, dispatches: list[Dispatch], places: list[_Places]) -> None:
        self.trace = Trace()
        self.where: dict[Tensor, Range] = {}
        self.pools: dict[int, int] = {}
        self.views: dict[Tensor, View] = {}
        for dispatch, bound in zip(dispatches, places, strict=True):
            for tensor, (binding, offset) in bound.items():
                whole, size = (
                    dispatch.bindings[binding],
                    math.prod(shape_of(tensor)) * tensor.dtype.numpy.itemsize,
                )
                here = Range(whole.buffer, whole.offset + offset, size)
                if self.where.setdefault(tensor, here) != here:
                    raise Unsupported("IREE moves a tensor between the kernels")
                if (
                    sum(other == binding for other, _ in bound.values()) > 1
                    and whole.buffer not in self.pools
                ):
                    self.pools[whole.buffer] = len(self.trace.buffers)
                    self.trace.buffers.append(Buffer(f"the pool that holds {tensor.name}", 0))
        for pool, number in self.pools.items():
            size = max(place.offset + place.size for place in self.where.values() if place.buffer == pool)
            self.trace.buffers[number] = Buffer(self.trace.buffers[number].name, size)

    def view(self, tensor: Tensor) -> View:
        if tensor not in self.views:
            place = self.where.get(tensor)
            if place and place.buffer in self.pools:
                where = Range(self.pools[place.buffer], place.offset, place.size)
                self.views[tensor] = View(where, shape_of(tensor), tensor.dtype.numpy.name)
            else:
                self.views[tensor] = self.trace.allocate(tensor.name, shape_of(tensor), tensor.dtype)
        return self.views[tensor]

    def pointer(self, dispatch: Dispatch, bound: _Places, binding: int) -> Range | bytes:
        for tensor, (held_by, offset) in bound.items():
            if held_by == binding:
                where = self.view(tensor).range
                return Range(where.buffer, where.offset - offset, 0)
        return bytes(8)
