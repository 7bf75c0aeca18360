"""Reads the domains of the operator table, for every decider over the reals."""

from symfuse.algebra.build import apply
from symfuse.algebra.operators import OPERATORS
from symfuse.algebra.terms import Term

PARTIAL = tuple(name for name, operator in OPERATORS.items() if operator.domain and operator.mlir_float)
"""The operators on floats that are undefined for some finite operands."""


def conditions(term: Term) -> list[tuple[str, Term]]:
    """What must be `nonzero` or `nonnegative` for the term's own operator to be defined."""
    domain = OPERATORS[term.op].domain if term.op in PARTIAL else None
    return domain(apply, *term.args) if domain else []
