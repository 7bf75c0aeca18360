"""Telling that two subterms are elements of one tensor of the source, whatever their subscripts are."""

from collections import defaultdict
from functools import lru_cache

from symfuse.algebra.dtypes import DType
from symfuse.algebra.naming import canonical
from symfuse.algebra.operators import OPERATORS
from symfuse.algebra.terms import Term, walk
from symfuse.algebra.transform import substitute


class Likeness:
    """Numbers terms so that those that differ only in their indices, or in the states they read, agree.

    An operand's number is below its users'. `examples` has one term for each number, `users` the numbers of
    the terms that take it as an operand.
    """

    def __init__(self, *roots: Term) -> None:
        self.examples: list[Term] = []
        self.users: dict[int, set[int]] = defaultdict(set)
        self._numbers: dict[Term, int] = {}
        known: dict[tuple[object, ...], int] = {}
        for term in walk(*roots):
            operands = self.operands(term)
            if term.op in OPERATORS and OPERATORS[term.op].commutative:
                operands.sort()
            number = self._numbers[term] = known.setdefault((*_head(term), *operands), len(known))
            if number == len(self.examples):
                self.examples.append(term)
                for operand in operands:
                    self.users[operand].add(number)

    def __call__(self, term: Term) -> int:
        return self._numbers[term]

    def operands(self, term: Term) -> list[int]:
        return [] if _is_position(term) or term.op == "state" else [self(arg) for arg in term.args]


@lru_cache(maxsize=4096)
def first_element(term: Term) -> Term:
    """The first element of a term's tensor, which is the same term whatever its axes are called."""
    return canonical(substitute(term, dict.fromkeys(term.free, 0)))


def _is_position(term: Term) -> bool:
    return (
        term.dtype is DType.INDEX and all(arg.dtype is DType.INDEX for arg in term.args) and term.op != "load"
    )


def _head(term: Term) -> tuple[object, ...]:
    if _is_position(term):
        return ("position",)
    if term.op == "state" or term.is_reduction:
        return term.op, term.dtype
    return term.op, term.dtype, repr(term.attr)
