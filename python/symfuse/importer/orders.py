"""Ops that depend on the order of elements: scans, sorts, top-k, and the position of an extreme.

A body that only compares and picks is known by what it does for each way to order its operands.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from iree.compiler import ir

from symfuse.algebra import (
    REDUCTIONS,
    Axis,
    DType,
    Size,
    Term,
    apply,
    cast,
    const,
    identity,
    index,
    indices,
    load,
    ranks,
    reduce,
    replace,
    scalar,
    scans,
    select,
    ties,
    walk,
)
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.naming import bound_axis
from symfuse.errors import Unsupported
from symfuse.importer.attributes import DYNAMIC, dtype_of, is_tensor, producer
from symfuse.importer.nodes import own_subscripts
from symfuse.importer.scope import Scope
from symfuse.importer.structured import Loops, Result, point_values, read_body

_ORDER_ONLY = ("scalar", "lt", "le", "eq", "ne", "and", "or", "xor", "select", "maximum", "minimum")
_SCANNED = {reduction.operator: name for name, reduction in REDUCTIONS.items() if reduction.operator}

Case = Mapping[str, float]


def _is_used(value: ir.Value) -> bool:
    return next(iter(value.uses), None) is not None


def _along(subscripts: Sequence[Term], dimension: int, axis: Axis) -> list[Term]:
    return [*subscripts[:dimension], index(axis), *subscripts[dimension + 1 :]]


def _body(scope: Scope, op: ir.Operation, names: str) -> Term:
    """What the op's body yields, from scalars with these one-letter names."""
    block = op.regions[0].blocks[0]
    if len(block.arguments) != len(names):
        raise Unsupported(f"{op.name} has too many operands")
    given = {value: scalar(name, dtype_of(value.type)) for value, name in zip(block.arguments, names)}
    return read_body(scope, block, given, [])[0]


def read_scan(scope: Scope, op: ir.Operation) -> list[Result]:
    step, dimension = _body(scope, op, "ab"), op.attributes["dimension"].value
    source, shape = op.operands[0], scope.shape(op.operands[0])
    is_plain = step.op in _SCANNED and {*step.args} == {scalar(name, step.dtype) for name in "ab"}
    if not is_plain or not op.attributes["inclusive"].value or _is_used(op.results[1]):
        raise Unsupported("it is no running sum, product, maximum or minimum that includes each element")
    own, axis = own_subscripts(shape), bound_axis(shape[dimension], frozenset())
    element = scope.read(source, _along(own, dimension, axis))
    term = element if shape[dimension] == 1 else scans.scan(_SCANNED[step.op], axis, element, own[dimension])
    return [(shape, term), ((*shape[:dimension], *shape[dimension + 1 :]), None)]


def _agrees(term: Term, cases: Sequence[Case], expected: Callable[[Case], float]) -> bool:
    """Whether a term that only compares and picks has the expected value in each case."""
    if any(node.op not in _ORDER_ONLY and node.dtype is not DType.BOOL for node in walk(term)):
        return False
    if any(node.op == "load" or (node.op == "scalar" and node.attr not in cases[0]) for node in walk(term)):
        return False
    values = (Evaluator(lambda tensor, at: np.zeros(()), case)(term, {}).array for case in cases)
    return all(np.array_equal(value, expected(case), equal_nan=True) for value, case in zip(values, cases))


def _cases(values: Sequence[float], *positions: tuple[int, int]) -> list[Case]:
    return [dict(zip("abij", (a, b, *pair))) for a, b in product(values, repeat=2) for pair in positions]


def _direction(first: Term, cases: Sequence[Case], on_ties: Callable[[Case], bool]) -> bool:
    """Whether a test of "a comes before b" puts the greater first."""
    for descending in (True, False):

        def expected(case: Case, descending: bool = descending) -> bool:
            return on_ties(case) if case["a"] == case["b"] else (case["a"] > case["b"]) == descending

        if _agrees(first, cases, expected):
            return descending
    raise Unsupported("it does not order by value, and equal values by position")


def _counts(scope: Scope, value: ir.Value, dimension: int) -> bool:
    """Whether each element of a tensor is its own position along a dimension."""
    node = scope.node(value)
    term = scope.through_views(scope.read(value, node.subscripts))
    if term.op == "load" and (source := scope.by_tensor[term.attr]).term is not None:
        term = source.at(term.args)
    return term.dtype.is_integer and term is cast(node.subscripts[dimension], term.dtype)


