"""Which loads the tensor memory accelerator (TMA) can make, and the tensor map of each."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from symfuse.algebra import Axis, Term, index, indices, ordered, substitute
from symfuse.algebra.sliding import windows
from symfuse.cuda.access import VECTOR_BYTES
from symfuse.tile.program import Load, Sizes

MAP_BYTES = 128
LONGEST_SIDE = 256
_MOST_RANK = 5
_MOST_COORDINATE = (1 << 31) - 1
# With so many bytes a step, a coordinate that run-time sizes leave open fits any tensor in a GPU's memory.
_LEAST_OPEN_STRIDE = 128
_MOST_STRIDE_BYTES = 1 << 40


@dataclass(frozen=True)
class Boxed:
    """A load as a tensor with these `extents`, the contiguous dimension first, and zeros around it.

    A tile starts at the `corner`, and along each dimension spans one of the `sides`, or a single index.
    `strides` are those of the dimensions after the first, in bytes, and `start` is the first element's byte.
    """

    load: Term
    sides: tuple[Axis | None, ...]
    extents: tuple[Term, ...]
    corner: tuple[Term, ...]
    strides: tuple[int, ...]
    start: int = 0

    @property
    def axes(self) -> list[Axis]:
        return [axis for axis in self.sides if axis]


def boxed(load: Term, sizes: Sizes, grid: Collection[Axis]) -> Boxed | None:
    if load.dtype.bits not in (8, 16, 32) or Load.of(load).is_indirect:
        return None
    return _along_axes(load, sizes) or (_in_tensor(load, sizes, grid) if windows(load) else None)


def _in_tensor(load: Term, sizes: Sizes, grid: Collection[Axis]) -> Boxed | None:
    """A window's tile as a box of the tensor itself, so that its padding arrives as zeros.

    Past the ragged end of a shifted axis there may be more of the tensor, so nothing may reduce that axis.
    """
    shape, corner, size = load.attr.shape[::-1], load.args[::-1], int(load.dtype.bytes)
    tiled = [[axis for axis in at.free if sizes[axis] > 1] for at in corner]
    sides = tuple(own[0] if own else None for own in tiled)
    if len(shape) > _MOST_RANK or len({*sides} - {None}) != sum(map(len, tiled)) or sides[0] is None:
        return None
    for axis, at, extent in zip(sides, corner, shape):
        is_plain = axis is None or (at is index(axis) and extent == axis.extent)
        if axis and not is_plain and (axis not in grid or indices.stride(at, axis) != 1):
            return None
    if not all(isinstance(extent, int) and 0 < extent <= _MOST_COORDINATE for extent in shape[:-1]):
        return None
    strides = tuple(size * math.prod(shape[:place]) for place in range(1, len(shape)))
    is_aligned = all(number % VECTOR_BYTES == 0 for number in (*strides, sizes[sides[0]] * size))
    if not strides or not is_aligned or corner[0] is not index(sides[0]) or strides[-1] >= _MOST_STRIDE_BYTES:
        return None
    is_bounded = all(max(map(abs, at.bounds)) < _MOST_COORDINATE for at in corner[:-1])
    is_bounded &= corner[-1].bounds[1] < _MOST_COORDINATE or strides[-1] >= _LEAST_OPEN_STRIDE
    # A map cannot be empty, and would then have one row of a tensor that has none.
    is_there = (isinstance(shape[-1], int) and shape[-1] > 0) or indices.below(corner[-1], shape[-1])
    return Boxed(load, sides, (*map(index, shape),), corner, strides) if is_bounded and is_there else None


def _along_axes(load: Term, sizes: Sizes) -> Boxed | None:
    """Each axis that the tile spans is a dimension of its own length, so what lies past a ragged end arrives
    as zeros. All that is the same for the whole tile is one more dimension, the *plane*."""
    node, size = Load.of(load), int(load.dtype.bytes)
    if node.checks:
        return None
    steps = {axis: indices.stride(node.address, axis) for axis in ordered(load.free) if sizes[axis] > 1}
    fixed = {axis: step for axis, step in steps.items() if isinstance(step, int) and step > 0}
    axes = tuple(sorted(fixed, key=fixed.__getitem__))
    if len(fixed) != len(steps) or len(axes) not in (1, 2) or fixed[axes[0]] != 1:
        return None
    rest = indices.polynomial(substitute(node.address, dict.fromkeys(axes, index(0))))
    start, step = rest.pop((), 0), math.gcd(*rest.values())
    plane = indices.from_polynomial({part: times // step for part, times in rest.items()}) if rest else None
    strides = tuple(size * stride for stride in (*map(fixed.__getitem__, axes[1:]), *[step] * bool(rest)))
    is_aligned = all(number % VECTOR_BYTES == 0 for number in (*strides, start * size, sizes[axes[0]] * size))
    is_bounded = plane is None or plane.bounds[0] >= 0
    is_bounded &= plane is None or plane.bounds[1] < _MOST_COORDINATE or step * size >= _LEAST_OPEN_STRIDE
    is_bounded &= all(axis.extent <= _MOST_COORDINATE for axis in axes if isinstance(axis.extent, int))
    if not (is_aligned and is_bounded and start >= 0 and max(strides, default=0) < _MOST_STRIDE_BYTES):
        return None
    extents, corner = tuple(index(axis.extent) for axis in axes), tuple(map(index, axes))
    if plane is None:
        return Boxed(load, axes, extents, corner, strides, start * size)
    planes = (index(indices.volume(load.attr.shape)) + (step - 1)) // step
    planes = index(int(plane.bounds[1]) + 1) if plane.bounds[1] < _MOST_COORDINATE else planes
    return Boxed(load, (*axes, None), (*extents, planes), (*corner, plane), strides, start * size)
