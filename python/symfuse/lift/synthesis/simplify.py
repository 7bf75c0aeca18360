"""Simplification under what is known. Each branch of a `select` knows its condition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from symfuse.algebra import (
    OPERATORS,
    REDUCTIONS,
    Axis,
    DType,
    Term,
    apply,
    as_size,
    const,
    identity,
    index,
    rebuild,
    reduce,
    replace,
    rewrite,
    scalar,
    select,
    substitute,
    walk,
)
from symfuse.lift import limits
from symfuse.lift.statements import Refusal
from symfuse.lift.synthesis.facts import FALSE, TRUE, Facts

Reader = Callable[[Term, Facts], Term]
"""Gives the value of a load, whose subscripts are already simplified."""

# A term that both sides of each of k branches use lies on 2 ** k paths.
_MOST_PATHS = 3
_SHALLOW = 5


def undefined(dtype: DType) -> Term:
    """The value of a variable that was never set. The source may not use it, so any value will do."""
    return scalar("?undefined", dtype)


def is_undefined(term: Term) -> bool:
    return term is undefined(term.dtype)


def wrapped(term: Term) -> Term | None:
    """x, if the term is `index(T(x))`: an index as a C type holds it."""
    if term.op == "cast" and term.dtype is DType.INDEX and (inner := term.args[0]).op == "cast":
        return inner.args[0] if inner.args[0].dtype is DType.INDEX and inner.dtype.is_integer else None
    return None


def simplify(term: Term, facts: Facts, read: Reader | None = None) -> Term:
    """A term with the same value wherever the facts hold. With `read`, each load is replaced too."""
    session = facts.session
    done = session.simplified if read is None else {}
    paths: Counter[Term] = Counter()

    def visit(node: Term, known: Facts) -> Term:
        if not node.args and node.op != "load" and node.dtype is not DType.BOOL:
            return node
        if paths[node] >= _MOST_PATHS and (node, known, tuple(session.preconditions)) not in done:
            known = Facts(session, facts.conditions, known.axes)
        key = node, known, tuple(session.preconditions)
        if key not in done:
            paths[node] += node.height > _SHALLOW
            session.steps += 1
            if session.steps > limits.STEPS:
                raise Refusal("the function's expressions are too large")
            done[key] = step(node, known)
        return done[key]

    def step(node: Term, known: Facts) -> Term:
        if node.op == "select" or (node.dtype is DType.BOOL and node.op in ("and", "or")):
            if node.dtype is DType.BOOL and ~node in known.conditions:
                return FALSE
            first, *rest = node.args
            a, b = rest if node.op == "select" else (rest[0], FALSE) if node.op == "and" else (TRUE, rest[0])
            if (condition := visit(first, known)).op == "const":
                return visit(a if condition.attr else b, known)
            return _choice(condition, visit(a, known.given(condition)), visit(b, known.given(~condition)))
        if node.is_reduction:
            axis, body = node.attr, node.args[0]
            extent = as_size(visit(index(axis.extent), known))
            if axis in known.axes or index(extent) is not index(axis.extent):
                axis = Axis(session.name("k"), extent)
                body = substitute(body, {node.attr: axis})
            if isinstance(extent, int) and extent <= 0 and node.dtype is not DType.INDEX:
                return identity(node.op, node.dtype)
            return reduce(node.op, axis, visit(body, known.within(axis)))
        args = [visit(arg, known) for arg in node.args]
        if session.is_python and node.dtype is DType.I64:
            limits.require_fit(node.op, args)
        built = limits.modest(rebuild(node, args))
        if node.op == "load" and read is not None:
            return simplify(read(built, known), known)
        return _decide(tidy(built), known)

    return visit(term, facts)


def added_by(update: Term, old: Term, facts: Facts) -> Term:
    """What an update adds to a value, if all that it does is add."""
    zero = const(0, old.dtype)
    marked = rewrite(update, lambda node: _without(node, old) if node.op in ("add", "sub") else node)
    return simplify(replace(marked, {old: zero}), facts)


def _without(node: Term, old: Term) -> Term:
    args = [const(0, arg.dtype) if old in (arg, *arg.args[: arg.op == "cast"]) else arg for arg in node.args]
    return node if tuple(args) == node.args else tidy(rebuild(node, args), in_sum=True)


def _decide(node: Term, facts: Facts) -> Term:
    if node.dtype is DType.BOOL and node.op != "const":
        if node in facts.conditions or ~node in facts.conditions:
            return TRUE if node in facts.conditions else FALSE
        if node.op in OPERATORS and node.args[0].dtype is DType.INDEX:
            return TRUE if facts.holds(node) else FALSE if facts.holds(~node) else node
    if node.dtype is not DType.INDEX:
        return node
    if (inner := wrapped(node)) is not None:
        return inner if _fits(inner, node.args[0].dtype, facts) else node
    if node.op in ("maximum", "minimum"):
        for low, high in (node.args, node.args[::-1]):
            if facts.holds(low <= high):
                return high if node.op == "maximum" else low
    if node.op in ("quotient", "remainder") and facts.holds((node.args[0] >= 0) & (node.args[1] > 0)):
        return apply("floordiv" if node.op == "quotient" else "mod", *node.args)
    return node


def _fits(value: Term, dtype: DType, facts: Facts) -> bool:
    """Whether an index fits a type. A wide type is trusted with a size, which the lifted function checks."""
    # Arguments have no '#' in their names; a variable that stands in for a counter has one.
    is_data = any(node.op == "load" and "#" not in node.attr.name for node in walk(value))
    is_trusted = dtype.bits == 64 or (dtype.bits == 32 and not is_data)
    if not (is_trusted and dtype.kind == "signed") and not facts.holds(value >= dtype.limits[0]):
        return False
    if is_trusted:
        facts.session.narrowed[value, dtype] = None
    return is_trusted or value.bounds[1] <= dtype.limits[1] or facts.holds(value <= dtype.limits[1])


def _choice(condition: Term, a: Term, b: Term) -> Term:
    if is_undefined(a) or is_undefined(b):
        return a if is_undefined(b) else b
    if a.dtype is DType.BOOL and a is not b and "const" in (a.op, b.op):
        if b.op == "const":
            return ~condition | a if b.attr else condition & a
        return condition | b if a.attr else ~condition & b
    if condition.op == "xor" and condition.args[1] is TRUE:
        return _choice(condition.args[0], b, a)
    # Between floats, the order of the comparison decides where a NaN goes.
    if condition.op in ("lt", "le") and {a, b} == set(condition.args) and a is not b and not a.dtype.is_float:
        return apply("minimum", a, b) if a is condition.args[0] else apply("maximum", b, a)
    return select(condition, a, b)


def tidy(node: Term, in_sum: bool = False) -> Term:
    """Drop an operand that is the operator's identity. Only `in_sum` may a zero change its sign."""
    if len(node.args) != 2 or node.dtype is DType.INDEX or node.op == "load":
        return node
    a, b = node.args
    if node.dtype.is_float and not in_sum and "sum" not in (a.op, b.op):
        zero = const(0, node.dtype)
        if (node.op == "add" and zero in (a, b)) or (
            node.op == "sub" and (a is zero or b is const(-0.0, node.dtype))
        ):
            return node
    if node.op == "sub" and b.op == "const" and b.attr == 0:
        return a
    if node.op == "sub" and a.op == "const" and a.attr == 0:
        return -b
    if node.op == "add" and b.op == "neg":
        return a - b.args[0]
    if node.op == "xor" and b is TRUE and a.op in ("eq", "ne"):
        return apply("ne" if a.op == "eq" else "eq", *a.args)
    for reduction in REDUCTIONS.values():
        if reduction.operator == node.op and identity(reduction.name, node.dtype) in (a, b):
            return b if a is identity(reduction.name, node.dtype) else a
    return node
