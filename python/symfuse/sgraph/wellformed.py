"""The structural invariants of regions, families and kernels, as `symfuse.sgraph.ir` states them.

A message continues a sentence that begins with the fault's subject: "this store ...".
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from symfuse.algebra import Axis, Definition, DType, Program, Tensor, Term, ordered, tensors_of, walk
from symfuse.algebra.indices import volume
from symfuse.algebra.program import scalars_of
from symfuse.algebra.ranks import is_ranking
from symfuse.sgraph.ir import Carry, Family, Kernel, Loop, Region, Schedule, tile_reduction

# These move or round a 16-bit value. The back ends do arithmetic only in f32.
_IN_ANY_TYPE = ("cast", "load", "const", "scalar", "rounded")

_Item = TypeVar("_Item")
Subject = Program | Definition | Family | Kernel | Loop | Carry | Schedule


@dataclass(frozen=True)
class Fault:
    message: str
    subject: Subject


def region_faults(region: Region) -> Iterator[Fault]:
    program = region.program
    yield from _program_faults(program)
    order = [*program.inputs, *(definition.tensor for definition in program.definitions)]
    for variant in region.variants:
        if variant.tensor not in order[len(program.inputs) :]:
            yield Fault(f"is a form of '{variant.tensor}', which the program does not define", variant)
        yield from _definition_faults(variant, {})
        yield from _reading_faults(variant, order, program.scalars)
    for family in region.families:
        yield from family_faults(family, program)
    later = {tensor for results in region.groups for tensor in results}
    for results, families in region.groups.items():
        later -= set(results)
        for family in families:
            own = {tensor for kernel in family.kernels for tensor in kernel.outputs}
            for tensor in (tensor for kernel in family.kernels for tensor in kernel.inputs):
                if tensor in later - own:
                    yield Fault(f"reads '{tensor}', which only a later family computes", family)
        if families[-1].when is not None:
            yield Fault("is the last for its results, so it must have no condition", families[-1])


def family_faults(family: Family, program: Program) -> Iterator[Fault]:
    defined = {definition.tensor for definition in program.definitions}
    stored = [tensor for kernel in family.kernels for tensor in kernel.outputs]
    for tensor in family.results:
        if tensor not in defined:
            yield Fault(f"has the result '{tensor}', which the program does not define", family)
        if tensor not in stored:
            yield Fault(f"never stores its result '{tensor}'", family)
    for tensor in _repeated([*program.inputs, *stored]):
        yield Fault(f"stores '{tensor}', which is an input or is already stored", family)
    if family.when is not None:
        varies = family.when.free or any(node.op in ("load", "state") for node in walk(family.when))
        if varies or family.when.dtype is not DType.BOOL:
            yield Fault("has a condition that is not a truth value of run-time sizes alone", family)

    readable = {*program.inputs, *defined} - set(stored)
    scalars = {*program.scalars, *(kernel.split.part.extent for kernel in family.kernels if kernel.split)}
    for kernel in family.kernels:
        yield from kernel_faults(kernel)
        for tensor in kernel.inputs:
            if tensor not in readable:
                yield Fault(f"reads '{tensor}', which is no input and which no earlier kernel stores", kernel)
        extents = [loop.axis.extent for loop in kernel.loops if isinstance(loop.axis.extent, Term)]
        for node in walk(*kernel.terms, *extents):
            if node.op in ("size", "scalar") and node not in scalars:
                yield Fault(f"uses '{node}', which is not among the program's scalars", kernel)
        readable.update(kernel.outputs)


def kernel_faults(kernel: Kernel) -> Iterator[Fault]:
    loop_axes = dict.fromkeys(loop.axis for loop in kernel.loops)
    for loop in kernel.loops:
        if loop.axis in kernel.grid:
            yield Fault(f"walks along '{loop.axis}', which is in the grid", loop)
    # A schedule gives tile sizes by name.
    for name in _repeated(axis.name for axis in (*kernel.grid, *loop_axes)):
        yield Fault(f"tiles two axes named '{name}'", kernel)
    if not kernel.all_stores:
        yield Fault("stores nothing", kernel)
    for store in kernel.all_stores:
        for axis in kernel.grid:
            if axis not in store.axes:
                yield Fault(f"lacks the grid's axis '{axis}', so several blocks would write one place", store)
    if split := kernel.split:
        if split.axis not in loop_axes:
            yield Fault(f"splits '{split.axis}', which is the axis of none of its loops", kernel)
        if split.part not in kernel.grid:
            yield Fault(f"splits over '{split.part}', which is not in its grid", kernel)

    states: dict[str, Term] = {}
    for loop in kernel.loops:
        yield from _loop_faults(loop, kernel, states)
        states |= {carry.state.attr: carry.state for carry in loop.carries}
    for store in kernel.stores:
        yield from _definition_faults(store, states)
    for node in walk(*kernel.terms):
        # A block can load all of a grid's axis again, but its states hold only its own tile.
        if node.is_reduction and node.attr in kernel.grid and _varies_by_state(node.args[0], node.attr):
            yield Fault(f"reduces a state over the grid's axis '{node.attr}', which a block tiles", kernel)
    if kernel.schedule:
        yield from (Fault(message, kernel.schedule) for message in _schedule_faults(kernel.schedule, kernel))


def convention_faults(kernel: Kernel) -> Iterator[Fault]:
    """Where a kernel has a meaning, but not the form that the back ends rely on."""
    for node in walk(*kernel.terms):
        if node.dtype.is_float and node.dtype.bits < 32 and node.op not in _IN_ANY_TYPE:
            yield Fault(f"computes '{node.op}' in {node.dtype}, not in f32", kernel)
    for loop in kernel.loops:
        for carry in loop.carries:
            if tile_reduction(carry.update, loop.axis) is None:
                yield Fault(f"does not combine its state with a reduction over '{loop.axis}'", carry)


def _program_faults(program: Program) -> Iterator[Fault]:
    tensors = [*program.inputs, *(definition.tensor for definition in program.definitions)]
    for name in _repeated(tensor.name for tensor in tensors):
        yield Fault(f"takes or defines two tensors named '{name}'", program)
    for tensor in program.outputs:
        if tensor not in tensors:
            yield Fault(f"never defines its output '{tensor}'", program)
    for position, definition in enumerate(program.definitions, len(program.inputs)):
        yield from _definition_faults(definition, {})
        yield from _reading_faults(definition, tensors[:position], program.scalars)


def _reading_faults(
    definition: Definition, tensors: Collection[Tensor], scalars: Collection[Term]
) -> Iterator[Fault]:
    for tensor in tensors_of(definition.term):
        if tensor not in tensors:
            yield Fault(f"reads '{tensor}', which is no input and is not defined before it", definition)
    for scalar in scalars_of(definition):
        if scalar not in scalars:
            yield Fault(f"uses '{scalar}', which is not among the program's scalars", definition)


def _definition_faults(definition: Definition, states: dict[str, Term]) -> Iterator[Fault]:
    tensor, term = definition.tensor, definition.term
    for axis in _repeated(definition.axes):
        yield Fault(f"lists the axis '{axis}' twice", definition)
    if term.dtype is not tensor.dtype:
        yield Fault(f"gives {term.dtype} to '{tensor}', which holds {tensor.dtype}", definition)
    points, elements = volume(definition.extents), volume(tensor.shape)
    if isinstance(points, int) and isinstance(elements, int) and points != elements:
        yield Fault(f"has axes of {points} points for the {elements} elements of '{tensor}'", definition)
    yield from _term_faults([term], definition.axes, states, definition)


def _loop_faults(loop: Loop, kernel: Kernel, earlier: dict[str, Term]) -> Iterator[Fault]:
    own = {carry.state.attr: carry.state for carry in loop.carries}
    for name in _repeated([*earlier, *(carry.state.attr for carry in loop.carries)]):
        yield Fault(f"carries the state '{name}' a second time", loop)
    # A block has one point of a split's part, so its states need not list that axis.
    part = [kernel.split.part] if kernel.split else []
    for carry in loop.carries:
        state = carry.state
        if state.op != "state" or any(arg.op != "axis" for arg in state.args):
            yield Fault("must carry a state whose indices are plain axes", carry)
            continue
        if loop.axis in state.free:
            yield Fault(f"gives the state '{state.attr}' its loop's axis '{loop.axis}'", carry)
        for role in ("initial", "update", "meaning"):
            if (dtype := getattr(carry, role).dtype) is not state.dtype:
                yield Fault(f"carries {state.dtype}, but its {role} is {dtype}", carry)
        yield from _term_faults([carry.initial], [*state.free, *part], earlier, carry)
        yield from _term_faults([carry.update, carry.meaning], [*state.free, *part], earlier | own, carry)
    for store in loop.stores:
        if loop.axis not in store.axes:
            yield Fault(f"lacks its loop's axis '{loop.axis}', so every step would write one place", store)
        yield from _definition_faults(store, earlier)
    if loop.window:
        if loop.stores:
            yield Fault("has both a window and stores, which it would skip", loop)
        for end in loop.window:
            if end.dtype is not DType.INDEX or not end.free <= set(kernel.grid):
                yield Fault(f"has the window's end {end}, which is no index over the grid's axes", loop)
        yield from _term_faults(loop.window, kernel.grid, {}, loop)


def _term_faults(
    terms: Collection[Term], axes: Collection[Axis], states: dict[str, Term], subject: Subject
) -> Iterator[Fault]:
    for axis in ordered({axis for term in terms for axis in term.free} - set(axes)):
        yield Fault(f"leaves the axis '{axis}' unbound: list it, or reduce over it", subject)
    for node in walk(*terms):
        if is_ranking(node) != any(arg.op == "ranked" for arg in node.args):
            yield Fault("has 'ranked' anywhere but as the body of each 'nth' and 'argnth'", subject)
        if node.op != "state":
            continue
        if (carried := states.get(node.attr)) is None:
            yield Fault(f"uses the state '{node.attr}' where no loop has computed it", subject)
        elif carried.dtype is not node.dtype or len(carried.args) != len(node.args):
            yield Fault(
                f"uses {node}: {node.dtype}, but the loop carries {carried}: {carried.dtype}", subject
            )


def _schedule_faults(schedule: Schedule, kernel: Kernel) -> Iterator[str]:
    names = dict.fromkeys(axis.name for axis in (*kernel.grid, *(loop.axis for loop in kernel.loops)))
    for name in names:
        if name not in schedule.tiles:
            yield f"has no tile size for '{name}'"
    for name, tile in schedule.tiles.items():
        if name not in names:
            yield f"has a tile size for '{name}', which is neither in the grid nor the axis of a loop"
        if tile < 1:
            yield f"has the tile size {tile} for '{name}'; it must be at least 1"
    if schedule.parts < 1 or (schedule.parts > 1 and not kernel.split):
        yield f"has {schedule.parts} parts; it must have at least 1, and more only with a split"
    if kernel.split and schedule.tiles.get(kernel.split.part.name, 1) != 1:
        yield f"must have the tile size 1 for '{kernel.split.part}', the part of the split"


def _varies_by_state(term: Term, axis: Axis) -> bool:
    return any(node.op == "state" and axis in node.free for node in walk(term))


def _repeated(items: Iterable[_Item]) -> list[_Item]:
    return [item for item, count in Counter(items).items() if count > 1]
