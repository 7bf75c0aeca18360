"""Forms as terms of the shared algebra, which is what the prover and the evaluator work on."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from symfuse.algebra import (
    OPERATORS,
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    cast,
    const,
    index,
    load,
    reduce,
    rewrite,
    scalar,
    select,
    walk,
)
from symfuse.algebra.unrolling import balanced
from symfuse.check.execute.graph import FIRST_CONSTANT, Graph
from symfuse.check.recover.forms import Apply, Element, Fixed, Fold, Forms, Pick
from symfuse.prove.polynomials import REAL, number

Slot = tuple[Tensor, int]
"""What a parameter stands for: a flat tensor, and the position in it where every loop starts."""
_Loops = list[tuple[Axis | Term, tuple[int, ...]]]
_ZERO, _ONE = const(0, REAL), const(1, REAL)


def _truth(term: Term) -> Term:
    return term if term.dtype is DType.BOOL else apply("ne", term, _ZERO)


def _number(term: Term) -> Term:
    return select(term, _ONE, _ZERO) if term.dtype is DType.BOOL else term


def poisons_in(term: Term) -> list[int]:
    return [
        int(node.attr.rpartition("!")[2]) for node in walk(term) if node.op == "scalar" and "!" in node.attr
    ]


def term_of(graph: Graph, forms: Forms, form: int, slots: Sequence[Slot], side: str) -> Term:
    """A poison becomes an unknown of its own, which the other `side` does not share."""
    remaining: Iterator[tuple[int, Slot]] = enumerate(slots)
    taken = 0

    def build(form: int, loops: _Loops, depth: int) -> Term:
        nonlocal taken
        match forms[form]:
            case Element():
                column, (tensor, start) = next(remaining)
                taken = column + 1
                return tensor[
                    sum((index(axis) * steps[column] for axis, steps in loops if steps[column]), index(start))
                ]
            case Fixed(identifier) if identifier < FIRST_CONSTANT:
                return scalar(f"{side}!{identifier}", REAL)
            case Fixed(identifier):
                value = graph.numbers[identifier]
                return (
                    number(value)
                    if isinstance(value, Fraction) and float(value) != value
                    else const(float(value), REAL)
                )
            case Fold(reduction, body, box):
                axes = [Axis(f"k{depth + level}", count) for level, (count, _) in enumerate(box)]
                inner = [(axis, (0,) * taken + strides) for axis, (_, strides) in zip(axes, box, strict=True)]
                term = _number(build(body, loops + inner, depth + len(box)))
                for axis in axes:
                    term = cast(reduce(reduction, axis, term), REAL)
                return term
            case Pick(chooser, body, strides):
                position = cast(_number(build(chooser, loops, depth)), DType.INDEX)
                return build(body, [*loops, (position, (0,) * taken + strides + (0,) * len(slots))], depth)
            case Apply(op, operands):
                return _operation(op, [build(operand, loops, depth) for operand in operands])

    return _number(build(form, [], 0))


def _operation(op: str, operands: list[Term]) -> Term:
    if op == "select":
        return select(_truth(operands[0]), _number(operands[1]), _number(operands[2]))
    if op in ("and", "or", "xor", "not"):
        truths = list(map(_truth, operands))
        return apply("xor", truths[0], True) if op == "not" else apply(op, *truths)
    operands = list(map(_number, operands))
    if op == "wrap":
        value, least, length = operands
        return value - length * apply("floor", (value - least) / length)
    if op.startswith("bit"):
        return cast(apply(op[3:], *(cast(operand, DType.I64) for operand in operands)), REAL)
    if op == "growth":
        return apply("exp", operands[2] * operands[0] - operands[3] * operands[1])
    return balanced(op, operands) if len(operands) > OPERATORS[op].arity else apply(op, *operands)


def with_integers(term: Term, types: Mapping[Tensor, DType]) -> Term:
    """The term as Z3 needs it to reason about integers: some tensors have their types, and floors are
    exact."""

    def respell(node: Term) -> Term:
        if node.op == "load" and node.attr in types:
            return cast(load(Tensor(node.attr.name, node.attr.shape, types[node.attr]), node.args), REAL)
        if node.op not in ("floor", "ceil"):
            return node
        whole = cast(cast(value := node.args[0], DType.INDEX), REAL)
        return (
            select(value < whole, whole - 1, whole)
            if node.op == "floor"
            else select(whole < value, whole + 1, whole)
        )

    return rewrite(term, respell)
