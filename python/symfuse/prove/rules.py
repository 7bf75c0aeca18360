"""The rule table. The e-graph rewrites with it, Z3 proves each entry (`lemmas`), and the docs list it.

`SEARCH` rules are directed toward cheaper forms. `PROOF` adds the axioms for repairing a running statistic
and for sharing a reduction out over the grid. Distributivity is in neither: it makes a 69-node block pass
335,000 nodes. It stands in `SUMS`, whose rules the search applies only where cost calls for them.
"""

from __future__ import annotations

from dataclasses import dataclass

from symfuse.algebra import OPERATORS


@dataclass(frozen=True)
class Pattern:
    """A variable (no operands), an operator, or a reduction whose first operand is an axis variable."""

    op: str
    operands: tuple[Pattern, ...] = ()

    def __add__(self, other: Pattern) -> Pattern:
        return Pattern("add", (self, other))

    def __sub__(self, other: Pattern) -> Pattern:
        return Pattern("sub", (self, other))

    def __mul__(self, other: Pattern) -> Pattern:
        return Pattern("mul", (self, other))

    def __truediv__(self, other: Pattern) -> Pattern:
        return Pattern("div", (self, other))

    def __str__(self) -> str:
        if not self.operands:
            return self.op
        if self.op not in OPERATORS and len(self.operands) > 1:
            return f"{self.op}[{', '.join(map(str, self.operands[:-1]))}]({self.operands[-1]})"
        if self.op in OPERATORS and (infix := OPERATORS[self.op].infix):
            grouped = (
                f"({operand})" if operand.op in OPERATORS and OPERATORS[operand.op].infix else str(operand)
                for operand in self.operands
            )
            return f" {infix} ".join(grouped)
        return f"{self.op}({', '.join(map(str, self.operands))})"


@dataclass(frozen=True)
class Guard:
    """A side condition. `independent` and `nonzero` make a rule true; the others only steer the search."""

    kind: str
    operands: tuple[Pattern, ...]

    def __str__(self) -> str:
        return f"{self.kind}({', '.join(map(str, self.operands))})"


@dataclass(frozen=True)
class Rule:
    name: str
    left: Pattern
    right: Pattern
    when: tuple[Guard, ...] = ()


def Sum(axis: Pattern, body: Pattern) -> Pattern:
    return Pattern("sum", (axis, body))


def Max(axis: Pattern, body: Pattern) -> Pattern:
    return Pattern("max", (axis, body))


def Count(axis: Pattern) -> Pattern:
    return Pattern("count", (axis,))


def Hot(axis: Pattern, body: Pattern) -> Pattern:
    """The body at one index of the axis, and zero at the others."""
    return Pattern("hot", (axis, body))


def Picked(axis: Pattern, body: Pattern) -> Pattern:
    """The body's value at that index, or zero if the axis does not reach it."""
    return Pattern("picked", (axis, body))


def Exp(operand: Pattern) -> Pattern:
    return Pattern("exp", (operand,))


def Share(reduction: str, part: Pattern, axis: Pattern, body: Pattern) -> Pattern:
    """The reduction over the indices of `axis` that one part of the grid owns."""
    return Pattern(f"{reduction}-share", (part, axis, body))


def independent(term: Pattern, axis: Pattern) -> Guard:
    return Guard("independent", (term, axis))


def nonzero(term: Pattern) -> Guard:
    """Not known to the e-graph: the verifier discharges it for every divisor of the family that results."""
    return Guard("nonzero", (term,))


def narrower(term: Pattern, other: Pattern) -> Guard:
    """The term lacks a reduced axis that the other has, so it may come out of that reduction."""
    return Guard("narrower", (term, other))


def within(term: Pattern, other: Pattern) -> Guard:
    """The other has every axis of the term, so their product is no larger."""
    return Guard("within", (term, other))


a, b, c, d = map(Pattern, "abcd")
j, k, p = map(Pattern, "jkp")

HOIST = Rule("hoist-factor", Sum(k, a * c), Sum(k, a) * c, (independent(c, k),))

MOVING = (
    Rule("commute", a * b, b * a),
    HOIST,
    Rule("hoist-divisor", Sum(k, a / d), Sum(k, a) / d, (independent(d, k), nonzero(d))),
    Rule("delay-factor", (a * c) * b, (a * b) * c, (narrower(c, a),)),
    Rule("delay-divisor", (a / d) * b, (a * b) / d, (narrower(d, a), nonzero(d))),
    Rule("shift-factor", (a * c) * b, a * (c * b), (within(c, b),)),
)

REASSOCIATING = (
    Rule(
        "reassociate",
        Sum(j, Sum(k, a * b) * c),
        Sum(k, a * Sum(j, b * c)),
        (independent(a, j), independent(c, k)),
    ),
)

SEARCH = MOVING + REASSOCIATING

DISTRIBUTE = {
    "add": Rule("distribute", Sum(k, a * (b + c)), Sum(k, a * b) + Sum(k, a * c)),
    "sub": Rule("distribute-difference", Sum(k, a * (b - c)), Sum(k, a * b) - Sum(k, a * c)),
}
FACTOR = {
    op: Rule(rule.name.replace("distribute", "factor"), rule.right, rule.left)
    for op, rule in DISTRIBUTE.items()
}
REORDER = Rule("exchange-sums", Sum(j, Sum(k, a)), Sum(k, Sum(j, a)))
COUNT = Rule("count", Sum(k, c), Count(k) * c, (independent(c, k),))
ONE_HOT = Rule("one-hot", Sum(k, Hot(k, a) * b), Picked(k, a * b))

SUMS = (*DISTRIBUTE.values(), *FACTOR.values(), REORDER, COUNT, ONE_HOT)

PROOF = (
    *SEARCH,
    Rule(
        "repair", Sum(k, Exp(a - b)) * Exp(b - c), Sum(k, Exp(a - c)), (independent(b, k), independent(c, k))
    ),
    Rule(
        "repair-weighted",
        Sum(k, Exp(a - b) * d) * Exp(b - c),
        Sum(k, Exp(a - c) * d),
        (independent(b, k), independent(c, k)),
    ),
    Rule(
        "repair-share",
        Share("sum", p, k, Exp(a - b)) * Exp(b - c),
        Share("sum", p, k, Exp(a - c)),
        (independent(b, k), independent(c, k)),
    ),
    Rule(
        "repair-weighted-share",
        Share("sum", p, k, Exp(a - b) * d) * Exp(b - c),
        Share("sum", p, k, Exp(a - c) * d),
        (independent(b, k), independent(c, k)),
    ),
    Rule("replicate", Share("sum", p, k, a) * c, Share("sum", p, k, a * c), (independent(c, k),)),
    Rule("combine-sums", Sum(p, Share("sum", p, k, a)), Sum(k, a), (independent(a, p),)),
    Rule("combine-maxima", Max(p, Share("max", p, k, a)), Max(k, a), (independent(a, p),)),
)
