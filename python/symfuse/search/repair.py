"""Letting a sum share a loop with the statistic that it depends on.

Where the statistic B enters a sum only as `exp(A - B)` or as powers of `A - B`, the loop can subtract a
running *pivot* instead, and repair what it has summed whenever the pivot moves:

    exp(A - new) = exp(A - old) * exp(old - new)        the pivot is the running maximum of A
    (A - new)^j  = ((A - old) + (old - new))^j          the pivot is the running mean of A

One last repair, from the pivot to B, gives the source's sum. Online softmax and Welford's variance are the
two simplest cases. A fold of the elements that reach an extreme, such as an argmax, starts afresh whenever
the running extreme moves.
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
    ties,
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
    """A value that is affine in an `element`, which is all of it that moves along the axis.

    `path` has the operations from the element up to the value, each with the place of its moving operand.
    Pivots are subtracted before anything is scaled or added, as in the source: the other order loses the
    digits of a large element.
    """

    element: Term
    path: tuple[tuple[Term, int], ...]

    @property
    def _scales(self) -> list[tuple[str, float]]:
        return [
            (step.op, step.args[1 - place].attr) for step, place in self.path if step.op in ("mul", "div")
        ]

    @property
    def _falls(self) -> bool:
        negations = sum(step.op == "neg" or (step.op == "sub" and place) for step, place in self.path)
        return (negations + sum(scale < 0 for _, scale in self._scales)) % 2 == 1

    @property
    def rising(self) -> Term:
        """The element or its negation, whichever the value rises with. Pivots are values of this."""
        return -self.element if self._falls else self.element

    def between(self, a: Term, b: Term) -> Term:
        """The value at the pivot `a`, less that at `b`."""
        gap = a - b
        for operator, scale in self._scales:
            gap = apply(operator, gap, abs(scale))
        return gap

    def at(self, pivot: Term) -> Term:
        value = -pivot if self._falls else pivot
        for step, place in self.path:
            value = rebuild(step, (value if at == place else arg for at, arg in enumerate(step.args)))
        return value


def carry_with_repair(total: Term, unfinished: Collection[Term], carries: Carries) -> Term | None:
    """Carry a sum that depends on `unfinished` reductions of the same loop, if a repair can be derived.

    The result is the sum's value after the loop, in terms of the states and of those reductions.
    """
    if (tie := ties.tie_of(total)) and REDUCTIONS[total.op].idempotent:
        return _carry_ties(total, tie, unfinished, carries)
    if total.op != "sum" or not total.dtype.is_float:
        return None
    axis, body = total.attr, total.args[0]
    late: set[Term] = set()
    for node in walk(body):
        if node in unfinished or any(arg in late for arg in node.args):
            late.add(node)
    sites = list(_late_factors(body, late))
    if any(axis not in site.free for site in sites):
        return None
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
        carries.add(running := reduce("max", axis, exponential.rising))
        highest = apply("maximum", running, total.dtype.limits[0])
    if power and exponential and power.rising is exponential.rising:
        center = highest
    elif power:
        carries.add(elements := reduce("sum", axis, power.rising))
        carries.add(count := reduce("sum", axis, const(1, total.dtype)))
        center = elements / apply("maximum", count, 1)

    def gap(shift: _Shift | None, pivot: Term | None, to: Callable[[_Shift, Term], Term]) -> Term | None:
        return None if shift is None or pivot is None else to(shift, pivot)

    def gaps(to: Callable[[_Shift, Term], Term]) -> tuple[Term | None, Term | None]:
        return gap(power, center, to), gap(exponential, highest, to)

    deviation, exponent = gaps(lambda shift, pivot: shift.between(shift.rising, pivot))
    steps = gaps(lambda shift, pivot: shift.between(carries.before(pivot), carries.after(pivot)))
    weight = None if exponent is None else apply("exp", exponent)
    moments: list[Term] = []
    for degree in range(len(powers) + 1):
        element = _with_factors(body, late, weight, [] if deviation is None else [deviation] * degree)
        meaning = reduce("sum", axis, const(1, total.dtype) if element is None else element)
        moments.append(carries.add(meaning, lambda own: _moved([*moments, own], *steps)))
    return _moved(moments, *gaps(lambda shift, pivot: shift.at(carries.before(pivot))))


def _carry_ties(total: Term, tie: ties.Tie, unfinished: Collection[Term], carries: Carries) -> Term | None:
    if any(node in unfinished for node in walk(tie.element, tie.value)):
        return None
    running = carries.add(tie.extreme)

    def surviving(extreme: Term, own: Term) -> Term:
        return ties.kept(total.op, ties.Tie(tie.kind, running, extreme, own))

    return surviving(tie.extreme, carries.add(total, lambda own: surviving(carries.after(tie.extreme), own)))


def _moved(moments: list[Term], deviation: Term | None, exponent: Term | None) -> Term:
    """The last of the moments, when each element's deviation and exponent grow by these amounts."""
    # Horner's rule keeps an empty sum at zero, however far the pivot moves.
    value, degree = moments[0], len(moments) - 1
    for lower, moment in enumerate(moments[1:], 1):
        assert deviation is not None
        weight = math.comb(degree, lower)
        value = value * deviation + (moment if weight == 1 else moment * weight)
    return value if exponent is None else value * apply("exp", exponent)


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
    """A late value that moves along the axis, if it is affine in one element with a constant slope."""
    path = []
    while value in late:
        moving = [place for place, arg in enumerate(value.args) if axis in arg.free]
        if len(moving) != 1 or value.op not in ("add", "sub", "mul", "div", "neg"):
            return None
        (place,) = moving
        other = value.args[-1 - place]
        is_scaled = (
            other.op == "const" and 0 < abs(other.attr) < math.inf and (value.op == "mul" or not place)
        )
        if value.op in ("mul", "div") and not is_scaled:
            return None
        path.append((value, place))
        value = value.args[place]
    return _Shift(value, tuple(reversed(path)))
