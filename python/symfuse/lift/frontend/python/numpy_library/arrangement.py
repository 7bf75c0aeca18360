"""NumPy's functions that move, select or join elements, and compute none."""

from __future__ import annotations

import math
from functools import partial

from symfuse.algebra import Term, apply, index, indices, select
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import ONE, Grid, Point
from symfuse.lift.frontend.python.numpy_library.operands import Operands
from symfuse.lift.frontend.python.values import Value
from symfuse.lift.statements import Expect


class Arrangement(Operands):
    def numpy_diag(self, v: Value) -> Value:
        if (grid := self.arrays.operand(v)).rank == 1:
            return Grid(grid.shape * 2, lambda point: select(apply("eq", *point), grid.value(point[:1]), 0))
        if grid.rank > 2:
            raise self.out.refuse("a diagonal needs a vector or a matrix")
        return grid.seen_as([apply("minimum", *grid.shape)], lambda point: point * 2)

    def numpy_triu(self, m: Value, k: Value = None) -> Value:
        grid, shift = self.arrays.grid(m, 2), index(0) if k is None else self.out.position(k)
        return Grid(grid.shape, lambda point: select(point[-1] - point[-2] >= shift, grid.value(point), 0))

    def numpy_tril(self, m: Value, k: Value = None) -> Value:
        grid, shift = self.arrays.grid(m, 2), index(0) if k is None else self.out.position(k)
        return Grid(grid.shape, lambda point: select(point[-1] - point[-2] <= shift, grid.value(point), 0))

    def numpy_transpose(self, a: Value, *order: Value, axes: Value = None) -> Value:
        listed = axes if axes is not None else order[0] if len(order) == 1 else order
        if listed in ((), None):
            grid = self.arrays.grid(a)
            grid = grid if grid.rank else self.arrays.grid(a, 2)
            return grid.permuted(range(grid.rank)[::-1])
        grid, places = self._axes(a, listed)
        if sorted(places) != list(range(grid.rank)):
            raise self.out.refuse("the axes do not match the array")
        return grid.permuted(places)

    def numpy_swapaxes(self, a: Value, axis1: Value, axis2: Value) -> Value:
        grid, (first, second) = self._axes(a, (axis1, axis2))
        return grid.permuted([{first: second, second: first}.get(place, place) for place in range(grid.rank)])

    def numpy_flip(self, m: Value, axis: Value = None) -> Value:
        grid, axes = self._axes(m, axis)
        return grid.seen_as(
            grid.shape,
            lambda point: [grid.shape[n] - 1 - at if n in axes else at for n, at in enumerate(point)],
        )

    def numpy_roll(self, a: Value, shift: Value, axis: Value = None) -> Value:
        grid, axes = self._axes(a, axis)
        if len(axes) != 1:
            raise self.out.refuse("'roll' needs one axis")
        steps, length = self.out.position(shift), grid.shape[axes[0]]
        rolled = grid.seen_as(
            grid.shape, lambda p: [(at - steps) % length if n in axes else at for n, at in enumerate(p)]
        )
        return Grid(grid.shape, rolled.value)

    def numpy_expand_dims(self, a: Value, axis: Value) -> Value:
        grid = self.arrays.grid(a, 1)
        place = self._constant(axis, "an axis") % (grid.rank + 1)
        return grid.seen_as(
            (*grid.shape[:place], ONE, *grid.shape[place:]), lambda p: p[:place] + p[place + 1 :]
        )

    def _reshaped(self, a: Value, lengths: list[Term]) -> Grid:
        grid, unknown = self.arrays.grid(a), index(-1)
        longer = [length for length in lengths if length is not ONE]
        if ONE in lengths:
            self.out.deepen(self.out.sample(grid), grid.rank, max(grid.rank, len(longer)))
        grid = self.arrays.grid(grid, 1)
        own = [length for length in grid.shape if length is not ONE]
        self.out.emit(*(Expect(length >= 0) for length in longer))
        if len(own) == len(longer) and (ONE in (*lengths, *grid.shape) or len(own) == 1):
            for ours, theirs in zip(own, longer):
                self.arrays.require_equal(ours, ours if theirs is unknown else theirs)
            remaining = iter(own)

            def source(point: Point) -> list[Term]:
                moving = iter(at for at, length in zip(point, lengths) if length is not ONE)
                return [index(0) if length is ONE else next(moving) for length in grid.shape]

            return grid.seen_as([ONE if length is ONE else next(remaining) for length in lengths], source)
        total, known = (
            math.prod((n for n in side if n is not unknown), start=ONE) for side in (grid.shape, lengths)
        )
        shape = [total // known if length is unknown else length for length in lengths]
        for length in (length for length in lengths if length is not unknown):
            self.out.require(length >= 0, "this length cannot be proved not to be negative")
        self.arrays.require_equal(total, math.prod(shape, start=ONE), "the numbers of elements")
        return grid.seen_as(shape, lambda point: indices.unflatten(indices.flatten(point, shape), grid.shape))

    def numpy_reshape(self, a: Value, first: Value, *rest: Value) -> Value:
        listed = first if isinstance(first, tuple) else (first, *rest)
        grid = self._reshaped(a, [self.out.snapshot(self.out.position(length)) for length in listed])
        # NumPy gives a view or a copy, as the strides allow, so neither may change while both are in use.
        return grid if grid.base is None else self.out.as_sequence(grid)

    def numpy_ravel(self, a: Value) -> Value:
        return self.numpy_reshape(a, index(-1))

    def numpy_flatten(self, a: Value) -> Value:
        grid = self._reshaped(a, [index(-1)])
        return Grid(grid.shape, grid.value)

    def numpy_concatenate(self, arrays: Value, axis: Value = None) -> Value:
        if not isinstance(arrays, tuple) or not arrays:
            raise self.out.refuse("the arrays to join must be written out in a tuple or a list")
        rank = max(self.arrays.grid(array, 1).rank for array in arrays)
        place = 0 if axis is None else self._constant(axis, "an axis")
        grids = [self.arrays.grid(array, max(rank, place + 1)) for array in arrays]
        place, shape = place % rank, list(grids[0].shape)
        shape[place] = sum((grid.shape[place] for grid in grids), index(0))
        dtype = arithmetic.join(*(self.out.sample(grid).dtype for grid in grids))
        joined, start = self.out.allocate(tuple(shape), dtype), index(0)
        for grid in grids:
            part = (*shape[:place], grid.shape[place], *shape[place + 1 :])
            self.arrays.assign(self.out.view(joined).seen_as(part, partial(_shifted, place, start)), grid)
            start += grid.shape[place]
        return joined

    def numpy_hstack(self, arrays: Value) -> Value:
        is_flat = not isinstance(arrays, tuple) or all(
            self.arrays.grid(array, 1).rank == 1 for array in arrays
        )
        return self.numpy_concatenate(arrays, index(0 if is_flat else 1))

    def numpy_vstack(self, arrays: Value) -> Value:
        grids = [self.arrays.grid(array, 1) for array in arrays] if isinstance(arrays, tuple) else []
        return self.numpy_concatenate(
            tuple(g if g.rank > 1 else self.numpy_expand_dims(g, index(0)) for g in grids)
        )

    def numpy_stack(self, arrays: Value, axis: Value = None) -> Value:
        listed, axis = arrays if isinstance(arrays, tuple) else (), index(0) if axis is None else axis
        return self.numpy_concatenate(tuple(self.numpy_expand_dims(array, axis) for array in listed), axis)


def _shifted(place: int, start: Term, point: Point) -> Point:
    return (*point[:place], point[place] + start, *point[place + 1 :])
