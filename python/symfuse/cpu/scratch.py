"""Where a plan's buffers lie in a worker's local memory. Sizes may be NumPy arrays, one entry a schedule."""

from collections.abc import Mapping
from typing import Any

from symfuse.algebra import Axis, DType, Term
from symfuse.cpu.core import LINE_BYTES, Core
from symfuse.cpu.dots import in_words
from symfuse.cpu.plan import Buffer, Sweep, VectorPlan, flattened
from symfuse.cpu.registers import MOST_ROWS, panel_vectors

# In vectors: the elements of one vector of words.
_LONGEST_READ = 4


def held_type(dtype: DType) -> DType:
    """The type in which registers hold a value: narrow floats are widened, and so are 4-bit integers."""
    if dtype.is_float:
        return DType.F32 if dtype.bits < 32 else dtype
    return {DType.I4: DType.I32, DType.U4: DType.U32}.get(dtype, dtype)


def buffer_type(dtype: DType) -> DType:
    return {DType.BOOL: DType.U32, DType.INDEX: DType.I64}.get(dtype) or held_type(dtype)


def row_length(buffer: Buffer, tiles: Mapping[Axis, Any], core: Core) -> Any:
    """Elements from one row to the next. Rows hold whole vectors, so that scratch needs no masks."""
    if buffer.lane is None:
        return core.lanes
    vectors = -(-tiles[buffer.lane] // core.lanes)
    if buffer.panels:
        return (vectors + -vectors % panel_vectors(vectors, core)) * core.lanes
    # Rows a multiple of 1 KB apart would crowd into a few cache sets.
    return vectors * core.lanes + (vectors * core.lanes % 256 == 0) * (LINE_BYTES // 4)


def buffer_bytes(leaf: Term, buffer: Buffer, tiles: Mapping[Axis, Any], core: Core) -> Any:
    elements = row_length(buffer, tiles, core)
    for axis in buffer.axes[:-1]:
        elements = elements * (MOST_ROWS if axis == buffer.narrow else tiles[axis])
    elements = elements + buffer.overread * _LONGEST_READ * core.lanes
    return -(-elements * (buffer_type(leaf.dtype).bits // 8) // LINE_BYTES) * LINE_BYTES


def allotted_bytes(leaf: Term, buffer: Buffer, tiles: Mapping[Axis, Any], core: Core) -> Any:
    """As `buffer_bytes`, for tiles that count no axis in words."""
    return buffer_bytes(leaf, buffer, in_words(tiles, buffer.words), core)


def square_bytes(plan: VectorPlan, core: Core) -> int:
    """Room for as many squares of lanes by lanes as the plan's transposes need at once."""
    sweeps = (step if isinstance(step, Sweep) else step.panel for step in flattened(plan.steps))
    return 4 * core.lanes**2 * max((len(sweep.crossed) for sweep in sweeps if sweep), default=0)


def buffer_types(plan: VectorPlan) -> list[DType]:
    return list(dict.fromkeys([DType.F32, *(buffer_type(leaf.dtype) for leaf in plan.buffers)]))


def total_bytes(plan: VectorPlan, tiles: Mapping[Axis, Any], core: Core) -> Any:
    """All that a block asks for, with room to align it."""
    fixed = square_bytes(plan, core) + 2 * LINE_BYTES * len(buffer_types(plan))
    tiles = plan.with_joints(tiles)
    return fixed + sum(allotted_bytes(leaf, buffer, tiles, core) for leaf, buffer in plan.buffers.items())
