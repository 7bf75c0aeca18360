"""Make terms safe at every point. Unlike the source, array code evaluates both sides of a condition."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from symfuse.algebra import (
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    as_size,
    cast,
    identity,
    index,
    load,
    ordered,
    rebuild,
    reduce,
    rewrite,
    select,
    substitute,
    walk,
)
from symfuse.lift.synthesis.extremes import is_number
from symfuse.lift.synthesis.facts import (
    FALSE,
    TRUE,
    Facts,
    all_of,
    conjuncts,
    in_range,
    is_positional,
    is_static,
)
from symfuse.lift.synthesis.simplify import simplify

_PADDED = " padded"
_DIVISIONS = "floordiv", "mod", "quotient", "remainder"


def is_padded(tensor: Tensor) -> bool:
    """Whether a load may lie outside its array, where its value is never used."""
    return tensor.name.endswith(_PADDED)


def padded(tensor: Tensor) -> Tensor:
    return replace(tensor, name=tensor.name + _PADDED)


def unpadded(tensor: Tensor) -> Tensor:
    return replace(tensor, name=parameter_name(tensor))


def parameter_name(tensor: Tensor) -> str:
    return tensor.name.removesuffix(_PADDED)


def is_switch(condition: Term) -> bool:
    """Whether a condition is one truth value that the integer parameters decide."""
    return not condition.free and is_positional(condition)


def restricted_axes(condition: Term) -> frozenset[Axis]:
    """The axes whose range a condition may narrow: those that it uses other than as subscripts."""
    direct: dict[Term, frozenset[Axis]] = {}
    for node in walk(condition):
        inherited = frozenset().union(*(direct[arg] for arg in node.args)) & node.free
        direct[node] = node.free if node.op == "axis" else frozenset() if node.op == "load" else inherited
    return direct[condition]


def prepare(term: Term, facts: Facts, guard: Term = TRUE, lazy: bool = True) -> Term:
    """The term for a back end.

    A `lazy` one evaluates only one side of a switch, and makes an array of every operation. Any other
    evaluates both sides, and makes arrays of reductions alone.
    """
    term = simplify(rewrite(term, _whole_extreme), facts.given(guard))

    @cache
    def visit(node: Term, narrowed: frozenset[Axis], guarded: bool, skipped: bool, known: Facts) -> Term:
        def under(condition: Term, branch: Term) -> Term:
            if is_switch(condition):
                return visit(
                    branch,
                    narrowed,
                    guarded or not lazy,
                    skipped or not lazy,
                    known.given(condition) if lazy else known,
                )
            switches = any(
                node.dtype is DType.BOOL and is_switch(node) for node in walk(condition) if node.op != "const"
            )
            return visit(branch, narrowed | restricted_axes(condition), True, skipped or switches, known)

        def here(arg: Term) -> Term:
            return visit(arg, narrowed, guarded, skipped, known)

        if node.op == "select" or (
            node.dtype is DType.BOOL and node.op in ("and", "or") and not is_positional(node)
        ):
            condition, *rest = node.args
            a, b = rest if node.op == "select" else (rest[0], FALSE) if node.op == "and" else (TRUE, rest[0])
            switch = all_of(filter(is_switch, conjuncts(condition)))
            if lazy and switch is not TRUE and not is_switch(condition):
                inner = all_of(conjunct for conjunct in conjuncts(condition) if not is_switch(conjunct))
                return here(select(switch, select(inner, a, b), b))
            a, b = under(condition, a), under(~condition, b)
            if node.op == "select" or is_switch(condition):
                return select(here(condition), a, b)
            return apply(node.op, here(condition), a if node.op == "and" else b)
        if (node.op == "load" or node.op in _DIVISIONS) if lazy else node.is_reduction:
            # This is computed over its own axes, even if a loop over another one makes no trip.
            others, known = known.axes - node.free, replace(known, axes=known.axes & node.free)
            if not known.holds(all_of(index(axis.extent) > 0 for axis in ordered(others))):
                guarded = skipped = True
        if node.is_reduction:
            body = visit(node.args[0], narrowed, guarded, skipped, known.within(node.attr))
            # Arrays hold no indices.
            stored = cast(body, DType.I64) if body.dtype is DType.INDEX else body
            return cast(reduce(node.op, node.attr, stored), node.dtype)
        args = [here(arg) for arg in node.args]
        if node.op == "load" and guarded:
            from_data = not all(map(is_positional, args))
            if (skipped or from_data or node.free & narrowed) and not known.holds(
                all_of(map(in_range, node.args, node.attr.shape))
            ):
                return load(padded(node.attr), args)
        if (
            node.op in _DIVISIONS
            and (guarded or (node.dtype is DType.INDEX and is_static(args[1])))
            and not (node.dtype is DType.INDEX and known.holds(apply("ne", node.args[1], 0)))
        ):
            return apply(node.op, args[0], _harmless_divisor(*args))
        return rebuild(node, args)

    return visit(
        term,
        restricted_axes(guard),
        guard is not TRUE,
        not lazy and any(map(is_switch, conjuncts(guard))),
        facts,
    )


def without_traps(term: Term) -> Term:
    """A term that can be computed for any arguments at all."""

    def harmless(node: Term) -> Term:
        return apply(node.op, node.args[0], _harmless_divisor(*node.args)) if node.op in _DIVISIONS else node

    return rewrite(term, harmless)


def _harmless_divisor(dividend: Term, divisor: Term) -> Term:
    """The divisor wherever the division is defined, and 1 where the processor would trap."""
    is_harmless = divisor.op == "select" and divisor.args[0] is apply("eq", divisor.args[2], 0)
    if (
        divisor.bounds[0] > 0
        or divisor.bounds[1] < -1
        or (is_harmless and divisor.args[1].bounds == (1, 1) and divisor.dtype is DType.INDEX)
    ):
        return divisor
    traps = apply("eq", divisor, 0)
    if (
        divisor.dtype.kind == "signed"
        and dividend.bounds[0] == divisor.dtype.limits[0]
        and divisor.dtype is not DType.INDEX
    ):
        traps |= apply("eq", divisor, -1) & apply("eq", dividend, divisor.dtype.limits[0])
    return select(traps, 1, divisor)


def _whole_extreme(node: Term) -> Term:
    """max(f(0), max of f(k) for 1 <= k < n) is one reduction, over at least one element."""
    if node.op not in ("maximum", "minimum") or node.args[1].op != node.op[:3]:
        return node
    first, fold = node.args
    axis, body = fold.attr, fold.args[0]
    for before in (0, 1):
        element = substitute(body, {axis: -before})
        if element is first or element is select(is_number(first), first, identity(fold.op, fold.dtype)):
            whole = Axis(axis.name, as_size(apply("maximum", index(axis.extent) + before, 1)))
            merged = reduce(fold.op, whole, substitute(body, {axis: whole - before}))
            return merged if element is first else apply(node.op, first, merged)
    return node
