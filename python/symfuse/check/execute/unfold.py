"""Executes a program of the algebra into the graph, at chosen output locations only."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from symfuse.algebra import (
    OPERATORS,
    REDUCTIONS,
    Axis,
    Definition,
    DType,
    Tensor,
    Term,
    index,
    indices,
    ordered,
)
from symfuse.check.execute import building, integers
from symfuse.check.execute.bundle import Bundle, Known
from symfuse.check.execute.graph import ZERO, Graph, is_constant, is_special, one
from symfuse.check.execute.storage import Elements, Source
from symfuse.check.sides import extent
from symfuse.errors import Unsupported
from symfuse.ptx.domain import spread

_BATCH = 1 << 22


@cache
def _is_index(term: Term) -> bool:
    """Whether a term is an integer or a truth value that no data enters."""
    if term.dtype.is_float or term.is_reduction or term.op in ("load", "scalar", "size", "state"):
        return False
    return all(map(_is_index, term.args))


@dataclass
class _Points:
    """`count` points of some axes, with the values found at them so far."""

    axes: dict[Axis, Known]
    count: int
    indices: dict[Term, Known] = field(default_factory=dict)
    ids: dict[Term, np.ndarray] = field(default_factory=dict)

    def take(self, where: np.ndarray, axes: frozenset[Axis]) -> "_Points":
        return _Points({axis: self.axes[axis].take(where) for axis in axes}, len(where))

    def across(self, axis: Axis) -> "_Points":
        """Each point with each value of another axis."""
        size = extent(axis.extent)
        axes = {
            other: value if len(value.bits) == 1 else Known(np.repeat(value.bits, size), value.drift)
            for other, value in self.axes.items()
        }
        return _Points({**axes, axis: Known(np.tile(np.arange(size), self.count))}, self.count * size)


class Unfolder:
    """`sources` supply the elements of every tensor that the definitions do not define."""

    def __init__(
        self,
        graph: Graph,
        bundle: Bundle,
        definitions: Mapping[Tensor, Definition],
        sources: Mapping[Tensor, Source],
    ) -> None:
        self.graph, self.bundle, self.definitions, self.sources = graph, bundle, definitions, sources
        self._tables: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}

    def elements(self, tensor: Tensor, positions: np.ndarray, drift: int) -> np.ndarray:
        if tensor in self.sources:
            return spread(self.sources[tensor](positions, drift), len(positions))
        definition, axes = self.definitions[tensor], {}
        rest = Known(positions.astype(np.int64), drift)
        for axis in reversed(definition.axes):
            size = extent(axis.extent)
            if axis in definition.term.free:
                axes[axis] = self.bundle.general(lambda value, size=size: value % size, [rest])
            rest = self.bundle.general(lambda value, size=size: value // size, [rest])
        term = definition.term
        return self._shared(
            term, term.free, _Points(axes, len(positions)), lambda points: self._compute(term, points)
        )

    def _shared(
        self,
        key: Hashable,
        free: frozenset[Axis],
        points: _Points,
        make: Callable[[_Points], np.ndarray],
        cost: int = 1,
    ) -> np.ndarray:
        """`make` at each point, done once for each distinct value of the free axes, ever."""
        axes, places = ordered(free), np.zeros(points.count, np.int64)
        if math.prod(extent(axis.extent) for axis in axes) >= 1 << 62:
            return make(points)
        for axis in axes:
            places = places * extent(axis.extent) + points.axes[axis].bits
        key = key, *(points.axes[axis].drift for axis in axes)
        wanted, first, inverse = np.unique(places, return_index=True, return_inverse=True)
        known, results = self._tables.get(key, (np.array([-1]), np.zeros(1, np.int32)))
        at = np.searchsorted(known, wanted, side="right") - 1
        found, missing = results[at], np.flatnonzero(known[at] != wanted)
        for start in range(0, len(missing), step := max(1, _BATCH // max(cost, 1))):
            self.graph.context.check_time()
            batch = missing[start : start + step]
            found[batch] = make(points.take(first[batch], free))
        if len(missing) and len(known) < _BATCH:
            self._tables[key] = (
                np.insert(known, at[missing] + 1, wanted[missing]),
                np.insert(results, at[missing] + 1, found[missing]),
            )
        return found[inverse]

    def _value(self, term: Term, points: _Points) -> np.ndarray:
        if term not in points.ids:
            is_simple = term.op in ("const", "load", "cast") or _is_index(term)
            if term.is_reduction or (len(term.free) < len(points.axes) and not is_simple):
                cost = extent(term.attr.extent) if term.is_reduction and self._factors(term) is None else 1
                points.ids[term] = self._shared(
                    term, term.free, points, lambda p: self._compute(term, p), cost
                )
            else:
                points.ids[term] = self._compute(term, points)
        return points.ids[term]

    def _compute(self, term: Term, points: _Points) -> np.ndarray:
        graph, op = self.graph, term.op
        if op == "const":
            return one(graph.constant(term.attr if term.dtype.is_float else int(term.attr), term.dtype))
        if _is_index(term):
            return graph.constants(self.bundle.fixed(self._index(term, points)))
        if op == "load":
            return self._load(term, points)
        match term:
            # A saturating conversion, as the readers of formulas spell it.
            case Term(
                "select", (Term("lt", (x, end)), Term("cast", (Term("maximum", (same, start)),)), top)
            ) if (
                same is x
                and term.dtype.is_integer
                and (start.attr, top.attr, end.attr) == (*term.dtype.limits, term.dtype.limits[1] + 1)
            ):
                return integers.saturated(graph, self._value(x, points), _limits(term.dtype))
        if op == "select" and _is_index(term.args[0]):
            return self._by_case(self._index(term.args[0], points).bits, term.args[1], term.args[2], points)
        source = term.args[0].dtype if term.args else term.dtype
        if op == "cast" and term.dtype is DType.BOOL:
            return building.apply(graph, "ne", self._value(term.args[0], points), one(ZERO))
        if op == "cast" and (term.dtype.is_float or (not source.is_float and _holds(term.dtype, source))):
            return self._value(term.args[0], points)
        if op == "cast" and source.is_float:
            return integers.saturated(graph, self._value(term.args[0], points), _limits(term.dtype))
        if op == "cast":
            return integers.wrapped(graph, self._value(term.args[0], points), _limits(term.dtype))
        if term.is_reduction and (values := _searched(term)) is not None:
            rows = spread(self._value(values, points.across(term.attr)), points.count * term.attr.extent)
            if not is_special(rows).any():
                return graph.nodes("argmax", graph.vectors(rows.reshape(points.count, -1)))
        if term.is_reduction and REDUCTIONS[op].operator:
            total = self._reduce(term, points)
            return total if source.is_float or op in ("max", "min") else self._fitted(total, term.dtype)
        if op in OPERATORS:
            operands = [self._value(arg, points) for arg in term.args]
            if source.is_float or op == "select" or (source is DType.BOOL and op in ("and", "or", "xor")):
                return building.apply(graph, op, *operands)
            if (found := self._on_integers(op, source, operands)) is not None:
                return found
        if op in ("scalar", "size"):
            raise Unsupported(f"the program takes the run-time scalar {term.attr}")
        return one(graph.poison("unsupported", f"the program applies {op} to data of type {source}"))

    def _fitted(self, ids: np.ndarray, dtype: DType) -> np.ndarray:
        return ids if dtype is DType.INDEX else integers.wrapped(self.graph, ids, _limits(dtype))

    def _unwrapped(self, ids: np.ndarray, dtype: DType) -> np.ndarray:
        return (
            ids
            if dtype.is_float or dtype is DType.INDEX
            else integers.unwrapped(self.graph, ids, 1 << dtype.bits)
        )

    def _on_integers(self, op: str, dtype: DType, operands: list[np.ndarray]) -> np.ndarray | None:
        graph, first, last = self.graph, operands[0], operands[-1]
        match op:
            case "lt" | "le" | "eq" | "ne":
                return integers.compare(graph, op, first, last)
            case "maximum" | "minimum":
                return integers.extreme(graph, op, first, last)
            case "add" | "sub" | "mul" | "neg":
                found = building.apply(graph, op, *(self._unwrapped(ids, dtype) for ids in operands))
            case "abs":
                found = building.apply(graph, op, first)
            case "floordiv" | "mod" | "quotient" | "remainder":
                found = integers.divided(graph, op, first, last)
            case "and" | "or" | "xor":
                found = integers.bitwise(graph, op, first, last, dtype.bits)
            case "shl" | "shr" if is_constant(last).all() and (graph.value_of(last) >= 0).all():
                powers = graph.constants(2.0 ** graph.value_of(last).clip(0, 64))
                if op == "shr":
                    return integers.divided(graph, "floordiv", first, powers)
                found = building.apply(graph, "mul", self._unwrapped(first, dtype), powers)
            case _:
                return None
        return self._fitted(found, dtype)

    def _gather(self, load: Term, points: _Points) -> np.ndarray:
        """A load whose subscripts depend on data."""
        graph, shape = self.graph, tuple(map(extent, load.attr.shape))
        steps = {
            n: math.prod(shape[n + 1 :]) for n, subscript in enumerate(load.args) if not _is_index(subscript)
        }
        if not all(indices.below(load.args[n], shape[n]) for n in range(len(shape)) if n not in steps):
            return one(
                graph.poison("unsupported", f"{load.attr.name} is padded, and read at an index that is data")
            )
        stride, offset = min(steps.values()), one(ZERO)
        for n, step in steps.items():
            subscript = self._value(load.args[n], points)
            if not integers.lies_in(graph, subscript, (0, shape[n] - 1)).all():
                advice = "say which values an integer input holds with --range"
                message = f"an index into {load.attr.name} depends on data, and may be out of range; {advice}"
                return one(graph.poison("unsupported", message, is_gather=True))
            moved = building.apply(graph, "mul", subscript, integers.number(graph, step // stride))
            offset = building.apply(graph, "add", offset, moved)
        first = load.attr[tuple(0 if n in steps else subscript for n, subscript in enumerate(load.args))]
        start = self._index(indices.address(first), points)
        if isinstance(self.sources.get(load.attr), Elements):
            return building.gather(graph, self.elements(load.attr, start.bits, start.drift), offset, stride)
        length = sum((shape[n] - 1) * step for n, step in steps.items()) // stride + 1
        starts, inverse = np.unique(spread(start.bits, points.count), return_inverse=True)
        if len(starts) * length > 16 * _BATCH:
            raise Unsupported(
                f"{load.attr.name} is computed, too large to list, and read at an index that is data"
            )
        items = self.elements(load.attr, (starts[:, None] + stride * np.arange(length)).ravel(), start.drift)
        return building.pick(graph, items, np.full(len(starts), length), offset, inverse)

    def _by_case(self, truth: np.ndarray, a: Term, b: Term, points: _Points) -> np.ndarray:
        if truth.all() or not truth.any():
            return self._value(a if truth[0] else b, points)
        result = np.zeros(points.count, np.int32)
        for term, where in ((a, np.flatnonzero(truth)), (b, np.flatnonzero(~truth))):
            result[where] = self._value(term, points.take(where, term.free))
        return result

    def _load(self, load: Term, points: _Points) -> np.ndarray:
        if not all(map(_is_index, load.args)):
            return self._gather(load, points)
        inside = np.ones(1, bool)
        for subscript, size in zip(load.args, load.attr.shape, strict=True):
            if not indices.below(subscript, size):
                inside = inside & self._index((subscript >= 0) & (subscript < size), points).bits
        if inside.all():
            position = self._index(indices.address(load), points)
            return self.elements(load.attr, position.bits, position.drift)
        result = np.full(points.count, ZERO, np.int32)
        if inside.any():
            result[inside] = self._load(load, points.take(np.flatnonzero(inside), load.free))
        return result

    def _factors(self, term: Term) -> tuple[Term, ...] | None:
        body = term.args[0]
        while body.op == "cast" and body.args[0].dtype.is_float:
            body = body.args[0]
        is_contraction = term.op == "sum" and body.op == "mul" and term.attr.extent != 0
        return body.args if is_contraction and any(arg.free != body.free for arg in body.args) else None

    def _reduce(self, term: Term, points: _Points) -> np.ndarray:
        axis, size = term.attr, extent(term.attr.extent)

        def rows(body: Term, points: _Points) -> np.ndarray:
            values = self._value(body, points.across(axis)) if size else np.zeros(0, np.int32)
            values = self._unwrapped(values, body.dtype) if term.op in ("sum", "prod") else values
            return spread(values, points.count * size).reshape(points.count, size)

        def vectors(factor: Term) -> np.ndarray:
            def make(points: _Points) -> np.ndarray:
                return building.checked_vectors(self.graph, rows(factor, points))

            return self._shared((factor, axis), factor.free - {axis}, points, make, size)

        if factors := self._factors(term):
            return building.dot(self.graph, vectors(factors[0]), vectors(factors[1]), one(ZERO))
        return building.fold(self.graph, term.op, rows(term.args[0], points))

    def _index(self, term: Term, points: _Points) -> Known:
        if term.op == "axis":
            return points.axes[term.attr]
        if term.op == "const":
            return Known(np.array([term.attr], bool if term.dtype is DType.BOOL else np.int64))
        if term not in points.indices:
            points.indices[term] = self._arithmetic(term, [self._index(arg, points) for arg in term.args])
        return points.indices[term]

    def _arithmetic(self, term: Term, values: list[Known]) -> Known:
        def function(*operands: np.ndarray) -> np.ndarray:
            result = operands[0] if term.op == "cast" else OPERATORS[term.op].numpy(*operands)
            result = result.astype(term.dtype.numpy, copy=False)
            return result if term.dtype is DType.BOOL else result.astype(np.int64, copy=False)

        if term.dtype is DType.INDEX and term.op == "add":
            return self.bundle.linear("index add", function, values)
        if term.dtype is DType.INDEX and term.op == "mul" and term.args[0].op == "const":
            return self.bundle.linear(term.args[0], lambda value: value * term.args[0].attr, values[1:])
        return self.bundle.general(function, values)


def _searched(term: Term) -> Term | None:
    """What a reduction finds the first greatest position of, however that is spelled."""
    axis, body = term.attr, term.args[0]
    if not isinstance(axis.extent, int) or axis.extent < 2:
        return None
    if term.op == "argmax":
        return body
    match body.args[0] if body.op == "cast" else body:
        case Term("select", (found, position, Term("const", attr=last))) if (
            term.op == "min" and last >= axis.extent - 1
        ):
            if (position.args[0] if position.op == "cast" else position) is not index(axis):
                return None
        case _:
            return None
    match found:
        case Term("or", (a, b)):  # The other test is for NaN.
            tests = [test for test in (a, b) if test.op != "ne" or test.args[0] is not test.args[1]]
            found = tests[0] if len(tests) == 1 else found
    match found:
        case Term("le", (Term("max", (values,), attr=other), same)) if other == axis and values is same:
            return values
        case Term("le", (same, Term("min", (values,), attr=other))) if other == axis and values is same:
            return -values if values.dtype.is_float else None
    return None


def _limits(dtype: DType) -> integers.Limits:
    return integers.limits_of(dtype.bits, dtype.kind == "signed")


def _holds(wide: DType, narrow: DType) -> bool:
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]
