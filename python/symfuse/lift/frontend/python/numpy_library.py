"""NumPy's functions and methods on whole arrays."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from symfuse.algebra import DType, Term, apply, cast, const, identity, index, indices, select
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.arrays import Arrays
from symfuse.lift.frontend.python.grid import ONE, Grid, Point, points
from symfuse.lift.frontend.python.library import Library, span
from symfuse.lift.frontend.python.values import Imported, Objects, Text, Value
from symfuse.lift.statements import Expect

_OPERATORS: dict[str, ast.operator] = {
    "add": ast.Add(), "subtract": ast.Sub(), "multiply": ast.Mult(), "divide": ast.Div(),
    "true_divide": ast.Div(), "floor_divide": ast.FloorDiv(), "mod": ast.Mod(), "power": ast.Pow(),
}  # fmt: skip
_COMPARISONS: dict[str, ast.cmpop] = {
    "less": ast.Lt(), "less_equal": ast.LtE(), "greater": ast.Gt(), "greater_equal": ast.GtE(),
    "equal": ast.Eq(), "not_equal": ast.NotEq(),
}  # fmt: skip
_SYNONYMS = {"amax": "max", "amin": "min", "identity": "eye", "linalg.norm": "norm", "absolute": "abs"}
METHODS = frozenset(
    {"sum", "prod", "mean", "var", "std", "max", "min", "any", "all", "argmax", "argmin", "cumsum", "trace"}
    | {"dot", "clip", "reshape", "ravel", "flatten", "transpose", "swapaxes", "astype", "fill"}
)


def _extreme(name: str, a: Term, b: Term) -> Term:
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
    "maximum": lambda a, b: _extreme("maximum", a, b),
    "minimum": lambda a, b: _extreme("minimum", a, b),
    "clip": lambda x, low, high: _extreme("minimum", _extreme("maximum", x, low), high),
    "where": lambda test, a, b: select(arithmetic.truth(test), *arithmetic.common(a, b, at_least=DType.BOOL)),
    "sign": lambda x: _sign(*arithmetic.common(x)),
    "logical_and": lambda a, b: arithmetic.truth(a) & arithmetic.truth(b),
    "logical_or": lambda a, b: arithmetic.truth(a) | arithmetic.truth(b),
    "logical_not": lambda a: ~arithmetic.truth(a),
    "float64": lambda x: cast(x, DType.F64),
    "float32": lambda x: cast(cast(x, DType.F32), DType.F64),
    "int64": lambda x: cast(x, DType.I64),
}


@dataclass(frozen=True)
class NumPy:
    """One call: `numpy_<name>` translates each function. `operate` is an operator on two elements."""

    out: Objects
    scalars: Library
    operate: Callable[[ast.operator, Term, Term], Term]

    @property
    def arrays(self) -> Arrays:
        return Arrays(self.out)

    def function(self, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        name, keywords = _SYNONYMS.get(name, name), dict(keywords)
        if (target := keywords.pop("out", None)) is not None:
            self.arrays.assign(self.arrays.grid(target, 1), self.function(name, arguments, keywords))
            return target
        name, _, method = name.partition(".")
        handler = getattr(self, f"numpy_{name}", None)
        if handler is None and hasattr(Library, f"numpy_{name}") and name != "abs":
            return self.scalars.function(f"numpy.{name}", arguments, keywords)
        if handler is None and not keywords and arguments and method in ("", "outer", "at"):
            return self._elementwise(name, method, arguments)
        try:
            if handler is None or method:
                raise TypeError
            inspect.signature(handler).bind(*arguments, **keywords)
        except TypeError:
            spelled = ".".join(filter(None, ("numpy", name, method)))
            raise self.out.refuse(f"'{spelled}' is not supported with these arguments") from None
        return handler(*arguments, **keywords)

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

    def _reduce(self, name: str, array: Value, axis: Value, keepdims: Value) -> Value:
        grid, axes = self._axes(array, axis, masked=True)
        dtype = self.out.sample(grid).dtype
        keeps = keepdims is not None and bool(self._constant(keepdims, "'keepdims'"))
        if name in ("max", "min"):
            start = const(name == "min", dtype) if dtype is DType.BOOL else identity(name, dtype)
            return self.arrays.reduce(grid, axes, keeps, start, partial(_extreme, f"{name}imum"))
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
        total = self.numpy_sum(
            self.arrays.elementwise(_ELEMENTWISE["float64"], grid), axis, keepdims=keepdims
        )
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
        return self.function("sqrt", [self.numpy_var(a, axis, ddof=ddof, keepdims=keepdims)], {})

    def numpy_norm(self, x: Value, *, axis: Value = None, keepdims: Value = None) -> Value:
        squares = self.function("square", [self.function("float64", [self._axes(x, axis)[0]], {})], {})
        return self.function("sqrt", [self.numpy_sum(squares, axis, keepdims=keepdims)], {})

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

    def numpy_trace(self, a: Value) -> Value:
        return self.numpy_sum(self.numpy_diag(self.arrays.grid(a, 2)))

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

    def numpy_linspace(self, start: Value, stop: Value, num: Value = None) -> Value:
        low, high = (cast(self.out.number(end), DType.F64) for end in (start, stop))
        count = self.out.length(index(50) if num is None else num)
        step = (high - low) / cast(apply("maximum", count - 1, 1), DType.F64)
        return Grid(
            (count,),
            lambda p: select((p[0] > 0) & (p[0] >= count - 1), high, cast(p[0], DType.F64) * step + low),
        )


def _shifted(place: int, start: Term, point: Point) -> Point:
    return (*point[:place], point[place] + start, *point[place + 1 :])
