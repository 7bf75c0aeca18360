"""The reference evaluator: terms and programs in NumPy, in float64 or at their own types."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from symfuse.algebra import ranks
from symfuse.algebra.build import index
from symfuse.algebra.dtypes import DType
from symfuse.algebra.operators import OPERATORS
from symfuse.algebra.program import Definition, Program
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.scans import is_spelling, prefix
from symfuse.algebra.terms import Axis, Size, Tensor, Term, ordered, walk

Reader = Callable[[Tensor, tuple[np.ndarray, ...]], np.ndarray]
Points = Mapping[Axis, np.ndarray]


@dataclass(frozen=True)
class Values:
    """An array with one dimension for each of `axes`. A state also has the sorted `points` that it holds."""

    array: np.ndarray
    axes: tuple[Axis, ...] = ()
    points: tuple[np.ndarray, ...] = ()

    def along(self, axes: Sequence[Axis]) -> np.ndarray:
        """The array with the dimensions of `axes`: length 1 for those that it lacks."""
        array = self.array.transpose([self.axes.index(axis) for axis in axes if axis in self.axes])
        return np.expand_dims(array, [place for place, axis in enumerate(axes) if axis not in self.axes])


@dataclass
class Evaluator:
    """Evaluates terms at chosen points of their free axes.

    With `exact`, every float is a float64 and casts between floats change nothing; otherwise each result is
    rounded to its term's type. A reduction runs over its whole axis, or over `ranges[axis]`.

    BLAS adds in an order that depends on the host's CPU and on the operands' shapes. With `repeatable`,
    contractions do without it: they are slower, and the same products always give the same sum.
    """

    read: Reader
    scalars: Mapping[str, float] = field(default_factory=dict)
    exact: bool = True
    ranges: Points = field(default_factory=dict)
    states: Mapping[str, Values] = field(default_factory=dict)
    repeatable: bool = False

    def extent(self, size: Size) -> int:
        return size if isinstance(size, int) else max(0, int(self(size, {}).array))

    def __call__(self, term: Term, points: Points) -> Values:
        return self.many([term], points)[0]

    def many(self, terms: Sequence[Term], points: Points) -> list[Values]:
        """The values of several terms, computing what they share once."""
        done: dict[tuple[Term, frozenset[Axis]], Values] = {}

        def visit(node: Term, bound: frozenset[Axis]) -> Values:
            bound &= node.free
            if (node, bound) not in done:
                axes = ordered(node.free)
                if node.op == "axis":
                    array = self.range(node.attr) if bound else np.asarray(points[node.attr])
                elif node.is_reduction:
                    array = self._reduce(node, axes, lambda body: visit(body, bound | {node.attr}))
                else:
                    array = self._map(node, [visit(arg, bound).along(axes) for arg in node.args])
                done[node, bound] = Values(self.stored(np.asarray(array), node.dtype), axes)
            return done[node, bound]

        with np.errstate(all="ignore"):
            return [visit(term, frozenset()) for term in terms]

    def range(self, axis: Axis) -> np.ndarray:
        return self.ranges[axis] if axis in self.ranges else np.arange(self.extent(axis.extent))

    def stored(self, array: np.ndarray, dtype: DType) -> np.ndarray:
        """Narrow types are held in a wider one that NumPy computes in."""
        if dtype.is_float and self.exact:
            return array.astype(np.float64, copy=False)
        array = array.astype(dtype.numpy, copy=False)
        if dtype.bits == 4:
            return array.astype(np.int8)
        return array.astype(np.float32) if dtype.is_float and dtype.bits <= 16 else array

    def factors(self, total: Term) -> list[list[Term]]:
        """The groups of factors that a sum is contracted from; fewer than two to compute its whole body."""
        return _operands(total.args[0], total.attr)

    def _map(self, node: Term, operands: list[np.ndarray]) -> np.ndarray:
        if node.op == "const":
            return np.asarray(node.attr)
        if node.op in ("size", "scalar"):
            return np.asarray(self.scalars[node.attr])
        if node.op == "state":
            held = self.states[node.attr]
            wanted = {arg.attr: operand for arg, operand in zip(node.args, operands, strict=True)}
            places = (
                points.searchsorted(wanted[axis]) for axis, points in zip(held.axes, held.points, strict=True)
            )
            return np.asarray(held.array[tuple(places)])
        if node.op == "load":
            return self._load(node.attr, operands)
        if node.op == "cast":
            return operands[0]
        return np.asarray(OPERATORS[node.op].numpy(*operands))

    def _load(self, tensor: Tensor, subscripts: list[np.ndarray]) -> np.ndarray:
        shape = [self.extent(extent) for extent in tensor.shape]
        if 0 in shape:
            return np.zeros(np.broadcast_shapes(*(subscript.shape for subscript in subscripts)))
        clipped = [subscript.clip(0, extent - 1) for subscript, extent in zip(subscripts, shape, strict=True)]
        array = self.stored(np.asarray(self.read(tensor, tuple(clipped))), tensor.dtype)
        for subscript, inside in zip(subscripts, clipped, strict=True):
            if (subscript != inside).any():
                array = np.where(subscript == inside, array, array.dtype.type(0))
        return array

    def _reduce(self, node: Term, axes: tuple[Axis, ...], visit: Callable[[Term], Values]) -> np.ndarray:
        axis, body, reduction = node.attr, node.args[0], REDUCTIONS[node.op]

        def rows(element: Term) -> np.ndarray:
            array = visit(element).along((*axes, axis))
            return np.broadcast_to(array, (*array.shape[:-1], len(self.range(axis))))

        if reduction.ranks:
            return ranks.pick(node.op, rows(body.args[0]), self.range(axis), visit(body.args[1]).along(axes))
        if scan := prefix(node):
            running = reduction.running(node.dtype, *(rows(part) for part in scan[1:] if part is not None))
            reached = self.range(axis).searchsorted(visit(index(scan.along)).along(axes), side="right")
            return np.take_along_axis(running, reached[..., None], -1)[..., 0]
        if node.op == "sum" and node.dtype.is_float and len(operands := self.factors(node)) > 1:
            labels = {kept: label for label, kept in enumerate((*axes, axis))}
            arguments: list[object] = []
            for group in operands:
                group_axes = ordered(group[0].free)
                if self.repeatable:
                    # NumPy's own loops follow the layout, so the summed axis is made the contiguous one.
                    group_axes = tuple(sorted(group_axes, key=labels.__getitem__))
                product = math.prod(visit(factor).along(group_axes) for factor in group)
                product = np.asarray(product, order="C" if self.repeatable else "K")
                arguments += [product, [labels[axis] for axis in group_axes]]
            return np.asarray(np.einsum(*arguments, list(range(len(axes))), optimize=not self.repeatable))  # type: ignore[call-overload]
        arrays = [visit(part).along((*axes, axis)) for part in reduction.enter(body, index(axis))]
        shape = np.broadcast_shapes(*(array.shape for array in arrays), (len(self.range(axis)),))
        arrays = [np.broadcast_to(array, shape) for array in arrays]
        arrays = [np.ascontiguousarray(array) for array in arrays] if self.repeatable else arrays
        return np.asarray(reduction.fold(arrays, reduction.empty(body.dtype))[0])


_MOST_FACTORS = 32


def _operands(body: Term, axis: Axis) -> list[list[Term]]:
    """The factors of a contraction, so that its whole product is never held; nothing for any other sum."""
    factors: list[Term] = []
    stack = [body]
    while stack:
        node = stack.pop()
        if node.op == "mul" and node.free == body.free and len(factors) + len(stack) < _MOST_FACTORS:
            stack += node.args
        elif node.op == "cast" and node.free == body.free and node.args[0].op == "mul":
            stack.append(node.args[0])
        else:
            factors.append(node)
    groups: dict[frozenset[Axis], list[Term]] = {}
    for factor in factors:
        groups.setdefault(factor.free, []).append(factor)
    return list(groups.values()) if axis in body.free else []


_CHUNK_ELEMENTS = 1 << 25


def _tabulate(definition: Definition, evaluator: Evaluator) -> np.ndarray:
    """All of a definition's values, computed in pieces where its subterms are large."""
    points = {axis: np.arange(evaluator.extent(axis.extent)) for axis in definition.axes}
    nodes = list(walk(definition.term))
    spelling = {part for node in nodes if is_spelling(node) for part in (node, node.args[0])}
    held = [node for node in nodes if node.op not in ("mul", "ranked") and node not in spelling]

    def piece(points: dict[Axis, np.ndarray]) -> np.ndarray:
        def length(axis: Axis) -> int:
            return len(points[axis]) if axis in points else evaluator.extent(axis.extent)

        largest = max(held, key=lambda node: math.prod(map(length, node.free)))
        divisible = [axis for axis in definition.axes if axis in largest.free and length(axis) > 1]
        if divisible and math.prod(map(length, largest.free)) > _CHUNK_ELEMENTS:
            halves = np.array_split(points[divisible[0]], 2)
            parts = [piece({**points, divisible[0]: half}) for half in halves]
            return np.concatenate(parts, definition.axes.index(divisible[0]))
        values = evaluator(definition.term, points).along(definition.axes)
        return np.broadcast_to(values, [length(axis) for axis in definition.axes])

    return piece(points).reshape([evaluator.extent(extent) for extent in definition.tensor.shape])


def evaluate(
    program: Program,
    arguments: Sequence[np.ndarray],
    scalars: Mapping[str, float] | None = None,
    exact: bool = True,
) -> list[np.ndarray]:
    """A program's outputs. Run-time sizes that are dimensions of an input are read from the arguments."""
    arrays = {tensor: np.asarray(array) for tensor, array in zip(program.inputs, arguments, strict=True)}
    known: dict[str, float] = {
        extent.attr: length
        for tensor, array in arrays.items()
        for extent, length in zip(tensor.shape, array.shape, strict=True)
        if isinstance(extent, Term) and extent.op == "size"
    }
    evaluator = Evaluator(lambda tensor, at: arrays[tensor][at], {**known, **(scalars or {})}, exact)
    for definition in program.definitions:
        arrays[definition.tensor] = _tabulate(definition, evaluator)
    return [arrays[out] if exact else arrays[out].astype(out.dtype.numpy) for out in program.outputs]
