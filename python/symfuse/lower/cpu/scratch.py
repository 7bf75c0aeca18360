"""Where a plan's buffers lie in a worker's local memory. Sizes may be NumPy arrays, one entry a schedule."""

from collections.abc import Mapping
from typing import Any

from symfuse.algebra import Axis, DType, Term
from symfuse.lower.cpu.machine import LINE_BYTES, Machine
from symfuse.lower.cpu.plan import Buffer, Plan, Sweep, flattened
from symfuse.lower.cpu.registers import MOST_ROWS, panel_vectors


def held_type(dtype: DType) -> DType:
    """The type in which registers hold a value: narrow floats are widened, and so are 4-bit integers."""
    if dtype.is_float:
        return DType.F32 if dtype.bits < 32 else dtype
    return {DType.I4: DType.I32, DType.U4: DType.U32}.get(dtype, dtype)


def buffer_type(dtype: DType) -> DType:
    return {DType.BOOL: DType.U32, DType.INDEX: DType.I64}.get(dtype) or held_type(dtype)


def row_length(buffer: Buffer, tiles: Mapping[Axis, Any], machine: Machine) -> Any:
    """Elements from one row to the next. Rows hold whole vectors, so that scratch needs no masks."""
    if buffer.lane is None:
        return machine.lanes
    vectors = -(-tiles[buffer.lane] // machine.lanes)
    if buffer.panels:
        return (vectors + -vectors % panel_vectors(vectors, machine)) * machine.lanes
    # Rows a multiple of 1 KB apart would crowd into a few cache sets.
    return vectors * machine.lanes + (vectors * machine.lanes % 256 == 0) * (LINE_BYTES // 4)


def buffer_bytes(leaf: Term, buffer: Buffer, tiles: Mapping[Axis, Any], machine: Machine) -> Any:
    elements = row_length(buffer, tiles, machine)
    for axis in buffer.axes[:-1]:
        elements = elements * (MOST_ROWS if axis == buffer.narrow else tiles[axis])
    return -(-elements * (buffer_type(leaf.dtype).bits // 8) // LINE_BYTES) * LINE_BYTES


def square_bytes(plan: Plan, machine: Machine) -> int:
    """Room for as many squares of lanes by lanes as the plan's transposes need at once."""
    sweeps = (step if isinstance(step, Sweep) else step.panel for step in flattened(plan.steps))
    return 4 * machine.lanes**2 * max((len(sweep.crossed) for sweep in sweeps if sweep), default=0)


def buffer_types(plan: Plan) -> list[DType]:
    return list(dict.fromkeys([DType.F32, *(buffer_type(leaf.dtype) for leaf in plan.buffers)]))


def total_bytes(plan: Plan, tiles: Mapping[Axis, Any], machine: Machine) -> Any:
    """All that a block asks for, with room to align it."""
    fixed = square_bytes(plan, machine) + 2 * LINE_BYTES * len(buffer_types(plan))
    return fixed + sum(buffer_bytes(leaf, buffer, tiles, machine) for leaf, buffer in plan.buffers.items())