def _ranked(
    scope: Scope, op: ir.Operation, source: ir.Value, shape: Sequence[Size], descending: bool
) -> list[Result]:
    dimension = op.attributes["dimension"].value
    own, axis = own_subscripts(shape), bound_axis(scope.shape(source)[dimension], frozenset())
    element = scope.read(source, _along(own, dimension, axis))
    if element.dtype.bits < 32:
        element = cast(element, DType.F32 if element.dtype.is_float else DType.I32)
    found: list[Result] = []
    for name, result in zip(("nth", "argnth"), op.results):
        term = cast(
            ranks.nth(name, axis, element, own[dimension], descending), dtype_of(result.type.element_type)
        )
        found.append((shape, term if _is_used(result) else None))
    return found


def _is_at_most_zero(offset: ir.Value) -> bool:
    """Front ends clamp a slice's start to a run-time length, even if it is zero."""
    if (op := producer(offset)) is None:
        return False
    if op.name == "arith.constant":
        return bool(op.attributes["value"].value == 0)
    return op.name in ("arith.index_cast", "arith.minsi") and any(map(_is_at_most_zero, op.operands))


def _ranks_read(result: ir.Value, dimension: int) -> int:
    """How many of a sorted tensor's first ranks its users may read; DYNAMIC if that is not known."""

    def read_by(user: ir.Operation) -> int:
        if user.name != "tensor.extract_slice":
            return result.type.shape[dimension]
        start, size, step = (
            user.attributes[f"static_{n}"][dimension] for n in ("offsets", "sizes", "strides")
        )
        if start == DYNAMIC:
            place = 1 + list(user.attributes["static_offsets"])[:dimension].count(DYNAMIC)
            start = 0 if _is_at_most_zero(user.operands[place]) else DYNAMIC
        return size if (start, step) == (0, 1) else DYNAMIC

    counts = [read_by(use.owner.operation) for use in result.uses]
    return DYNAMIC if DYNAMIC in counts else max(counts, default=0)


def _require_few(*counts: Size) -> None:
    if not all(isinstance(count, int) and 0 <= count <= ranks.MOST_RANKS for count in counts):
        raise Unsupported(f"more of its order is used than the first {ranks.MOST_RANKS} places")


def read_sort(scope: Scope, op: ir.Operation) -> list[Result]:
    """A comparison that fails on NaN leaves its place open. It goes where PyTorch and NumPy put it."""
    dimension, (values, *others) = op.attributes["dimension"].value, list(op.operands)[: len(op.results)]
    if len(others) > 1 or not all(_counts(scope, positions, dimension) for positions in others):
        raise Unsupported("it sorts more than values and their positions")
    _require_few(*(_ranks_read(result, dimension) for result in op.results))
    first, cases = _body(scope, op, "abij" if others else "ab"), _cases((1, 2), (1, 2), (2, 1))
    # Where no position is kept, equal values may come in any order.
    on_ties = _agrees(first, _cases((1,), (1, 2)), lambda case: True)
    descending = _direction(first, cases, lambda case: case["i"] < case["j"] if others else on_ties)
    return _ranked(scope, op, values, scope.shape(values), descending)


def read_topk(scope: Scope, op: ir.Operation) -> list[Result]:
    """As `read_sort`. Its results start from values that every element beats."""
    dimension, (values, *positions, start, _) = op.attributes["dimension"].value, op.operands
    if not all(_counts(scope, given, dimension) for given in positions):
        raise Unsupported("its positions are given as data")
    descending = _direction(_body(scope, op, "ab"), _cases((1, 2), (0, 0)), lambda case: False)
    shape, length = scope.shape(start), scope.shape(values)[dimension]
    _require_few(shape[dimension])
    initial = scope.read(start, own_subscripts(shape))
    is_filled = indices.below(index(shape[dimension]) - 1, length)
    if initial is not identity("max" if descending else "min", initial.dtype) or not is_filled:
        raise Unsupported("its initial values may be among its results")
    return _ranked(scope, op, values, shape, descending)


