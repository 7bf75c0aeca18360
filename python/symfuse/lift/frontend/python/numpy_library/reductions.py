"""NumPy's reductions and scans."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from functools import partial

from symfuse.algebra import DType, Term, apply, cast, const, identity, index, select
from symfuse.lift.frontend.builder import Place
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import ONE, Grid, Point, points
from symfuse.lift.frontend.python.numpy_library.arrangement import Arrangement
from symfuse.lift.frontend.python.numpy_library.elementwise import Elementwise, extreme
from symfuse.lift.frontend.python.values import Value


class Reductions(Elementwise, Arrangement):
    def _reduce(self, name: str, array: Value, axis: Value, keepdims: Value) -> Value:
        grid, axes = self._axes(array, axis, masked=True)
        dtype = self.out.sample(grid).dtype
        keeps = keepdims is not None and bool(self._constant(keepdims, "'keepdims'"))
        if name in ("max", "min"):
            start = const(name == "min", dtype) if dtype is DType.BOOL else identity(name, dtype)
            return self.arrays.reduce(grid, axes, keeps, start, partial(extreme, f"{name}imum"))
        start = identity(name, arithmetic.join(dtype, DType.I64))
        operator = ast.Add() if name == "sum" else ast.Mult()
        return self.arrays.reduce(grid, axes, keeps, start, partial(self.operate, operator))

    def numpy_sum(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._reduce("sum", a, axis, keepdims)

    def numpy_prod(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._reduce("prod", a, axis, keepdims)

    def numpy_max(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._reduce("max", a, axis, keepdims)

    def numpy_min(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._reduce("min", a, axis, keepdims)

    def numpy_any(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._reduce("max", self.arrays.elementwise(arithmetic.truth, a), axis, keepdims)

    def numpy_all(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._reduce("min", self.arrays.elementwise(arithmetic.truth, a), axis, keepdims)

    def _average(self, a: Value, axis: Value, keepdims: Value, lost: Value = None) -> Value:
        grid, axes = self._axes(a, axis, masked=True)
        count = math.prod((grid.shape[place] for place in axes), start=ONE)
        count = self.out.position(self.numpy_sum(grid.mask)) if grid.mask else count
        count = count if lost is None else apply("maximum", count - self.out.position(lost), 0)
        total = self.numpy_sum(self._each("float64", grid), axis, keepdims=keepdims)
        return self.arrays.elementwise(lambda element: element / cast(count, DType.F64), total)

    def numpy_mean(self, a: Value, axis: Value = None, *, keepdims: Value = None) -> Value:
        return self._average(a, axis, keepdims)

    def numpy_var(self, a: Value, axis: Value = None, *, ddof: Value = None, keepdims: Value = None) -> Value:
        mean = self._average(a, axis, None if axis is None else const(True, DType.BOOL))
        squares = self.arrays.elementwise(
            lambda x, m: (cast(x, m.dtype) - m) * (cast(x, m.dtype) - m), a, mean
        )
        return self._average(squares, axis, keepdims, ddof)

    def numpy_std(self, a: Value, axis: Value = None, *, ddof: Value = None, keepdims: Value = None) -> Value:
        return self._each("sqrt", self.numpy_var(a, axis, ddof=ddof, keepdims=keepdims))

    def numpy_norm(self, x: Value, *, axis: Value = None, keepdims: Value = None) -> Value:
        squares = self._each("square", self._each("float64", self._axes(x, axis)[0]))
        return self._each("sqrt", self.numpy_sum(squares, axis, keepdims=keepdims))

    def numpy_trace(self, a: Value) -> Value:
        return self.numpy_sum(self.numpy_diag(self.arrays.grid(a, 2)))

    def _line(self, a: Value, axis: Value) -> tuple[Grid, int]:
        """An array with one axis moved to the end, and where that was."""
        grid, axes = self._axes(self.numpy_flatten(a) if axis is None else a, axis)
        if len(axes) != 1:
            raise self.out.refuse("one axis is needed here")
        return grid.permuted([*(place for place in range(grid.rank) if place != axes[0]), axes[0]]), axes[0]

    def _position(self, a: Value, axis: Value, name: str) -> Value:
        """A NaN beats every number, and the first of equals wins."""
        grid, _ = self._line(a, axis)

        def first(outer: Point, score: Callable[[Term], Term]) -> Term:
            best, at = (
                self.out.local("the best", score(self.out.sample(grid)).dtype),
                self.out.local("the position", DType.I64),
            )
            self.out.store(best, identity(name, best.tensor.dtype))
            self.out.store(at, index(0))
            with self.out.counted(grid.shape[-1]) as position:
                element = score(grid.value((*outer, position)))
                beats = element > best.value if name == "max" else element < best.value
                self.out.store(at, select(beats, cast(position, DType.I64), at.value))
                self.out.store(best, select(beats, element, best.value))
            return at.value

        def element(outer: Point) -> Term:
            found = first(outer, lambda x: arithmetic.common(x)[0])
            if not self.out.sample(grid).dtype.is_float:
                return found
            spoiled = first(
                outer, lambda x: select(apply("ne", x, x), const(name == "max", DType.I64), name == "min")
            )
            suspect = grid.value((*outer, index(spoiled)))
            return select(apply("ne", suspect, suspect), spoiled, found)

        return self.arrays.tabulate(grid.shape[:-1], element)

    def numpy_argmax(self, a: Value, axis: Value = None) -> Value:
        return self._position(a, axis, "max")

    def numpy_argmin(self, a: Value, axis: Value = None) -> Value:
        return self._position(a, axis, "min")

    def numpy_cumsum(self, a: Value, axis: Value = None) -> Value:
        grid, place = self._line(a, axis)
        zero = const(0, arithmetic.join(self.out.sample(grid).dtype, DType.I64))
        totals = self.out.view(self.out.allocate(grid.shape, zero.dtype))
        with points(self.out, grid.shape[:-1]) as outer:

            def step(total: Term, inner: Point) -> Term:
                element, total = (
                    totals.at((*outer, *inner)),
                    self.operate(ast.Add(), total, grid.value((*outer, *inner))),
                )
                assert isinstance(element, Place)
                self.out.put(element, total)
                return total

            self.arrays.fold(grid.shape[-1:], zero, step)
        return totals.permuted([*range(place), grid.rank - 1, *range(place, grid.rank - 1)])
