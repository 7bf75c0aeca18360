"""Integer terms: where they wrap, and how to hold their values in narrower types."""

from symfuse.algebra.build import apply, cast, const, select
from symfuse.algebra.dtypes import DType
from symfuse.algebra.intervals import Interval, multiply
from symfuse.algebra.operators import OPERATORS
from symfuse.algebra.terms import Term

RING = ("add", "sub", "mul", "neg")
"""The operators whose low bits depend only on the low bits of their operands."""
# The product of two such integers fits 32 bits.
_SMALL = 1 << 15


def wraps(dtype: DType) -> bool:
    return dtype.is_integer and dtype is not DType.INDEX


def within(bounds: Interval, dtype: DType) -> bool:
    return dtype.limits[0] <= bounds[0] and bounds[1] <= dtype.limits[1]


def is_exact(node: Term) -> bool:
    """Whether a conversion, a sum or an operator of the ring gives what it would in a type without ends."""
    if node.op == "cast":
        return within(node.args[0].bounds, node.dtype)
    if node.op == "sum":
        count = node.attr.extent
        return isinstance(count, int) and within(multiply(node.args[0].bounds, (0, count)), node.dtype)
    return within(OPERATORS[node.op].range(*(arg.bounds for arg in node.args)), node.dtype)


def converted(term: Term, dtype: DType) -> Term:
    """`cast(term, dtype)` between integer types, with as much of the arithmetic as can be in that type."""
    if term.dtype is dtype or not wraps(term.dtype):
        return cast(term, dtype)
    truncates = dtype.bits <= term.dtype.bits
    match term:
        case Term("cast", (source,)) if wraps(source.dtype) and (truncates or is_exact(term)):
            return converted(source, dtype)
        case Term("select", (condition, a, b)) if truncates:
            return select(condition, converted(a, dtype), converted(b, dtype))
        case Term(op, args) if op in RING and truncates:
            return apply(op, *(converted(arg, dtype) for arg in args))
        case Term("maximum" | "minimum" as op, args) if truncates and all(
            within(a.bounds, dtype) for a in args
        ):
            return apply(op, *(converted(arg, dtype) for arg in args))
    return cast(term, dtype)


def as_integer(term: Term) -> Term | None:
    """A float term as one of i32, if it plainly is a small whole number at every point."""
    match term:
        case Term("const", attr=value) if abs(value) < _SMALL and value == int(value):
            return const(value, DType.I32)
        case Term("cast" | "rounded", (source,)) if source.dtype.is_float:
            found = as_integer(source)
        case Term("cast", (source,)) if wraps(source.dtype):
            found = converted(source, DType.I32) if max(map(abs, source.bounds)) < _SMALL else None
        case Term("add" | "sub" | "neg" as op, args):
            whole = [integer for arg in args if (integer := as_integer(arg)) is not None]
            found = apply(op, *whole) if len(whole) == len(args) else None
        case _:
            return None
    # A float type holds every integer up to the reciprocal of half its epsilon.
    most = min(_SMALL, 2 / term.dtype.epsilon)
    return found if found is not None and max(map(abs, found.bounds)) <= most else None
