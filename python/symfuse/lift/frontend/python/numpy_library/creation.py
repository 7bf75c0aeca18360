"""NumPy's functions that make, copy, convert or fill an array."""

from __future__ import annotations

from dataclasses import replace

from symfuse.algebra import DType, Term, apply, cast, index, select
from symfuse.lift.frontend.builder import Sequence
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import ONE, Grid, Point
from symfuse.lift.frontend.python.library import span
from symfuse.lift.frontend.python.numpy_library.operands import Operands
from symfuse.lift.frontend.python.values import Imported, Value


class Creation(Operands):
    def numpy_astype(self, a: Value, dtype: Value) -> Value:
        element = self.scalars.element_type(dtype)
        is_single = dtype == Imported("numpy.float32")

        def converted(x: Term) -> Term:
            return (
                arithmetic.truth(x)
                if element is DType.BOOL
                else cast(cast(x, DType.F32) if is_single else x, element)
            )

        return self.arrays.elementwise(converted, a)

    def numpy_copy(self, a: Value) -> Value:
        return self.out.kept(replace(self.arrays.grid(a, 1), base=None))

    def numpy_array(self, a: Value, dtype: Value = None) -> Value:
        a = self.scalars.collect(a, self.scalars.site) if isinstance(a, tuple) else a
        return self.numpy_copy(a if dtype is None else self.numpy_astype(self.arrays.grid(a, 1), dtype))

    def numpy_asarray(self, a: Value) -> Value:
        is_list = isinstance(a, Sequence) and self.out.view(a).base not in self.out.ndarrays
        return self.numpy_copy(a) if is_list else self.arrays.grid(a, 1)

    def numpy_fill(self, a: Value, value: Value) -> None:
        self.arrays.assign(self.arrays.grid(a, 1), self.out.number(value))

    def numpy_eye(self, n: Value, m: Value = None, *, dtype: Value = None) -> Value:
        shape = tuple(self.out.length(length) for length in (n, n if m is None else m))
        ones = Grid(shape, lambda point: cast(apply("eq", *point), DType.F64))
        return ones if dtype is None else self.numpy_astype(ones, dtype)

    def numpy_arange(
        self, first: Value, second: Value = None, third: Value = None, *, dtype: Value = None
    ) -> Value:
        start, stop = map(self.out.position, (index(0), first) if second is None else (first, second))
        step = ONE if third is None else self.out.position(third)
        numbers = Grid(
            (span(self.out, start, stop, step),), lambda point: cast(start + point[0] * step, DType.I64)
        )
        return numbers if dtype is None else self.numpy_astype(numbers, dtype)

    def numpy_linspace(
        self, start: Value, stop: Value, num: Value = None, endpoint: Value = None, *, dtype: Value = None
    ) -> Value:
        low, high = (cast(self.out.number(end), DType.F64) for end in (start, stop))
        count = self.out.length(index(50) if num is None else num)
        is_closed = endpoint is None or bool(self._constant(endpoint, "'endpoint'"))
        step = (high - low) / cast(apply("maximum", count - int(is_closed), 1), DType.F64)
        floors = dtype is not None and self.scalars.element_type(dtype) is DType.I64

        def element(point: Point) -> Term:
            number = cast(point[0], DType.F64) * step + low
            number = select((point[0] > 0) & (point[0] >= count - 1), high, number) if is_closed else number
            return apply("floor", number) if floors else number

        numbers = Grid((count,), element)
        return numbers if dtype is None else self.numpy_astype(numbers, dtype)
