"""Forms of a term whose contractions run on integer dot products.

Scales leave a sum of dequantized values, which is then a sum of i32. Zero points leave it too, where that
makes bytes of its factors:

    sum((a - p) * (w - q)) = sum(a * w) - p * sum(w) - q * sum(a - p)

That holds even where the sums wrap. `symfuse.prove.integers` proves such forms.
"""

import math
from functools import partial

from symfuse.algebra import Axis, DType, Term, cast, const, rebuild, reduce, rewrite, select, walk
from symfuse.algebra.integers import as_integer, converted, is_exact, within, wraps
from symfuse.algebra.masks import is_constant
from symfuse.sgraph.device import Device, Dot

_I32 = DType.I32
# What a GPU's tensor cores take.
_ANY_BYTES = tuple(Dot("", left, right, 2) for left in ("i8", "ui8") for right in ("i8", "ui8"))


def forms(terms: list[Term], device: Device) -> list[list[Term]]:
    """The terms as they are, unless only their integers' width changes, and then those other forms."""
    if not any(wraps(node.dtype) for node in walk(*terms)):
        return [terms]
    narrow = [rewrite(term, _in_32_bits) for term in terms]
    integral = [rewrite(term, _without_scales) for term in narrow]
    dots = _ANY_BYTES if device.kind == "cuda" else device.dots
    offset_free = [_outermost_first(term, partial(_without_offsets, dots)) for term in integral]
    return [list(form) for form in dict.fromkeys(map(tuple, (narrow, integral, offset_free)))]


def in_bytes(operand: Term) -> Term:
    """The quantized value that an operand is made from point by point, or else the operand."""
    found, node = operand, operand
    while node.op in ("cast", "add", "sub", "mul", "rounded"):
        full = [arg for arg in node.args if arg.free == node.free]
        if len(full) != 1 or (node.dtype.bits <= 8 and full[0].dtype.bits > 8):
            break
        node = full[0]
        found = node if node.dtype.bits in (4, 8) and found.op != "rounded" else found
    return found


def _nest(term: Term) -> tuple[list[Axis], Term]:
    """The axes of directly nested sums, outermost first, and their body."""
    axes = []
    while term.op == "sum":
        axes.append(term.attr)
        term = term.args[0]
    return axes, term


def _summed(axes: list[Axis], body: Term) -> Term:
    for axis in reversed(axes):
        body = reduce("sum", axis, body)
    return body


def _in_32_bits(node: Term) -> Term:
    """A rewrite rule: a sum of 64 bits is one of 32 if it fits those, or if no more of it are used."""
    if node.op != "cast" or (total := node.args[0]).op != "sum" or total.dtype is not DType.I64:
        return node
    if within(total.bounds, _I32) or (wraps(node.dtype) and node.dtype.bits <= 32):
        axes, body = _nest(total)
        return cast(_summed(axes, converted(body, _I32)), node.dtype)
    return node


def _scaled_integers(term: Term, axis: Axis) -> tuple[list[Term], list[Term]] | None:
    """Factors that are the same along the axis, and others of i32, whose product is the term."""
    if axis not in term.free:
        return [term], []
    if (whole := as_integer(term)) is not None:
        return [], [whole]
    match term:
        case Term("cast", (Term("sum", dtype=DType.I32) as inner,)):
            return [], [inner]
        case Term("mul", (left, right)):
            a, b = _scaled_integers(left, axis), _scaled_integers(right, axis)
            return a and b and (a[0] + b[0], a[1] + b[1])
        case Term("select", (condition, *sides)) if any(is_constant(side, 0) for side in sides):
            is_first = is_constant(sides[1], 0)
            match _scaled_integers(sides[not is_first], axis):
                case scales, [whole]:
                    return scales, [select(condition, *(whole, const(0, _I32))[:: 1 if is_first else -1])]
    return None


def _without_scales(node: Term) -> Term:
    """A rewrite rule. The sum must be one that cannot wrap, as the source's cannot."""
    if node.op != "sum" or not node.dtype.is_float:
        return node
    match _scaled_integers(node.args[0], node.attr):
        case scales, [a, b] if a.free != b.free and is_exact(a * b):
            total = reduce("sum", node.attr, a * b)
        case scales, [Term("sum") as inner]:
            total = reduce("sum", node.attr, inner)
        case _:
            return node
    if not is_exact(total):
        return node
    scales.sort(key=lambda scale: len(scale.free))
    return (
        cast(total, node.dtype) * math.prod(scales[1:], start=scales[0])
        if scales
        else cast(total, node.dtype)
    )


def _outermost_first(term: Term, rule: partial[Term]) -> Term:
    """Apply a rule to whole nests of sums."""
    inner = {node.args[0] for node in walk(term) if node.op == "sum"}
    done: dict[Term, Term] = {}
    for node in walk(term):
        value = rebuild(node, (done[arg] for arg in node.args))
        done[node] = value if node in inner else rule(value)
    return done[term]


def _offsets(factor: Term, axes: list[Axis]) -> list[tuple[Term, Term | None]]:
    """Ways to write a factor as a difference, of which the second part is the same along the axes."""
    ways: list[tuple[Term, Term | None]] = [(factor, None)]
    if factor.op == "sub" and factor.args[1].free.isdisjoint(axes):
        ways.append((factor.args[0], factor.args[1]))
    match factor:
        # Padding with zeros after the subtraction is padding with the zero point before it.
        case Term("select", (inside, Term("sub", (raw, zero)), Term("const", attr=0))):
            ways += [(select(inside, raw, zero), zero)] if zero.free.isdisjoint(axes) else []
    # Adding or subtracting 128 makes a signed byte of an unsigned one, or the reverse.
    shifted = [
        (raw + step, const(step, _I32) if zero is None else zero + step)
        for raw, zero in ways
        for step in (128, -128)
    ]
    return [*ways, *shifted]


def _without_offsets(dots: tuple[Dot, ...], node: Term) -> Term:
    """The sum with the fewest corrections that suits the fastest instruction that can take it."""
    axes, body = _nest(node)
    if not axes or body.op != "mul" or body.dtype is not _I32 or body.args[0].free == body.args[1].free:
        return node
    if not {*axes} <= body.args[0].free & body.args[1].free:
        return node
    options = [
        (-dot.rate, (p is not None) + (q is not None), (a, p, w, q))
        for a, p in _offsets(body.args[0], axes)
        for w, q in _offsets(body.args[1], axes)
        for dot in dots
        if dot.takes(a.bounds, w.bounds) or dot.takes(w.bounds, a.bounds)
    ]
    if not options:
        return node
    a, p, w, q = min(options, key=lambda option: option[:2])[2]
    total = _summed(axes, a * w)
    total = total if p is None else total - p * _summed(axes, w)
    return total if q is None else total - q * _summed(axes, body.args[0])
