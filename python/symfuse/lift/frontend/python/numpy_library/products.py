"""NumPy's products of vectors, matrices and tensors."""

from __future__ import annotations

import ast
from functools import partial

from symfuse.algebra import Term, const
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import Grid, Point
from symfuse.lift.frontend.python.numpy_library.arrangement import Arrangement
from symfuse.lift.frontend.python.numpy_library.elementwise import Elementwise
from symfuse.lift.frontend.python.values import Text, Value


class Products(Elementwise, Arrangement):
    def _contract(self, operands: list[Grid], labels: list[list[str]], kept: list[str]) -> Value:
        """A sum of products, with a label for each dimension."""
        lengths = {
            label: self.arrays.broadcast(
                *(
                    (n,)
                    for grid, own in zip(operands, labels)
                    for name, n in zip(own, grid.shape)
                    if name == label
                )
            )[0]
            for own in labels
            for label in own
        }
        summed = [label for label in lengths if label not in kept]
        dtype = arithmetic.join(*(self.out.sample(grid).dtype for grid in operands))

        def step(outer: Point, total: Term, inner: Point) -> Term:
            at = dict(zip((*kept, *summed), (*outer, *inner)))
            product, *others = (
                grid.spread(tuple(lengths[label] for label in own)).value(tuple(at[label] for label in own))
                for grid, own in zip(operands, labels)
            )
            for factor in others:
                product = self.operate(ast.Mult(), product, factor)
            return self.operate(ast.Add(), total, product)

        inner = tuple(lengths[label] for label in summed)
        return self.arrays.tabulate(
            tuple(lengths[label] for label in kept),
            lambda outer: self.arrays.fold(inner, const(0, dtype), partial(step, outer)),
        )

    def numpy_matmul(self, a: Value, b: Value) -> Value:
        left, right = self.arrays.operand(a, 2), self.arrays.operand(b, 2)
        batches = [[f"batch {place}" for place in range(2 - grid.rank, 0)] for grid in (left, right)]
        rows, columns = ["row"] * (left.rank > 1), ["column"] * (right.rank > 1)
        labels = [[*batches[0], *rows, "inner"], [*batches[1], "inner", *columns]]
        return self._contract([left, right], labels, [*max(batches, key=len), *rows, *columns])

    def numpy_dot(self, a: Value, b: Value) -> Value:
        if self.arrays.operand(b).rank > 2:
            raise self.out.refuse("'dot' of more than two dimensions is not supported; use '@'")
        return self.numpy_matmul(a, b)

    def numpy_inner(self, a: Value, b: Value) -> Value:
        return self.numpy_dot(a, self.numpy_transpose(self.arrays.operand(b)))

    def numpy_outer(self, a: Value, b: Value) -> Value:
        return self._elementwise("multiply", "outer", [self.numpy_flatten(a), self.numpy_flatten(b)])

    def numpy_einsum(self, formula: Value, *operands: Value, optimize: Value = None) -> Value:
        inputs, arrow, output = (
            (formula.text if isinstance(formula, Text) else "").replace(" ", "").partition("->")
        )
        labels = [list(own) for own in inputs.split(",")]
        grids = [self.arrays.grid(operand, len(own)) for operand, own in zip(operands, labels)]
        output = (
            output
            if arrow
            else "".join(sorted(label for label in inputs if inputs.count(label) == 1 and label != ","))
        )
        is_plain = inputs.replace(",", "").isalpha() and len(set(output) & set(inputs) - {","}) == len(output)
        if (
            not is_plain
            or len(operands) != len(labels)
            or [grid.rank for grid in grids] != list(map(len, labels))
        ):
            raise self.out.refuse("'einsum' needs a letter for each dimension of each operand")
        return self._contract(grids, labels, list(output))
