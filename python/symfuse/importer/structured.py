"""Structured ops. Every `linalg` op, named or generic, is read from its indexing maps and its body."""

import functools
from collections.abc import Iterable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import linalg

from symfuse.algebra import (
    OPERATORS,
    REDUCTIONS,
    Axis,
    DType,
    Size,
    Term,
    apply,
    identity,
    index,
    reduce,
    select,
    state,
    walk,
)
from symfuse.algebra.naming import bound_axis
from symfuse.errors import Unsupported
from symfuse.importer.attributes import affine, dtype_of, is_tensor, operations, producer
from symfuse.importer.nodes import own_subscripts
from symfuse.importer.scalars import scalar_result
from symfuse.importer.scope import Scope

Map = list[ir.AffineExpr]
Result = tuple[Sequence[Size], Term | None]

_COMBINERS = {reduction.operator: name for name, reduction in REDUCTIONS.items()}
_BOOLEAN_COMBINERS = {"or": "max", "and": "min"}
_IGNORING_NAN = {"arith.maxnumf": "max", "arith.minnumf": "min"}


class Loops:
    """An op's iteration space: the extent of each loop, from the operands that it indexes directly."""

    def __init__(self, scope: Scope, op: ir.Operation, maps: Iterable[ir.Attribute]) -> None:
        affine_maps = [attribute.value for attribute in maps]
        self.maps: list[Map] = [list(mapping.results) for mapping in affine_maps]
        if any(mapping.n_symbols for mapping in affine_maps) or len(affine_maps) != len(op.operands):
            raise Unsupported("an indexing map has symbols")
        extents: dict[int, Size] = {}
        for operand, expressions in zip(op.operands, self.maps, strict=True):
            for expression, extent in zip(
                expressions, scope.shape(operand) if expressions else (), strict=True
            ):
                if isinstance(expression, ir.AffineDimExpr):
                    extents[expression.position] = scope.unify(
                        extents.get(expression.position, extent), extent
                    )
        if len(extents) != affine_maps[0].n_dims:
            raise Unsupported("no operand gives the extent of a loop")
        self.extents = [extents[loop] for loop in range(len(extents))]

    def point(self, output: Map, shape: Sequence[Size]) -> tuple[list[Term], list[Axis]]:
        """The loops' indices at an output's own axes, and the axes of the loops that the output lacks."""
        point: dict[int, Term] = {}
        for expression, subscript in zip(output, own_subscripts(shape), strict=True):
            if isinstance(expression, ir.AffineDimExpr) and expression.position not in point:
                point[expression.position] = subscript
            elif subscript.free or not isinstance(expression, ir.AffineConstantExpr) or expression.value:
                raise Unsupported("it writes only part of its output")
        reduced: list[Axis] = []
        for loop, extent in enumerate(self.extents):
            if loop not in point and extent != 1:
                reduced.append(bound_axis(extent, frozenset(reduced)))
                point[loop] = index(reduced[-1])
        return [point.get(loop, index(0)) for loop in range(len(self.extents))], reduced


def read_body(
    scope: Scope, block: ir.Block, arguments: dict[ir.Value, Term], point: list[Term]
) -> list[Term]:
    """What a scalar body yields at a point of the loops. The values that it computes join `arguments`."""

    def value_of(value: ir.Value) -> Term:
        return arguments[value] if value in arguments else scope.operand(value)

    *body, terminator = operations(block)
    for op in body:
        if op.name in ("linalg.index", "iree_linalg_ext.index"):
            term = point[op.attributes["dim"].value]
        elif op.name == "tensor.extract":
            source, *positions = op.operands
            term = scope.read(source, [value_of(position) for position in positions])
        elif op.name == "cf.assert":
            # No assertion in one of IREE's kernels fails the call. A read outside a tensor gives zero here.
            continue
        elif len(op.results) != 1 or op.regions or any(map(is_tensor, (*op.operands, *op.results))):
            raise Unsupported(f"{op.name} is not supported")
        else:
            term = scalar_result(op, [value_of(operand) for operand in op.operands])
        arguments[op.results[0]] = term
    return [value_of(operand) for operand in terminator.operands]


def loops_of(scope: Scope, op: ir.Operation) -> Loops:
    maps = linalg.get_indexing_maps(op)
    if maps is None or not op.results or len(op.regions) != 1:
        raise Unsupported(f"{op.name} is not supported")
    return Loops(scope, op, maps)


def read_structured(scope: Scope, op: ir.Operation, loops: Loops) -> list[Result]:
    """The shape and the term of each result. A result that nothing uses has no term."""
    first = len(op.operands) - len(op.results)
    return [
        (
            scope.shape(op.operands[first + place]),
            _result(scope, op, loops, place) if next(iter(result.uses), None) is not None else None,
        )
        for place, result in enumerate(op.results)
    ]