def read_comparison(scope: Scope, op: ir.Operation) -> list[Result]:
    """`arg_compare`: an extreme and its first position, where no NaN ever wins."""
    if len(op.operands) != 3:
        raise Unsupported("its positions are given as data")
    (source, *outputs), dimension = op.operands, op.attributes["dimension"].value
    kind = "max" if _direction(_body(scope, op, "ab"), _cases((1, 2), (0, 0)), lambda case: False) else "min"
    shape, axis = scope.shape(outputs[0]), bound_axis(scope.shape(source)[dimension], frozenset())
    own = own_subscripts(shape)
    element = scope.read(source, [*own[:dimension], index(axis), *own[dimension:]])
    start, place = (scope.read(output, own) for output in outputs)
    if start is not identity(kind, element.dtype) or place is not const(0, place.dtype):
        raise Unsupported("its initial values may be its results")
    if element.dtype.is_float:
        element = select(apply("eq", element, element), element, start)
    return _extreme(op, shape, kind, axis, element, cast(index(axis), place.dtype))


def _extreme(op: ir.Operation, shape: Sequence[Size], kind: str, axis: Axis, *parts: Term) -> list[Result]:
    """`parts` are an element and its position."""
    first = select(index(axis.extent) > 0, ties.first_extreme(kind, axis, *parts), 0)
    found = reduce(kind, axis, parts[0]), first
    return [(shape, term if _is_used(result) else None) for term, result in zip(found, op.results)]


def read_extreme(scope: Scope, op: ir.Operation, loops: Loops) -> list[Result] | None:
    """A reduction to an extreme and its first position, if the op is one."""
    if len(op.results) != 2 or not all(map(is_tensor, op.operands)) or loops.maps[-1] != loops.maps[-2]:
        return None
    shape, block = scope.shape(op.operands[-2]), op.regions[0].blocks[0]
    point, reduced = loops.point(loops.maps[-2], shape)
    if len(reduced) != 1 or not _is_used(op.results[1]):
        return None
    (axis,), given = reduced, point_values(scope, op, loops, point)
    for argument, name in zip(list(block.arguments)[-2:], "bj"):
        given[argument] = scalar(name, dtype_of(argument.type))
    value, position = read_body(scope, block, given, point)
    loads = {node for node in walk(value) if node.op == "load"}
    if len(loads) != 1 or not position.dtype.is_integer or (element := loads.pop()).dtype is not value.dtype:
        return None
    counters = [cast(index(axis), position.dtype)]
    counters += [
        load(node.attr, node.args)
        for node in walk(position)
        if node.op == "load"
        and node.dtype is position.dtype
        and node is not element
        and index(axis) in node.args
        if _counts(scope, scope.by_tensor[node.attr].value, node.args.index(index(axis)))
    ]
    names = {element: scalar("a", value.dtype)} | dict.fromkeys(counters, scalar("i", position.dtype))
    starts = [scope.read(output, own_subscripts(shape)) for output in list(op.operands)[-2:]]
    for kind in ("max", "min"):
        if starts[0] is not identity(kind, value.dtype) or starts[1].op != "const" or starts[1].attr != 0:
            continue
        if (keeps_nan := _meets_nan(kind, replace(value, names), replace(position, names))) is not None:
            element = element if keeps_nan else select(apply("eq", element, element), element, starts[0])
            return _extreme(op, shape, kind, axis, element, counters[0])
    return None


def _meets_nan(kind: str, value: Term, position: Term) -> bool | None:
    """Whether a step from (b, j) with the later (a, i) keeps a NaN; None unless it keeps the first extreme.

    Where the value keeps a NaN, the position is that of the first one, as in PyTorch. A body that leaves it
    behind gives whatever the order of the reduction makes of it.
    """

    def wins(case: Case) -> bool:
        return case["a"] > case["b"] if kind == "max" else case["a"] < case["b"]

    def moves(cases: Sequence[Case]) -> bool:
        pairs = (value, "a", "b"), (position, "i", "j")
        return all(
            _agrees(term, cases, lambda case, new=new, old=old: case[new if wins(case) else old])  # type: ignore[misc]
            for term, new, old in pairs
        )

    if not moves(_cases((1, 2), (2, 1), (1, 1))[::2]) or not moves([{"a": 1, "b": 1, "i": 0, "j": 0}]):
        return None
    if not value.dtype.is_float:
        return True
    with_nan = [case for case in _cases((1, math.nan), (2, 1)) if case["a"] + case["b"] != 2]
    if _agrees(value, with_nan, lambda case: math.nan):
        return True
    return False if moves([case for case in with_nan if case["b"] == 1]) else None
