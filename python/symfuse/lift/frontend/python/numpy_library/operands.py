"""What every NumPy function starts from: the call's surroundings, and its axes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from symfuse.algebra import Term
from symfuse.lift.frontend.python.arrays import Arrays
from symfuse.lift.frontend.python.grid import Grid
from symfuse.lift.frontend.python.library import Library
from symfuse.lift.frontend.python.values import Objects, Value


@dataclass(frozen=True)
class Operands:
    """`operate` is an operator on two elements."""

    out: Objects
    scalars: Library
    operate: Callable[[ast.operator, Term, Term], Term]

    @property
    def arrays(self) -> Arrays:
        return Arrays(self.out)

    def _constant(self, value: Value, what: str) -> int:
        if (number := self.out.number(value)).op != "const" or number.dtype.is_float:
            raise self.out.refuse(f"{what} must be written as a plain integer")
        return int(number.attr)

    def _axes(self, array: Value, axis: Value, masked: bool = False) -> tuple[Grid, list[int]]:
        if axis is None:
            grid = self.arrays.grid(array, masked=masked)
            grid = grid if grid.rank else self.arrays.operand(array)
            return grid, list(range(grid.rank))
        axes = [self._constant(item, "an axis") for item in (axis if isinstance(axis, tuple) else (axis,))]
        if (grid := self.arrays.grid(array)).rank == 0:
            # An axis is seldom named for a vector.
            self.out.deepen(self.out.sample(grid), 0, 2)
        grid = self.arrays.grid(array, max(-item if item < 0 else item + 1 for item in axes or [0]))
        return grid, [item % grid.rank for item in axes]
