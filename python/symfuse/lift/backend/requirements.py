"""What a lifted function checks before it writes: that arrays are long enough, and that integers fit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import reduce

from symfuse.algebra import (
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    as_size,
    cast,
    index,
    load,
    rewrite,
    scalar,
    walk,
)
from symfuse.lift.backend.magnitudes import carried, ceiling, grows, is_mask, magnitude, rough_bound, shadow
from symfuse.lift.backend.prepare import is_padded, is_switch, parameter_name, prepare, unpadded
from symfuse.lift.statements import is_intermediate
from symfuse.lift.synthesis.facts import (
    FALSE,
    TRUE,
    Facts,
    all_of,
    conjuncts,
    in_range,
    is_positional,
    is_static,
)
from symfuse.lift.synthesis.layout import layout_of
from symfuse.lift.synthesis.memory import Write
from symfuse.lift.synthesis.simplify import simplify
from symfuse.lift.synthesis.summary import Output, Summary

# A shadow is rounded, so it is held to a little less than 2 ** 63.
_LARGEST = {DType.F64: 2.0**63 * (1 - 2.0**-30), DType.F32: 2.0**63 * (1 - 2.0**-8)}
_EXACT_ON_MIXED = "lt", "le", "eq", "ne", "select"
_TOO_LARGE = "an integer may not fit 64 bits"


@dataclass(frozen=True)
class Reach:
    """Where `when` holds, elements from `start` to before `stop` of one dimension of an array are used."""

    when: Term
    array: str
    dimension: int
    start: Term
    stop: Term
    length: Term


@dataclass(frozen=True)
class Failure:
    """An `error` is due if `when` holds, and `where` does at some point of its axes."""

    when: Term
    where: Term
    error: str
    message: str


@dataclass(frozen=True)
class Limit:
    """A bound that the types of some arguments decide, and that is at most `largest`. 0 is no bound."""

    names: tuple[str, ...]
    largest: int
    subtracts: bool


@dataclass(frozen=True)
class _Point:
    """A place in a term: the conditions that lead there, in order, and the axes around it."""

    guards: tuple[Term, ...] = ()
    axes: tuple[Axis, ...] = ()

    def given(self, condition: Term) -> _Point:
        return replace(self, guards=(*self.guards, *conjuncts(condition)))

    @property
    def when(self) -> Term:
        running = (index(axis.extent) > 0 for axis in self.axes)
        return all_of(dict.fromkeys((*filter(is_switch, self.guards), *running)))

    @property
    def where(self) -> Term:
        return all_of(guard for guard in self.guards if not is_switch(guard))


class Requirements:
    """The `checks` of a function, in an order in which each is safe to compute.

    Shadows are computed in `real`. In a target that `is_typed`, arguments have the guessed types.
    The arrays in `unbounded` have uses that no Reach tells of.
    """

    def __init__(self, summary: Summary, real: DType = DType.F64, is_typed: bool = False) -> None:
        self.facts, self.function, self.real = summary.facts, summary.function, real
        self.checks: dict[Reach | Failure, None] = {}
        self.unbounded: set[str] = set()
        self.limits: dict[Term, Limit] = {}
        self._is_typed = is_typed
        # What a stage reads may be larger than any argument.
        self._knows_largest = not is_typed and not summary.is_staged
        guessed = {
            parameter.name for parameter in self.function.parameters if parameter.may_wrap and not is_typed
        }
        self._guessed = {name: frozenset([name]) for name in guessed}
        for name, variable in self.facts.session.origins.items():
            if behind := self.function.whole.get(variable, frozenset()) & guessed:
                self._guessed[name] = behind
        self._seen: set[tuple[Term, _Point, frozenset[str] | None]] = set()
        self._guarded: dict[Term, bool] = {}
        self._behind: dict[Term, frozenset[str] | None] = {}
        self._indices: dict[Term, None] = {}
        for output in (*summary.results, *summary.updates):
            for length in output.shape:
                self._visit(prepare(length, self.facts), _Point())
            for write in output.writes:
                self._write(output, write)

    def ranges(self) -> list[Failure]:
        """The checks of sizes and counters, which come first. Simplifying adds to them, so ask last."""
        limits: dict[DType, list[Term]] = {DType.I64: list(self._indices)}
        failures = []
        for inner, dtype in self.facts.session.narrowed:
            if self.real is DType.F32 and dtype.bits == 64:
                continue
            if (bound := magnitude(inner)) is None or self._fits(bound, dtype):
                continue
            if is_static(inner):
                outside = (inner > dtype.limits[1]) | (inner < dtype.limits[0] if dtype.limits[0] else FALSE)
                failures.append((dtype, outside))
            else:
                limits.setdefault(dtype, []).append(bound)
        for dtype, bounds in limits.items():
            for bound in bounds:
                # Index arithmetic in MLIR would itself wrap.
                wraps = self.real is DType.F32 and dtype.bits == 64
                large = shadow(bound, self.real) >= _LARGEST[self.real] if wraps else bound > dtype.limits[1]
                failures.append((dtype, large))
        return [
            Failure(
                reduce(lambda a, b: a | b, dict.fromkeys(test for kind, test in failures if kind is dtype)),
                TRUE,
                "OverflowError",
                f"a size or a counter may not fit {dtype.numpy.name}",
            )
            for dtype in dict.fromkeys(dtype for dtype, _ in failures)
        ]

    def _fits(self, bound: Term, dtype: DType) -> bool:
        return ceiling(bound, self.function.parameters) <= dtype.limits[1]

    def _write(self, output: Output, write: Write) -> None:
        point = _Point().given(all_of(filter(is_switch, conjuncts(write.guard))))
        for axis in write.axes:
            self._visit(prepare(index(axis.extent), self.facts.given(point.when)), point)
            point = replace(point, axes=(*point.axes, axis))
        inside = self.facts.given(point.when).within(*write.axes)
        guard = all_of(conjunct for conjunct in conjuncts(write.guard) if not is_switch(conjunct))
        self._visit(prepare(guard, inside), point)
        terms = [*write.cells, write.value]
        if output.in_place and output.parameter:
            terms = [old := output.parameter.tensor[write.cells], write.value]
            if write.accumulates:
                self._accumulation(old, write, point.given(guard))
        elif self._is_typed and output.shape:
            terms.append(Tensor("a new array@", tuple(map(as_size, output.shape)), output.dtype)[write.cells])
        if write.accumulates and not output.in_place:
            self._accumulation(cast(index(0), write.value.dtype), write, point.given(guard))
        for term in terms:
            self._visit(prepare(term, inside, guard), point.given(guard))

    def _accumulation(self, old: Term, write: Write, point: _Point) -> None:
        """Every point of a histogram may add to the same element."""
        if self.function.is_python and old.dtype is DType.I64:
            for term in (old, write.value):
                self._visit(
                    prepare(term, self.facts.given(point.when).within(*write.axes), point.where), point
                )
            count = math.prod(cast(index(axis.extent), self.real) for axis in write.axes)
            total = shadow(old, self.real) + shadow(write.value, self.real) * count
            self._fail(point, total >= _LARGEST[self.real], "OverflowError", _TOO_LARGE)

    def _visit(self, node: Term, point: _Point, covered: frozenset[str] | None = None) -> None:
        """A node is `covered` if the one above answers for its overflow, with those guessed arguments."""
        if not self._needs_guards(node):
            # Or else a term that both sides of many branches use would be visited on every path.
            point = replace(point, guards=tuple(filter(is_switch, point.guards)))
        if (node, point, covered) in self._seen or not (node.args or node.op == "load"):
            return
        self._seen.add((node, point, covered))
        names = self._names(node)
        places = [point] * len(node.args)
        if node.op == "select":
            places[1:] = point.given(node.args[0]), point.given(~node.args[0])
        elif node.dtype is DType.BOOL and node.op in ("and", "or"):
            places[1] = point.given(node.args[0] if node.op == "and" else ~node.args[0])
        elif node.is_reduction:
            self._visit(prepare(index(node.attr.extent), self.facts.given(point.when), point.where), point)
            places = [replace(point, axes=(*point.axes, node.attr))]
        for arg, place in zip(node.args, places):
            # A subscript that overflows is out of range in the source.
            is_harmless = is_mask(node) or node.op == "load"
            is_carried = arg in carried(node) and names is not None
            self._visit(arg, place, self._names(arg) if is_harmless else names if is_carried else None)
            if self.function.is_python:
                self._operand(node, arg, place)
        if node.op == "load":
            self._load(node, point)
        elif (
            self.function.is_python
            and node.op == "cast"
            and node.dtype.is_integer
            and node.args[0].dtype.is_float
        ):
            self._below(node, 63, point, _TOO_LARGE)
        elif self.function.is_python and node.op == "pow":
            self._power(node.args[0], node.args[1], point)
        elif names is not None and names != covered and grows(node):
            self._overflow(node, point, names, is_covered=covered is not None)

    def _needs_guards(self, node: Term) -> bool:
        """Whether some check of a term may depend on the conditions on the data that lead to it."""
        if node not in self._guarded:
            is_checked = (node.op == "load" and is_padded(node.attr)) or node.is_reduction
            if self.function.is_python and node.op not in ("const", "axis", "load", "scalar", "size"):
                has_integers = any(part.dtype is DType.I64 for part in (node, *node.args))
                is_checked |= (
                    has_integers or node.op in ("pow", "cast") or bool(self._names(node) and grows(node))
                )
            self._guarded[node] = is_checked or any(map(self._needs_guards, node.args))
        return self._guarded[node]

    def _names(self, node: Term) -> frozenset[str] | None:
        if node not in self._behind:
            self._behind[node] = self._find_names(node)
        return self._behind[node]

    def _find_names(self, node: Term) -> frozenset[str] | None:
        """The guessed arguments behind a number that may be an integer in Python; None for any other."""
        if not self.function.is_python or node.dtype is DType.BOOL:
            return None
        if node.op in ("load", "scalar"):
            name = node.attr if node.op == "scalar" else parameter_name(node.attr)
            return self._guessed.get(name, None if node.dtype.is_float else frozenset())
        if not node.dtype.is_float:
            return frozenset().union(*filter(None, map(self._names, carried(node))))
        if node.op in ("const", "cast"):
            return frozenset() if node.op == "cast" or node.attr % 1 == 0 else None
        keeps_whole = node.op in ("maximum", "minimum", "max", "min", "libm_mod", "libm_floor_divide")
        parts = list(map(self._names, node.args if keeps_whole else carried(node)))
        return frozenset().union(*filter(None, parts)) if parts and None not in parts else None

    def _operand(self, node: Term, operand: Term, point: _Point) -> None:
        """Where Python is exact, and a type of 64 bits is not, even though nothing wraps."""
        source = operand.args[0] if operand.op == "cast" else operand
        if operand.dtype.is_float and source.dtype is DType.I64 and node.op in _EXACT_ON_MIXED:
            self._below(source, 53, point, "an integer beyond 2 ** 53 stands beside a float")
        elif node.op == "floordiv" and operand is node.args[0] and node.dtype is DType.I64:
            may_negate = node.args[1].bounds[0] <= -1 <= node.args[1].bounds[1]
            if may_negate:
                self._below(operand, 63, point, _TOO_LARGE)

    def _below(self, term: Term, bits: int, point: _Point, message: str) -> None:
        if self._knows_largest and (rough := rough_bound(term)) is not None:
            point = point.given(rough > (1 << bits) - 1)
        limit = _LARGEST[self.real] * 2.0 ** (bits - 63)
        self._fail(point, shadow(term, self.real) >= limit, "OverflowError", message)

    def _overflow(self, node: Term, point: _Point, names: frozenset[str], is_covered: bool) -> None:
        if not node.dtype.is_float and not is_covered:
            exact = node.args[0] if node.op == "cast" and node.args[0].dtype is DType.INDEX else node
            bound = magnitude(exact) if exact.dtype is DType.INDEX and is_positional(exact) else None
            if bound is None:
                self._below(node, 63, point, _TOO_LARGE)
            elif not self._fits(bound, DType.I64):
                self._indices[bound] = None
        if names and node.dtype is not DType.INDEX:
            subtracts = any(part.op in ("sub", "neg") and part.dtype is node.dtype for part in walk(node))
            limit = Limit(tuple(sorted(names)), 1 << 53 if node.dtype.is_float else 1 << 63, subtracts)
            self.limits[symbol := scalar(repr(limit), DType.INDEX)] = limit
            applies = symbol > 0 if node.dtype.is_float else (symbol > 0) & (symbol < limit.largest)
            message = f"the integers of {', '.join(map(repr, limit.names))} may overflow; "
            message += "pass floats, or annotate the type" if node.dtype.is_float else "pass them as int64"
            too_large = shadow(node, self.real) >= cast(symbol, self.real)
            self._fail(point.given(applies), too_large, "OverflowError", message)

    def _power(self, base: Term, exponent: Term, point: _Point) -> None:
        is_whole = exponent.op == "cast" or (exponent.op == "const" and exponent.attr % 1 == 0)
        if base.bounds[0] < 0 and not is_whole:
            is_complex = (base < 0) & (base > -math.inf)
            is_complex &= TRUE if exponent.op == "const" else apply("floor", exponent) < exponent
            self._fail(point, is_complex, "ValueError", "a fractional power of a negative number is not real")

    def _span(self, subscript: Term) -> tuple[Term, Term] | None:
        """The least value of an affine subscript, and one more than its greatest."""
        if (layout := layout_of(subscript, list(subscript.free))) is None:
            return None
        moves = [digit.stride * (index(digit.axis.extent) - 1) for digit in layout.digits]
        return (
            sum((apply("minimum", move, 0) for move in moves), layout.start),
            sum((apply("maximum", move, 0) for move in moves), layout.start) + 1,
        )

    def _load(self, node: Term, point: _Point) -> None:
        name = parameter_name(node.attr)
        if is_intermediate(name) and not self._is_typed:
            # The frameworks check these themselves.
            return
        if not is_padded(node.attr):
            point = replace(point, guards=tuple(filter(is_switch, point.guards)))
        known = self.facts.given(point.when)
        for dimension, (subscript, length) in enumerate(zip(node.args, node.attr.shape)):
            span = self._span(subscript)
            if span is not None and point.where is TRUE:
                start, stop = (simplify(_unpadded(end), known) for end in span)
                if not known.holds((start >= 0) & (stop <= length)):
                    self.checks[
                        Reach(simplify(point.when, self.facts), name, dimension, start, stop, index(length))
                    ] = None
                    continue
            elif span is not None and is_positional(subscript):
                if self._is_reached(name, dimension, span, known):
                    continue
                strays = (span[0] < 0) | (span[1] > length)
                self._outside(point.given(strays), name, subscript, length)
            else:
                self._outside(point, name, subscript, length)
            self.unbounded.add(name)

    def _is_reached(self, name: str, dimension: int, span: tuple[Term, Term], known: Facts) -> bool:
        """Whether an earlier check of lengths answers for a span, so that no guard need be computed."""
        start, stop = (simplify(_unpadded(end), known) for end in span)
        return any(
            known.holds(check.when & (check.start <= start) & (stop <= check.stop))
            for check in self.checks
            if isinstance(check, Reach) and (check.array, check.dimension) == (name, dimension)
        )

    def _outside(self, point: _Point, name: str, subscript: Term, length: Term | int) -> None:
        message = f"'{name.partition('@')[0]}' is too short, or an index into it is out of range"
        self._fail(point, ~in_range(subscript, length), "IndexError", message)

    def _fail(self, point: _Point, test: Term, error: str, message: str) -> None:
        when = simplify(_unpadded(point.when), self.facts)
        where = simplify(_unpadded(point.where & test), self.facts.given(when).within(*point.axes))
        if FALSE not in (when, where):
            self.checks[Failure(when, where, error, message)] = None


def _unpadded(term: Term) -> Term:
    def plain(node: Term) -> Term:
        is_load = node.op == "load"
        return load(unpadded(node.attr), node.args) if is_load else node

    return rewrite(term, plain)