def point_values(scope: Scope, op: ir.Operation, loops: Loops, point: list[Term]) -> dict[ir.Value, Term]:
    """What the body's arguments are at a point of the loops. Those of the outputs are states."""
    first, arguments = len(op.operands) - len(op.results), {}
    for position, (argument, operand) in enumerate(zip(op.regions[0].blocks[0].arguments, op.operands)):
        if next(iter(argument.uses), None) is None:
            continue
        if position >= first:
            arguments[argument] = state(str(position - first), (), dtype_of(argument.type))
        elif is_tensor(operand):
            arguments[argument] = scope.read(operand, [affine(at, point) for at in loops.maps[position]])
        else:
            arguments[argument] = scope.operand(operand)
    return arguments


def _result(scope: Scope, op: ir.Operation, loops: Loops, place: int) -> Term:
    operands, block = list(op.operands), op.regions[0].blocks[0]
    first = len(operands) - len(op.results)
    output, shape = operands[first + place], scope.shape(operands[first + place])
    point, reduced = loops.point(loops.maps[first + place], shape)
    arguments = point_values(scope, op, loops, point)
    term = read_body(scope, block, arguments, point)[place]
    carried = {node for node in walk(term) if node.op == "state"}
    if not carried and not reduced:
        return term
    if [node.attr for node in carried] != [str(place)]:
        raise Unsupported("its reduction is not a sum, product, maximum or minimum of each output alone")
    (accumulator,), initial = carried, scope.read(output, own_subscripts(shape))
    step = producer(operations(block)[-1].operands[place])
    if (
        step is not None
        and step.name in _IGNORING_NAN
        and initial.op == "const"
        and initial.attr == initial.attr
    ):
        values = [
            arguments[operand] if operand in arguments else scope.operand(operand)
            for operand in step.operands
        ]
        if reduced and accumulator in values:
            name, value = _IGNORING_NAN[step.name], values[1 - values.index(accumulator)]
            value = select(apply("eq", value, value), value, identity(name, value.dtype))
            term = apply(REDUCTIONS[name].operator, accumulator, value)
    if (folded := _fold(term, accumulator, initial, reduced)) is not None:
        return folded
    if reduced:
        raise Unsupported("its reduction is not a sum, product, maximum or minimum")
    arguments[block.arguments[first + place]] = initial
    return read_body(scope, block, arguments, point)[place]


def _fold(step: Term, accumulator: Term, initial: Term, reduced: Sequence[Axis]) -> Term | None:
    """The result of repeating `accumulator = step` along the axes, where the step is a known reduction's."""
    if step.op == "sub" and step.args[0] is accumulator and step.dtype.is_float:
        step = accumulator + -step.args[1]
    name = (_BOOLEAN_COMBINERS if step.dtype is DType.BOOL else _COMBINERS).get(step.op)
    if name is None or accumulator not in step.args or step.dtype is DType.INDEX:
        return None
    assert OPERATORS[step.op].commutative
    value = step.args[1 - step.args.index(accumulator)]
    if accumulator in walk(value):
        return None
    if any(axis.extent == 0 for axis in reduced):
        return initial
    value = reduce_all(name, reduced, value)
    neutral = initial.op == "const" and initial.attr == identity(name, value.dtype).attr
    return value if neutral else apply(step.op, initial, value)


def reduce_all(name: str, axes: Sequence[Axis], body: Term) -> Term:
    for axis in reversed(axes):
        body = reduce(name, axis, body)
    return body


def read_elementwise(scope: Scope, op: ir.Operation) -> list[Result]:
    """An `arith` or `math` op on whole tensors, which all have one shape."""
    shapes = [scope.shape(operand) for operand in op.operands if is_tensor(operand)]
    if not shapes or len(op.results) != 1:
        raise Unsupported(f"{op.name} is not supported")
    shape = [functools.reduce(scope.unify, extents) for extents in zip(*shapes, strict=True)]
    own = own_subscripts(shape)
    operands = [
        scope.read(operand, own) if is_tensor(operand) else scope.host(operand) for operand in op.operands
    ]
    return [(shape, scalar_result(op, operands))]


def read_softmax(scope: Scope, op: ir.Operation) -> list[Result]:
    source, output = op.operands
    shape = [scope.unify(a, b) for a, b in zip(scope.shape(source), scope.shape(output), strict=True)]
    if not op.results or source.type.element_type != output.type.element_type:
        raise Unsupported("linalg.softmax changes its type")
    own, dimension = own_subscripts(shape), op.attributes["dimension"].value
    row = [bound_axis(shape[dimension], frozenset())] if shape[dimension] != 1 else []
    along = scope.read(source, [*own[:dimension], index(row[0] if row else 0), *own[dimension + 1 :]])
    peak = reduce_all("max", row, along)
    total = reduce_all("sum", row, apply("exp", along - peak))
    return [(shape, apply("exp", scope.read(source, own) - peak) / total)]
