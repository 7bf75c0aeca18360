"""Bounds on integer arithmetic, computed so that they cannot wrap themselves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from functools import reduce as fold

from symfuse.algebra import DType, Term, apply, cast, const, index, indices, reduce, select, size, walk
from symfuse.lift.backend.prepare import parameter_name
from symfuse.lift.statements import UNBOUNDED, Parameter
from symfuse.lift.synthesis.summary import argument

_LONGEST_ARRAY = 1 << 40
_MOST_MONOMIALS = 16
GROWING = "add", "sub", "mul", "neg", "abs", "shl", "sum", "prod"
_COMBINED: dict[str, Callable[[list[float]], float]] = {"add": sum, "mul": math.prod}
_BITWISE = "and", "or", "xor"


@lru_cache(maxsize=1 << 12)
def magnitude(term: Term) -> Term | None:
    """A bound on the size of an index, in the sizes and integer parameters alone, if there is one."""
    if term.op == "const":
        return index(abs(term.attr))
    if term.op in ("size", "scalar"):
        return None if term is UNBOUNDED or term.attr.startswith("?") else _absolute(term)
    if term.op == "axis":
        return magnitude(index(term.attr.extent))
    operands = term.args[1:] if term.op in ("select", "mod", "remainder") else term.args
    if term.op in ("cast", "load") or term.is_reduction:
        largest = max(map(abs, term.bounds))
        return index(int(largest)) if largest <= 1 << 32 else None
    bounds = [bound for bound in map(magnitude, operands) if bound is not None]
    if len(bounds) < len(operands):
        return None
    if term.op in ("floordiv", "quotient"):
        return bounds[0]
    return fold(lambda a, b: apply(term.op if term.op in ("add", "mul") else "maximum", a, b), bounds)


def largest_of(name: str) -> Term:
    """The greatest size of an argument's elements."""
    return size(f"the largest of {name}")


@lru_cache(maxsize=1 << 12)
def rough_bound(term: Term) -> Term | None:
    """As `magnitude`, for any integer, given the `largest_of` each argument."""
    if term.dtype is DType.BOOL:
        return index(1)
    if term.op == "const" or (term.dtype is DType.INDEX and not term.args):
        return magnitude(term)
    if term.op in ("load", "scalar"):
        return largest_of(term.attr if term.op == "scalar" else parameter_name(term.attr))
    if term.op in ("shl", "prod") or any(arg.dtype.is_float for arg in term.args):
        return None
    operands = term.args[1:] if term.op in ("select", "mod") else term.args
    operands = (*operands, index(term.attr.extent)) if term.op == "sum" else operands
    bounds = [bound for bound in map(rough_bound, operands) if bound is not None]
    if len(bounds) < len(operands):
        return None
    if term.op in ("floordiv", "quotient", "shr"):
        return bounds[0]
    total = fold(lambda a, b: a * b if term.op in ("mul", "sum") else a + b, bounds)
    total = 2 * total if term.op in _BITWISE else total
    return total if len(indices.polynomial(total)) <= _MOST_MONOMIALS else None


def _absolute(term: Term) -> Term:
    return term if term.bounds[0] >= 0 else apply("abs", term)


def ceiling(bound: Term, parameters: Iterable[Parameter]) -> float:
    """The most that a magnitude can be, for any arguments."""
    largest: dict[Term, float] = {
        argument(parameter): max(map(abs, parameter.dtype.limits))
        for parameter in parameters
        if not parameter.shape
    }
    for node in (node for node in walk(bound) if node not in largest):
        parts = [largest[arg] for arg in node.args]
        if node.op in ("const", "size"):
            largest[node] = node.attr if node.op == "const" else _LONGEST_ARRAY
        else:
            largest[node] = _COMBINED.get(node.op, max)(parts or [math.inf])
    return largest[bound]


def is_mask(term: Term) -> bool:
    """Whether an operation keeps only low bits, which wrapping does not change."""
    constants = [
        arg.attr for arg in term.args if arg.op == "const" and arg.dtype.is_integer and arg.attr >= 0
    ]
    if term.op == "mod":
        return term.args[1].op == "const" and term.args[1].attr > 0 and term.args[1].attr.bit_count() == 1
    return term.op == "and" and bool(constants)


def carried(term: Term) -> tuple[Term, ...]:
    """The operands whose overflow shows in the term's own `shadow`."""
    if term.dtype is DType.BOOL or is_mask(term):
        return ()
    if term.op == "cast":
        return term.args if term.dtype.is_integer and term.args[0].dtype.is_integer else ()
    if term.op in ("select", "shl"):
        return term.args[1:] if term.op == "select" else term.args[:1]
    return term.args if term.op in (*GROWING, *_BITWISE) else ()


@lru_cache(maxsize=1 << 12)
def grows(term: Term) -> bool:
    """Whether a term can be larger than its type, though all that it is computed from fits."""
    return term.op in GROWING or any(map(grows, carried(term)))


@lru_cache(maxsize=1 << 12)
def shadow(term: Term, dtype: DType) -> Term:
    """A float that is at least the size of a term's exact value."""
    parts = [shadow(arg, dtype) for arg in carried(term)]
    if term.op == "const":
        return const(abs(term.attr), dtype)
    if not parts:
        source = term.args[0] if term.op == "cast" and term.args[0].dtype.is_float else term
        return _absolute(cast(source, dtype))
    if term.is_reduction:
        return reduce(term.op, term.attr, parts[0])
    if term.op == "select":
        return select(term.args[0], *parts)
    if term.op == "shl":
        return parts[0] * apply("libm_exp2", cast(term.args[1], dtype))
    operator = "mul" if term.op == "mul" else "maximum" if term.op in _BITWISE else "add"
    return fold(lambda a, b: apply(operator, a, b), parts)
