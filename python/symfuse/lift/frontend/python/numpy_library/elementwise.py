"""NumPy's functions of single elements, with their `outer` and `at`."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from symfuse.algebra import DType, Term, apply, cast, const, select
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import ONE, points
from symfuse.lift.frontend.python.numpy_library.operands import Operands
from symfuse.lift.frontend.python.values import Value

_OPERATORS: dict[str, ast.operator] = {
    "add": ast.Add(), "subtract": ast.Sub(), "multiply": ast.Mult(), "divide": ast.Div(),
    "true_divide": ast.Div(), "floor_divide": ast.FloorDiv(), "mod": ast.Mod(), "power": ast.Pow(),
}  # fmt: skip
_COMPARISONS: dict[str, ast.cmpop] = {
    "less": ast.Lt(), "less_equal": ast.LtE(), "greater": ast.Gt(), "greater_equal": ast.GtE(),
    "equal": ast.Eq(), "not_equal": ast.NotEq(),
}  # fmt: skip


def extreme(name: str, a: Term, b: Term) -> Term:
    is_logic = a.dtype is b.dtype is DType.BOOL
    return (
        apply("or" if name == "maximum" else "and", a, b)
        if is_logic
        else apply(name, *arithmetic.common(a, b))
    )


def _sign(x: Term) -> Term:
    return select(x > 0, 1, select(x < 0, -1, select(apply("eq", x, 0), 0, x)))


_ELEMENTWISE: dict[str, Callable[..., Term]] = {
    **{name: partial(arithmetic.compare, operator) for name, operator in _COMPARISONS.items()},
    "maximum": lambda a, b: extreme("maximum", a, b),
    "minimum": lambda a, b: extreme("minimum", a, b),
    "clip": lambda x, low, high: extreme("minimum", extreme("maximum", x, low), high),
    "where": lambda test, a, b: select(arithmetic.truth(test), *arithmetic.common(a, b, at_least=DType.BOOL)),
    "sign": lambda x: _sign(*arithmetic.common(x)),
    "logical_and": lambda a, b: arithmetic.truth(a) & arithmetic.truth(b),
    "logical_or": lambda a, b: arithmetic.truth(a) | arithmetic.truth(b),
    "logical_not": lambda a: ~arithmetic.truth(a),
    "float64": lambda x: cast(x, DType.F64),
    "float32": lambda x: cast(cast(x, DType.F32), DType.F64),
    "int64": lambda x: cast(x, DType.I64),
}


class Elementwise(Operands):
    def _each(self, name: str, array: Value) -> Value:
        return self._elementwise(name, "", [array])

    def _elementwise(self, name: str, method: str, arguments: list[Value]) -> Value:
        def function(*numbers: Term) -> Value:
            numbers = tuple(map(self.out.number, numbers))
            if name in _OPERATORS and len(numbers) == 2:
                return self.operate(_OPERATORS[name], *numbers)
            if name in ("square", "negative") and len(numbers) == 1:
                return self.operate(
                    ast.Mult(), numbers[0], numbers[0] if name == "square" else const(-1, DType.I64)
                )
            known = _ELEMENTWISE.get(name)
            if known and len(inspect.signature(known).parameters) == len(numbers):
                return known(*numbers)
            return self.scalars.function(f"numpy.{name}", list(numbers), {})

        if method == "outer" and len(arguments) == 2:
            left, right = (self.arrays.grid(argument, 1) for argument in arguments)
            widened = left.seen_as((*left.shape, *[ONE] * right.rank), lambda point: point[: left.rank])
            return self.arrays.elementwise(function, widened, right)
        if method == "at" and len(arguments) == 3:
            self._at(function, *arguments)
            return None
        if method:
            raise self.out.refuse(f"'numpy.{name}.{method}' is not supported with these arguments")
        result = self.arrays.elementwise(function, *arguments)
        # An unknown function is reported here, not where its elements are first used.
        self.out.sample(self.arrays.grid(result, masked=True))
        return result

    def _at(self, function: Callable[..., Value], array: Value, where: Value, amounts: Value) -> None:
        """Unlike `+=`, this counts each repeat of a subscript."""
        picker, given = (
            self.out.kept(replace(self.arrays.grid(v, n), base=None)) for v, n in ((where, 1), (amounts, 0))
        )
        target, source = self.arrays.subscripted(array, [picker]), self.arrays.grid(given)
        source = source.spread(self.arrays.broadcast(target.shape, source.shape))
        with points(self.out, target.shape) as point:
            if target.mask is not None or not isinstance(place := target.at(point), Place):
                raise self.out.refuse("'at' needs a named array, and integers to pick its elements")
            self.out.change(Sequence(self.out.owner(place.tensor), place.subscripts[:-1]))
            self.out.put(place, function(place.value, source.value(point)))
