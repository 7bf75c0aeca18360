"""Z3's proofs of the rules, and of the facts about tiles that every kernel rests on. All hold at every size.

A reduction is a function of how many indices it has taken. A rule is proved by explicit induction on those
counts: each is zero, or steps from n to n + 1 with the rule assumed at every smaller corner.
"""

from collections.abc import Mapping
from functools import cache
from itertools import product

import z3

from symfuse.algebra import OPERATORS, REDUCTIONS, DType
from symfuse.prove.rules import Pattern, Rule
from symfuse.prove.smt import Expression, Theory

_ZERO, _SOME, _ONE_MORE = "0", "n", "n + 1"


def _bound_axes(pattern: Pattern) -> set[str]:
    own = {pattern.operands[-2].op} if pattern.op.partition("-")[0] in REDUCTIONS else set()
    return own.union(*map(_bound_axes, pattern.operands))


def _part_axes(pattern: Pattern) -> set[str]:
    own = {pattern.operands[0].op} if pattern.op.endswith("-share") else set()
    return own.union(*map(_part_axes, pattern.operands))


class _RuleMeaning:
    """A rule's sides in Z3. A variable is a function of every axis that no guard rules out."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.theory = Theory()
        self.bound = sorted(_bound_axes(rule.left) | _bound_axes(rule.right))
        self.axes = sorted({*self.bound, *_part_axes(rule.left)})
        self.known: list[Expression] = []

    def claim(self, counts: Mapping[str, str]) -> Expression:
        point = {axis: self.theory.symbol(axis, DType.INDEX) for axis in self.axes}
        return self._value(self.rule.left, point, counts) == self._value(self.rule.right, point, counts)

    def _count(self, axis: str, counts: Mapping[str, str]) -> Expression:
        some = self.theory.symbol(f"count!{axis}", DType.INDEX)
        self.known.append(some >= 0)
        return {_ZERO: some - some, _SOME: some, _ONE_MORE: some + 1}[counts[axis]]

    def _free(self, pattern: Pattern) -> set[str]:
        if not pattern.operands:
            apart = [guard.operands for guard in self.rule.when if guard.kind == "independent"]
            return {axis for axis in self.axes if (pattern, Pattern(axis)) not in apart}
        if pattern.op in OPERATORS:
            return set().union(*map(self._free, pattern.operands))
        if pattern.op == "count":
            return set()
        *part, axis, body = pattern.operands
        if pattern.op == "hot":
            return self._free(body) | {axis.op}
        return (self._free(body) - {axis.op}) | {owner.op for owner in part}

    def _value(
        self, pattern: Pattern, point: Mapping[str, Expression], counts: Mapping[str, str]
    ) -> Expression:
        free = [point[axis] for axis in sorted(self._free(pattern))]
        if not pattern.operands:
            value = self.theory.symbol(pattern.op, DType.F64, *free)
            if any(guard.kind == "nonzero" and guard.operands == (pattern,) for guard in self.rule.when):
                self.known.append(value != 0)
            return value
        if pattern.op in OPERATORS:
            return self._apply(
                pattern.op, *(self._value(operand, point, counts) for operand in pattern.operands)
            )
        if pattern.op == "count":
            return z3.ToReal(self._count(pattern.operands[0].op, counts))
        if pattern.op in ("hot", "picked"):
            return self._at_one_index(pattern, point, counts)
        reduction = REDUCTIONS[pattern.op.partition("-")[0]]
        *part, axis, body = pattern.operands
        empty = -self.theory.infinity if reduction.name == "max" else z3.RealVal(0, self.theory.context)
        if counts[axis.op] == _ZERO:
            return empty
        fewer = {**counts, axis.op: _SOME}
        inner_counts = [self._count(inner, counts) for inner in sorted(_bound_axes(body))]
        gathered = sorted((_part_axes(self.rule.left) & _bound_axes(self.rule.left)) - {axis.op}) * (not part)
        owners = [self._count(part_axis, counts) for part_axis in gathered]
        value = self.theory.symbol(repr(pattern), DType.F64, *inner_counts, *owners, *free)
        if counts[axis.op] == _SOME:
            self.known += [value >= empty] * (reduction.name == "max")
            return value
        last = self._count(axis.op, fewer)
        element = self._value(body, {**point, axis.op: last}, counts)
        owner = self.theory.symbol("owner", DType.INDEX, last)
        self.known += [value >= empty, element >= empty] * (reduction.name == "max")
        if part:
            element = z3.If(owner == point[part[0].op], element, empty)
        # Against a reduction over the first parts stand the indices that they own: all, by coverage.
        for count in owners:
            element = z3.If(z3.And(owner >= 0, owner < count), element, empty)
        return self._apply(reduction.operator, value, element)

    def _at_one_index(
        self, pattern: Pattern, point: Mapping[str, Expression], counts: Mapping[str, str]
    ) -> Expression:
        (axis, body), hot = pattern.operands, self.theory.symbol("hot", DType.INDEX)
        if pattern.op == "hot":
            return z3.If(point[axis.op] == hot, self._value(body, point, counts), 0)
        is_reached = z3.And(hot >= 0, hot < self._count(axis.op, counts))
        return z3.If(is_reached, self._value(body, {**point, axis.op: hot}, counts), 0)

    def _apply(self, operator: str, *operands: Expression) -> Expression:
        meaning = OPERATORS[operator].smt
        assert meaning is not None
        return meaning(self.theory, *operands)


@cache
def rule_holds(rule: Rule) -> bool:
    """Whether Z3 proves the rule under its guards, for reductions of every length."""
    meaning = _RuleMeaning(rule)
    for case in product([(_ZERO,), (_SOME, _ONE_MORE)], repeat=len(meaning.bound)):
        *smaller, goal = (
            meaning.claim(dict(zip(meaning.bound, corner, strict=True))) for corner in product(*case)
        )
        if not meaning.theory.proves(goal, [*smaller, *meaning.theory.exp_laws(), *meaning.known]):
            return False
    return True


@cache
def folds_split() -> bool:
    """Whether a reduction over a + b indices combines those over the first a and the next b."""
    theory = Theory()
    first, rest, element = z3.Reals("first rest element", theory.context)
    # Only a reduction with one operator is ever carried by a loop or split.
    for reduction in (reduction for reduction in REDUCTIONS.values() if reduction.operator):
        combine = OPERATORS[reduction.operator].smt
        assert combine is not None
        # By induction on b: the base is the empty reduction, and in the step both sides take an element.
        whole = combine(theory, first, rest)
        if not theory.proves(
            combine(theory, whole, element) == combine(theory, first, combine(theory, rest, element))
        ):
            return False
    return True


@cache
def tiles_cover() -> bool:
    """Whether ceil(extent / tile) tiles, the last one cut short, hold each index exactly once.

    The runs of a split are tiles of tiles: ceil(tiles / parts) to a run leaves none beyond the last part.
    """
    theory = Theory()
    extent, tile, count, i, block, offset, other, other_offset, parts = z3.Ints(
        "N T C i b o b2 o2 P", theory.context
    )
    position = [tile >= 1, i >= 0, i < extent, i == block * tile + offset, offset >= 0, offset < tile]
    elsewhere = [i == other * tile + other_offset, other_offset >= 0, other_offset < tile]
    return (
        theory.proves(z3.And(i == i / tile * tile + i % tile, i % tile >= 0, i % tile < tile), [tile >= 1])
        and theory.proves(z3.And(block >= 0, block < count), [*position, count * tile >= extent])
        and theory.proves(z3.And(block == other, offset == other_offset), [*position, *elsewhere])
        and theory.proves((extent + parts - 1) / parts * parts >= extent, [parts >= 1, extent >= 0])
    )
