"""Integer arithmetic as arithmetic on reals, for the normal form.

Sums, differences and products of n-bit integers give the true result modulo 2^n, in any order and however
often they wrap on the way. So such a value is a function of one real polynomial, and is that polynomial
itself where its range shows that it fits.
"""

import math
from collections.abc import Callable, Mapping

from symfuse.algebra import DType, Term, cast, intervals, rebuild, reduce, tensors_of, walk
from symfuse.algebra.domains import conditions
from symfuse.algebra.integers import RING, is_exact, within, wraps
from symfuse.algebra.intervals import Interval
from symfuse.algebra.masks import is_constant
from symfuse.algebra.operators import OPERATORS
from symfuse.prove.normal import Normalizer
from symfuse.prove.polynomials import REAL


def has_integer_sums(*terms: Term) -> bool:
    return any(node.op == "sum" and wraps(node.dtype) for node in walk(*terms))


def over_the_reals(root: Term, normal: Normalizer) -> Term:
    """An equal term whose integer arithmetic is real.

    In it, a conversion of a real to an integer type wraps. The normal form takes that for an unknown
    function, and no other method may be given the term.
    """
    values: dict[Term, Term] = {}
    # For each integer: a real that is congruent to it, and whether that is its very value.
    reals: dict[Term, tuple[Term, bool]] = {}

    def congruent(node: Term) -> Term:
        return reals[node][0]

    def exact(node: Term) -> Term:
        real, is_value = reals[node]
        return real if is_value else Term("cast", (values[node],), REAL)

    for node in walk(root):
        source = node.args[0] if node.op == "cast" and wraps(node.args[0].dtype) else None
        if _pads_with_zeros(node):
            values[node] = _weighted(
                values[node.args[0]], *(cast(values[arg], REAL) for arg in node.args[1:])
            )
            values[node] = cast(values[node], node.dtype)
            continue
        if not wraps(node.dtype):
            is_float = source is not None and node.dtype.is_float
            values[node] = rebuild(
                node, [exact(node.args[0])] if is_float else [values[arg] for arg in node.args]
            )
            continue
        if node.op == "const":
            values[node], reals[node] = node, (Term("const", (), REAL, node.attr), True)
            continue
        if source is not None:
            real = congruent(source) if node.dtype.bits <= source.dtype.bits else exact(source)
        elif node.op == "sum":
            real = reduce("sum", node.attr, congruent(node.args[0]))
        elif node.op in RING:
            real = Term(node.op, tuple(map(congruent, node.args)), REAL)
        else:
            values[node] = rebuild(node, (values[arg] for arg in node.args))
            reals[node] = _chosen(node, values, exact), True
            continue
        is_plain = all(reals[arg][1] for arg in node.args) and is_exact(node)
        reals[node] = real, is_plain or within(_range(normal.term(real)), node.dtype)
        values[node] = Term("cast", (real,), node.dtype)
    return values[root]


def _is_plain(term: Term) -> bool:
    """Whether it is defined and finite wherever its inputs are."""
    return all(
        not conditions(node) and (node.op != "const" or math.isfinite(node.attr)) for node in walk(term)
    )


def _pads_with_zeros(node: Term) -> bool:
    is_choice = node.op == "select" and node.dtype.is_float and is_constant(node.args[2], 0)
    return is_choice and not tensors_of(node.args[0]) and _is_plain(node)


def _weighted(condition: Term, a: Term, b: Term) -> Term:
    """A choice as arithmetic, out of which a common factor or offset can be drawn."""
    return Term("cast", (condition,), REAL) * (a - b) + b


def _chosen(node: Term, values: Mapping[Term, Term], exact: Callable[[Term], Term]) -> Term:
    """The real value of an integer that is no sum or product. A choice is the same one in any type."""
    if node.op == "select":
        condition, sides = values[node.args[0]], tuple(map(exact, node.args[1:]))
        return _weighted(condition, *sides) if _is_plain(node) else Term("select", (condition, *sides), REAL)
    if node.op in ("maximum", "minimum"):
        return Term(node.op, tuple(map(exact, node.args)), REAL)
    is_truth = node.op == "cast" and node.args[0].dtype is DType.BOOL
    return Term("cast", (values[node.args[0] if is_truth else node],), REAL)


def _range(term: Term) -> Interval:
    """Encloses a real in normal form."""
    if term.op == "sum" and isinstance(term.attr.extent, int):
        return intervals.multiply(_range(term.args[0]), (0, term.attr.extent))
    if term.op in ("add", "mul"):
        return OPERATORS[term.op].range(*(_range(arg) for arg in term.args))
    return term.bounds
