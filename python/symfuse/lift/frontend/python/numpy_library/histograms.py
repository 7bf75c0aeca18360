"""NumPy's histogram over bins of equal width."""

from __future__ import annotations

import ast

from symfuse.algebra import DType, Term, apply, cast, const, index, select
from symfuse.lift.frontend.builder import Place
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import Grid, points
from symfuse.lift.frontend.python.numpy_library.creation import Creation
from symfuse.lift.frontend.python.numpy_library.reductions import Reductions
from symfuse.lift.frontend.python.values import Value
from symfuse.lift.statements import If


class Histograms(Reductions, Creation):
    def numpy_histogram(
        self, a: Value, bins: Value = None, range: Value = None, *, weights: Value = None
    ) -> Value:
        samples = self.arrays.grid(self.numpy_flatten(a))
        amounts = self.arrays.grid(const(1, DType.I64) if weights is None else self.numpy_flatten(weights))
        amounts = amounts.spread(self.arrays.broadcast(samples.shape, amounts.shape))
        count = self.out.snapshot(index(10) if bins is None else self.out.position(bins))
        self.out.require(count > 0, "the number of bins cannot be proved positive")
        low, high = self._ends(samples, range)
        edges = self.arrays.grid(self.numpy_linspace(low, high, count + 1))
        zero = const(0, arithmetic.join(self.out.sample(amounts).dtype, DType.I64))
        totals = self.out.kept(Grid((count,), lambda _: zero))

        def clipped(place: Term) -> Term:
            return apply("maximum", apply("minimum", place, count - 1), 0)

        with points(self.out, samples.shape) as point:
            sample = cast(samples.value(point), DType.F64)
            with self.out.nested() as add:
                # Rounding may put the quotient one bin off, and it is the edges that decide.
                near = clipped(index(cast((sample - low) / (high - low) * cast(count, DType.F64), DType.I64)))
                beside = select(sample >= edges.value((near + 1,)), near + 1, near)
                total = self.arrays.grid(totals).at(
                    (clipped(select(sample < edges.value((near,)), near - 1, beside)),)
                )
                assert isinstance(total, Place)
                self.out.put(total, self.operate(ast.Add(), total.value, amounts.value(point)))
            self.out.emit(If((low <= sample) & (sample <= high), tuple(add)))
        return totals, self.out.kept(edges)

    def _ends(self, samples: Grid, given: Value) -> tuple[Term, Term]:
        """The outer edges, which are never equal."""
        if given is None:
            given = tuple(
                select(samples.shape[0] > 0, self.out.number(self._reduce(name, samples, None, None)), empty)
                for name, empty in (("min", 0), ("max", 1))
            )
        if not isinstance(given, tuple) or len(given) != 2:
            raise self.out.refuse("the range of a histogram must be written out as two numbers")
        low, high = (cast(self.out.number(end), DType.F64) for end in given)
        margin = select(apply("eq", low, high), const(0.5, DType.F64), 0)
        return self.out.snapshot(low - margin), self.out.snapshot(high + margin)
