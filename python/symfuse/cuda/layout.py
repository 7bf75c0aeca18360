"""A block's tile as a set of bits, and the ways to give those bits to threads.

Every tile size is a power of two, so a position in the block's tile is a string of bits: a few for each axis.
A *point* is such a string, as an integer. A *layout* says which bit of the position each bit of the thread's
number stands for: first the five of the lane, then those of the warp. A zero there means that the threads
that differ in that bit hold the same elements. The bits that no thread bit stands for count a thread's
registers. A value that lacks an axis simply lacks its bits, so a broadcast costs nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from symfuse.algebra import Axis

LANE_BITS = 5
WARPGROUP_BITS = 7


def log2(power: int) -> int:
    return power.bit_length() - 1


def next_power_of_two(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()


def bits_of(mask: int) -> list[int]:
    """The single bits of a mask, lowest first."""
    return [1 << at for at in range(mask.bit_length()) if mask >> at & 1]


def spanned(bits: Sequence[int]) -> list[int]:
    """Every point made of the bits, counting with the first as the lowest digit."""
    found = [0]
    for bit in bits:
        found += [point | bit for point in found]
    return found


@lru_cache(maxsize=1024)
def points(mask: int) -> Sequence[int]:
    return spanned(bits_of(mask))


class Layout(tuple[int, ...]):
    """A linear map over the field of two elements: entry i is the image of input bit i.

    It takes a thread's number to a point, or a point to an address in shared memory.
    """

    __slots__ = ()

    def __call__(self, number: int) -> int:
        image = 0
        for at, column in enumerate(self):
            image ^= column * (number >> at & 1)
        return image

    def compose(self, first: Layout) -> Layout:
        """The map that applies `first`, and then this one."""
        return Layout(map(self, first))

    def invert(self) -> Layout:
        """A map that takes each of this one's images back to an input that gives it."""
        # Gauss-Jordan: each pivot is set in its own image alone.
        rows: dict[int, tuple[int, int]] = {}
        for at, image in enumerate(self):
            source = 1 << at
            for pivot, row in rows.items():
                image, source = (image ^ row[0], source ^ row[1]) if image & pivot else (image, source)
            if pivot := image & -image:
                rows = {key: (x ^ image, y ^ source) if x & pivot else (x, y) for key, (x, y) in rows.items()}
                rows[pivot] = image, source
        return Layout(rows.get(1 << at, (0, 0))[1] for at in range(max(self, default=0).bit_length()))

    def compare(self, other: Layout) -> int:
        """The input bits on which two maps disagree. With none, a value need not move between threads."""
        return sum(1 << at for at, image in enumerate(self) if image != other[at])

    def restrict(self, mask: int) -> Layout:
        """The layout of a value that has only some of the bits."""
        return Layout([image & mask for image in self])

    def registers(self, mask: int) -> int:
        """The bits of a value that count one thread's elements."""
        return mask & ~sum(self)

    @property
    def rank(self) -> int:
        return sum(map(bool, self.invert()))

    @property
    def repeats(self) -> int:
        """The thread bits in which threads that hold the same elements differ."""
        return sum(1 << at for at, image in enumerate(self) if not image)


class BitSpace:
    """The bits of each axis, and the number of threads. A tile of a `listed` axis is any set of indices."""

    def __init__(self, sizes: Mapping[Axis, int], warps: int, listed: Collection[Axis] = ()) -> None:
        self.sizes, self.listed = dict(sizes), listed
        self.thread_bits = LANE_BITS + log2(warps)
        self._shifts: dict[Axis, int] = {}
        for axis in sizes:
            self._shifts[axis] = sum(log2(sizes[earlier]) for earlier in self._shifts)
        self._masks = {axis: size - 1 << self._shifts[axis] for axis, size in sizes.items()}
        static = {axis: axis.extent for axis in sizes if isinstance(axis.extent, int)}
        self._padded = [(axis, extent) for axis, extent in static.items() if extent < sizes[axis]]

    @property
    def everywhere(self) -> Layout:
        """The layout in which each thread holds the whole value."""
        return Layout([0] * self.thread_bits)

    def mask(self, axes: Iterable[Axis]) -> int:
        return sum(self._masks[axis] for axis in set(axes))

    def bits(self, axes: Iterable[Axis]) -> list[int]:
        """The bits of the axes, each axis's from the lowest up."""
        return [bit for axis in dict.fromkeys(axes) for bit in bits_of(self._masks[axis])]

    def axis_of(self, bit: int) -> Axis:
        return next(axis for axis, mask in self._masks.items() if mask & bit)

    def coordinate(self, point: int, axis: Axis) -> int:
        return (point & self._masks[axis]) >> self._shifts[axis]

    def is_ragged(self, axis: Axis) -> bool:
        """Whether some tile may reach past the end of the axis."""
        if axis in self.listed or not isinstance(axis.extent, int):
            return True
        return axis.extent % self.sizes[axis] != 0 or axis.extent == 0

    def live_points(self, mask: int) -> Sequence[int]:
        """The points of the mask, less those that are padding for every thread."""
        limits = [(self._masks[axis], extent << self._shifts[axis]) for axis, extent in self._padded]
        return [point for point in points(mask) if all(point & bits < limit for bits, limit in limits)]
