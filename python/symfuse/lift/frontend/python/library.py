"""Python's built-in functions, `math`, and the part of NumPy that loops over arrays use."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, reduce

from symfuse.algebra import DType, Term, apply, cast, const, index, select
from symfuse.lift.frontend import mathematics
from symfuse.lift.frontend.builder import Place, Sequence
from symfuse.lift.frontend.python import arithmetic
from symfuse.lift.frontend.python.grid import Grid, points
from symfuse.lift.frontend.python.values import Imported, Objects, Stream, Value
from symfuse.lift.statements import Abort, Copy, If, Refusal, Store, flatten

CONSTANTS = {
    f"{module}.{name}": const(getattr(math, name), DType.F64)
    for module in ("math", "numpy")
    for name in ("pi", "e", "inf", "nan")
} | {"math.tau": const(math.tau, DType.F64)}

_NUMPY_SPELLINGS = {
    f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
_NUMPY_SPELLINGS["power"] = "pow"
# NumPy keeps integers whole in these.
_ON_INTEGERS: dict[str, Callable[..., Term]] = {
    "fmod": partial(apply, "remainder"),
    "fmax": partial(apply, "maximum"),
    "fmin": partial(apply, "minimum"),
    "pow": arithmetic.power,
}
_ELEMENT_TYPES = {"float": DType.F64, "numpy.float64": DType.F64, "numpy.float32": DType.F64}
_ELEMENT_TYPES |= {"int": DType.I64, "numpy.int64": DType.I64, "numpy.int32": DType.I64}
_ELEMENT_TYPES |= {"bool": DType.BOOL, "numpy.bool_": DType.BOOL}


@dataclass(frozen=True)
class Library:
    """One call of a library function: `<module>_<name>` translates each. `site` names the call."""

    out: Objects
    site: Hashable
    collect: Callable[[Value, Hashable], Sequence]

    def function(self, path: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        module, _, name = path.rpartition(".")
        handler = getattr(self, f"{module or 'builtin'}_{name}", None)
        if handler is None and module in ("math", "numpy") and not keywords and name != "round":
            return self._math(module, _NUMPY_SPELLINGS.get(name, name), arguments)
        if handler is None:
            raise self.out.refuse(
                f"'{path}' is neither defined in this file nor a supported library function"
            )
        try:
            inspect.signature(handler).bind(*arguments, **keywords)
        except TypeError:
            raise self.out.refuse(f"'{path}' is not supported with these arguments") from None
        return handler(*arguments, **keywords)

    def _math(self, module: str, name: str, arguments: list[Value]) -> Term:
        arity, function = mathematics.FUNCTIONS.get(name, (None, None))
        if function is None or len(arguments) != arity:
            raise self.out.refuse(f"'{module}.{name}' is not supported")
        numbers = list(map(self.out.number, arguments))
        rounds = name in ("floor", "ceil", "trunc")
        if not any(number.dtype.is_float for number in numbers):
            if rounds:
                return cast(numbers[0], DType.I64)
            if module == "numpy" and name in _ON_INTEGERS:
                return _ON_INTEGERS[name](*arithmetic.common(*numbers))
        value = function(*(cast(number, DType.F64) for number in numbers))
        return cast(value, DType.I64) if module == "math" and rounds else value

    def math_log(self, value: Value, base: Value = None) -> Value:
        logarithm = self._math("math", "log", [value])
        return logarithm if base is None else logarithm / self._math("math", "log", [base])

    def builtin_abs(self, value: Value) -> Value:
        return apply("abs", *arithmetic.common(self.out.number(value)))

    numpy_abs = builtin_abs

    def builtin_float(self, value: Value) -> Value:
        return cast(self.out.number(value), DType.F64)

    def builtin_int(self, value: Value) -> Value:
        return cast(self.out.number(value), DType.I64)

    def builtin_bool(self, value: Value) -> Value:
        return arithmetic.truth(self.out.number(value))

    def builtin_round(self, value: Value) -> Value:
        number = self.out.number(value)
        return cast(apply("roundeven", number) if number.dtype.is_float else number, DType.I64)

    def builtin_pow(self, base: Value, exponent: Value) -> Value:
        numbers = self.out.number(base), self.out.number(exponent)
        return self.out.guesses.note_arithmetic(arithmetic.power(*arithmetic.common(*numbers)), *numbers)

    def builtin_len(self, value: Value) -> Value:
        return index(len(value)) if isinstance(value, tuple) else self.out.indexed(value).length

    def builtin_list(self, value: Value = ()) -> Value:
        return self.collect(value, self.site)

    def builtin_range(self, first: Value, second: Value = None, third: Value = None) -> Value:
        given = (index(0), first) if second is None else (first, second)
        start, stop = (self.out.snapshot(self.out.position(bound)) for bound in given)
        step = index(1) if third is None else self.out.snapshot(self.out.position(third))
        return Stream.of(span(self.out, start, stop, step), lambda position: start + position * step)

    def builtin_enumerate(self, iterable: Value, start: Value = None) -> Value:
        stream = self.out.indexed(iterable)
        first = index(0) if start is None else self.out.snapshot(self.out.position(start))
        return self.out.iterator(stream.length, lambda position: (position + first, stream.at(position)))

    def builtin_zip(self, first: Value, *others: Value, strict: Value = None) -> Value:
        streams = [self.out.indexed(iterable) for iterable in (first, *others)]
        length = reduce(lambda a, b: apply("minimum", a, b), (stream.length for stream in streams))
        return self.out.iterator(length, lambda position: tuple(stream.at(position) for stream in streams))

    def builtin_reversed(self, iterable: Value) -> Value:
        stream = self.out.indexed(iterable)
        return self.out.iterator(stream.length, lambda position: stream.at(stream.length - 1 - position))

    def _fold(self, iterable: Value, start: Term, step: Callable[[Term, Term], Term]) -> Term:
        total = self.out.scalar(self.site, "the total", start.dtype)
        self.out.put(total, start)
        stream = self.out.stream(iterable)
        self.out.consume(stream, lambda item: self.out.put(total, step(total.value, self.out.number(item))))
        return total.value

    def _combined(self, name: str, a: Term, b: Term) -> Term:
        return self.out.guesses.note_arithmetic(apply(name, *arithmetic.common(a, b)), a, b)

    def builtin_sum(self, iterable: Value, start: Value = None) -> Value:
        first = const(0, DType.I64) if start is None else self.out.number(start)
        return self._fold(iterable, first, partial(self._combined, "add"))

    def math_fsum(self, iterable: Value) -> Value:
        raise self.out.refuse("no target adds exactly, as 'math.fsum' does; use sum() if it may round")

    def math_prod(self, iterable: Value) -> Value:
        return self._fold(iterable, const(1, DType.I64), partial(self._combined, "mul"))

    def builtin_any(self, iterable: Value) -> Value:
        return self._search(iterable, False, lambda a, b: a | arithmetic.truth(b))

    def builtin_all(self, iterable: Value) -> Value:
        return self._search(iterable, True, lambda a, b: a & arithmetic.truth(b))

    def _search(self, iterable: Value, start: bool, step: Callable[[Term, Term], Term]) -> Term:
        """Python stops at the element that decides. Going on is the same only if elements change nothing."""
        earlier = self.out.tensors()
        with self.out.nested() as body:
            found = self._fold(iterable, const(start, DType.BOOL), step)
        if any(
            isinstance(statement, Store | Copy) and statement.target in earlier
            for statement in flatten(tuple(body))
        ):
            raise self.out.refuse("any() and all() stop early, and their elements here have side effects")
        self.out.emit(*body)
        return found

    def _extreme(self, name: str, arguments: tuple[Value, ...], default: Value) -> Term:
        def better(a: Term, b: Term) -> Term:
            return mathematics.first_extreme(name, *arithmetic.common(a, b))

        if len(arguments) > 1:
            return reduce(better, map(self.out.number, arguments))
        items = self.collect(arguments[0], (self.site, "items"))
        if items.rank > 1:
            raise self.out.refuse("lists cannot be compared")
        start = const(DType.I64.limits[name == "minimum"], DType.I64)
        if items.dtype.is_float:
            # A NaN is the result only if it comes first.
            start = select(items.length.value > 0, self.out.number(items.at(0)), math.nan)
        best = self._fold(items, start, better)
        if default is None:
            return best
        return select(items.length.value > 0, *arithmetic.common(best, self.out.number(default)))

    def builtin_max(self, first: Value, *others: Value, default: Value = None) -> Value:
        return self._extreme("maximum", (first, *others), default)

    def builtin_min(self, first: Value, *others: Value, default: Value = None) -> Value:
        return self._extreme("minimum", (first, *others), default)

    def numpy_full(self, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
        lengths = tuple(map(self.out.length, shape if isinstance(shape, tuple) else (shape,)))
        if not lengths:
            raise self.out.refuse("an array needs at least one dimension")
        filler = self.out.number(fill_value)
        array = self.out.allocate(lengths, filler.dtype if dtype is None else self.element_type(dtype))
        if isinstance(shape, tuple) and (model := self.out.shapes.get(shape)) is not None:
            self.out.shape_like(array, model)
        if dtype == Imported("numpy.float32"):
            self.out.singles.add(array.variable)
            filler = cast(filler, DType.F32)
        with points(self.out, lengths) as point:
            self.out.store(Place(array.variable.data, point), filler)
        return array

    def element_type(self, dtype: Value) -> DType:
        if dtype == Imported("numpy.int32"):
            self.out.assumptions["No int32 overflows. Such arrays are computed in int64."] = None
        if not isinstance(dtype, Imported) or dtype.path not in _ELEMENT_TYPES:
            raise self.out.refuse("only arrays of float, int and bool are supported")
        return _ELEMENT_TYPES[dtype.path]

    def numpy_zeros(self, shape: Value, dtype: Value = None) -> Value:
        return self.numpy_full(shape, const(0, DType.F64), dtype)

    def numpy_ones(self, shape: Value, dtype: Value = None) -> Value:
        return self.numpy_full(shape, const(1, DType.F64), dtype)

    def numpy_full_like(self, model: Value, fill_value: Value, dtype: Value = None) -> Value:
        dtype = self.type_of(model) if dtype is None else dtype
        array = model if isinstance(model, Grid) else self.out.as_sequence(model)
        self.out.shapes[shape := shape_of(array)] = array
        return self.numpy_full(shape, fill_value, dtype)

    def numpy_zeros_like(self, model: Value, dtype: Value = None) -> Value:
        return self.numpy_full_like(model, const(0, DType.I64), dtype)

    def numpy_ones_like(self, model: Value, dtype: Value = None) -> Value:
        return self.numpy_full_like(model, const(1, DType.I64), dtype)

    numpy_empty, numpy_ndarray, numpy_empty_like = numpy_zeros, numpy_zeros, numpy_zeros_like

    def type_of(self, model: Value) -> Imported:
        """An array's `dtype`. Where that is a guess, the argument must not be integers."""
        array = self.out.as_sequence(model)
        self.out.guesses.reject_integers(array.variable)
        if array.variable in self.out.singles:
            return Imported("numpy.float32")
        return Imported({DType.F64: "float", DType.I64: "int", DType.BOOL: "bool"}[array.dtype])


def shape_of(array: Sequence | Grid) -> tuple[Term, ...]:
    if isinstance(array, Grid):
        if array.mask is not None:
            raise Refusal("the number of elements that a mask selects depends on the data")
        return array.shape
    row = array.at(0)
    return (array.length.value, *(shape_of(row) if isinstance(row, Sequence) else ()))


def span(out: Objects, start: Term, stop: Term, step: Term) -> Term:
    """The length of a range. A step that is not a plain number must be positive."""
    if step.op == "const" and step.attr < 0:
        start, stop, step = stop, start, -step
    out.emit(If(step <= 0, (Abort(out.location),)))
    return apply("maximum", (stop - start + step - 1) // step, 0)
