"""Which loads the tensor memory accelerator (TMA) can make, and the tensor map of each."""

import math
from dataclasses import dataclass

from symfuse.algebra import Axis, Size, Term, index, indices, ordered, substitute, walk
from symfuse.cuda.access import VECTOR_BYTES
from symfuse.tile.program import Load, Sizes, is_leaf

MAP_BYTES = 128
LONGEST_SIDE = 256
_MOST_COORDINATE = (1 << 31) - 1
# With so many bytes a step, a coordinate that run-time sizes leave open fits any tensor in a GPU's memory.
_LEAST_OPEN_STRIDE = 128
_MOST_STRIDE_BYTES = 1 << 40


@dataclass(frozen=True)
class Boxed:
    """A load as a tensor with a dimension for each of the `axes` that its tile spans, the contiguous first.

    Each is as long as its axis, so what lies past a ragged end arrives as zeros. All that is the same for
    the whole tile is one more dimension, with the coordinate `plane`. `strides` are those of the dimensions
    after the first, in bytes, and `start` is the first element's byte.
    """

    load: Term
    axes: tuple[Axis, ...]
    plane: Term | None
    strides: tuple[int, ...]
    start: int

    @property
    def extents(self) -> list[Term]:
        planes: list[Size] = []
        if self.plane is not None and self.plane.bounds[1] < _MOST_COORDINATE:
            planes.append(int(self.plane.bounds[1]) + 1)
        elif self.plane is not None:
            step = self.strides[-1] // int(self.load.dtype.bytes)
            planes.append((index(indices.volume(self.load.attr.shape)) + (step - 1)) // step)
        return [*map(index, [*(axis.extent for axis in self.axes), *planes])]

    @property
    def corner(self) -> list[Term]:
        return [*map(index, self.axes), *([] if self.plane is None else [self.plane])]


def boxed(load: Term, sizes: Sizes) -> Boxed | None:
    node, size = Load.of(load), int(load.dtype.bytes)
    if node.checks or load.dtype.bits not in (8, 16, 32) or any(map(is_leaf, walk(node.address))):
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
    return Boxed(load, axes, plane, strides, start * size)
