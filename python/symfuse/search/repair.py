"""Letting a sum share a loop with the statistic that it depends on.

Where the statistic B enters a sum only as `exp(A - B)` or as powers of `A - B`, the loop can subtract a
running *pivot* instead, and repair what it has summed whenever the pivot moves:

    exp(A - new) = exp(A - old) * exp(old - new)        the pivot is the running maximum of A
    (A - new)^j  = ((A - old) + (old - new))^j          the pivot is the running mean of A

One last repair, from the pivot to B, gives the source's sum. Online softmax and Welford's variance are the
two simplest cases.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from symfuse.algebra import (
    REDUCTIONS,
    Axis,
    Term,
    apply,
    const,
    identity,
    masks,
    ordered,
    rebuild,
    reduce,
    replace,
    state,
    walk,
)
from symfuse.sgraph.ir import Carry

_HIGHEST_POWER = 4


@dataclass
class Carries:
    """The carries of one loop, by meaning. `names` numbers the states of the whole kernel."""

    axis: Axis
    names: Iterator[int]
    by_meaning: dict[Term, Carry] = field(default_factory=dict)

    def before(self, term: Term) -> Term:
        return replace(term, {meaning: carry.state for meaning, carry in self.by_meaning.items()})

    def after(self, term: Term) -> Term:
        return replace(term, {meaning: carry.update for meaning, carry in self.by_meaning.items()})

    def add(self, meaning: Term, repair: Callable[[Term], Term] = lambda state: state) -> Term:
        """Carry a reduction, and give its state."""
        if meaning not in self.by_meaning:
            value = state(f"{meaning.op}{next(self.names)}", ordered(meaning.free), meaning.dtype)
            share = reduce(meaning.op, self.axis, self.after(meaning.args[0]))
            update = apply(REDUCTIONS[meaning.op].operator, repair(value), share)
            self.by_meaning[meaning] = Carry(value, identity(meaning.op, meaning.dtype), update, meaning)
        return self.by_meaning[meaning].state


@dataclass(frozen=True)
class _Shift:
    """`element - statistic`, where only the element moves along the axis."""

    element: Term
    statistic: Term


def carry_with_repair(total: Term, unfinished: Collection[Term], carries: Carries) -> Term | None:
    """Carry a sum that depends on `unfinished` reductions of the same loop, if a repair can be derived.

    The result is the sum's value after the loop, in terms of the states and of those reductions.
    """
    if total.op != "sum" or not total.dtype.is_float:
        return None
    axis, body = total.attr, total.args[0]
    late: set[Term] = set()
    for node in walk(body):
        if node in unfinished or any(arg in late for arg in node.args):
            late.add(node)
    sites = list(_late_factors(body, late))
    exponentials = [_shift(site.args[0], axis, late) for site in sites if site.op == "exp"]
    powers = [_shift(site, axis, late) for site in sites if site.op != "exp"]
    if (
        None in exponentials + powers
        or len(exponentials) > 1
        or len(set(powers)) > 1
        or len(powers) > _HIGHEST_POWER
    ):
        return None
    exponential, power = (next(iter(shifts), None) for shifts in (exponentials, powers))

    highest = center = None
    if exponential:
        # While every element so far is masked, the maximum is -inf, and -inf - -inf is not a number.
        carries.add(running := reduce("max", axis, exponential.element))
        highest = apply("maximum", running, total.dtype.limits[0])
    if power and exponential and power.element is exponential.element:
        center = highest
    elif power:
        carries.add(elements := reduce("sum", axis, power.element))
        carries.add(count := reduce("sum", axis, const(1, total.dtype)))
        center = elements / apply("maximum", count, 1)

    def moved(
        moments: list[Term], old: Callable[[Term], Term], to_center: Term | None, to_highest: Term | None
    ) -> Term:
        # Horner's rule keeps an empty sum at zero, however far the pivot moves.
        value, degree = moments[0], len(moments) - 1
        for lower, moment in enumerate(moments[1:], 1):
            assert center is not None and to_center is not None
            weight = math.comb(degree, lower)
            value = value * (old(center) - to_center) + (moment if weight == 1 else moment * weight)
        return (
            value
            if highest is None or to_highest is None
            else value * apply("exp", old(highest) - to_highest)
        )

    new_center, new_highest = (None if pivot is None else carries.after(pivot) for pivot in (center, highest))
    moments: list[Term] = []
    for degree in range(len(powers) + 1):
        weight = (
            None if exponential is None or highest is None else apply("exp", exponential.element - highest)
        )
        deviations = [power.element - center] * degree if power and center is not None else []
        element = _with_factors(body, late, weight, deviations)
        meaning = reduce("sum", axis, const(1, total.dtype) if element is None else element)
        moments.append(
            carries.add(meaning, lambda own: moved([*moments, own], carries.before, new_center, new_highest))
        )
    statistics = (shift.statistic if shift else None for shift in (power, exponential))
    return moved(moments, carries.before, *statistics)


def _linear_operands(node: Term, late: set[Term]) -> list[int]:
    """The operands in which a node is linear, if those are all that are late."""
    if node.op == "select":
        return [
            place
            for place in (1, 2)
            if masks.is_constant(node.args[3 - place], 0) and node.args[0] not in late
        ]
    if node.op == "neg" or (node.op == "div" and node.args[1] not in late):
        return [0]
    return [0, 1] if node.op == "mul" else []


def _late_factors(node: Term, late: set[Term]) -> Iterator[Term]:
    if node not in late:
        return
    if not (places := _linear_operands(node, late)):
        yield node
    for place in places:
        yield from _late_factors(node.args[place], late)


def _with_factors(node: Term, late: set[Term], weight: Term | None, deviations: list[Term]) -> Term | None:
    """The product with `weight` for its exp, and `deviations` for its only powers. None stands for one."""
    if node not in late:
        return node
    if not (places := _linear_operands(node, late)):
        return weight if node.op == "exp" else deviations.pop() if deviations else None
    args = [
        _with_factors(arg, late, weight, deviations) if n in places else arg
        for n, arg in enumerate(node.args)
    ]
    if node.op == "mul" and None in args:
        return args[0] if args[1] is None else args[1]
    return rebuild(node, (const(1, node.dtype) if arg is None else arg for arg in args))


def _shift(value: Term, axis: Axis, late: set[Term]) -> _Shift | None:
    """Write a late value that moves along the axis as `element - statistic`."""
    if axis not in value.free or value.op not in ("add", "sub", "mul", "div", "neg"):
        return None
    if value.op == "neg":
        inner = _shift(value.args[0], axis, late)
        return inner and _Shift(-inner.element, -inner.statistic)
    a, b = value.args
    if value.op in ("add", "mul") and (axis not in a.free or (a not in late and axis in b.free)):
        a, b = b, a
    if value.op in ("mul", "div"):
        inner = _shift(a, axis, late) if b not in late and axis not in b.free else None
        return inner and _Shift(apply(value.op, inner.element, b), apply(value.op, inner.statistic, b))
    if value.op == "sub" and axis not in a.free:
        return _shift(-b + a, axis, late | {-b + a} | ({-b} if b in late else set()))
    inner = _shift(a, axis, late) if a in late else None
    if b not in late:
        return inner and _Shift(apply(value.op, inner.element, b), inner.statistic)
    if axis in b.free or (a in late and inner is None):
        return None
    statistic = b if value.op == "sub" else -b
    return _Shift(inner.element, inner.statistic + statistic) if inner else _Shift(a, statistic)
