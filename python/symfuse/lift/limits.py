"""How much the lifter takes on. Each limit is far above what a numerical kernel needs."""

import math
import operator
from collections.abc import Callable, Sequence

from symfuse.algebra import DType, Term, indices
from symfuse.lift.statements import Refusal

SOURCE_BYTES = 2_000_000
MISSING_HEADERS = 32
PREPROCESSED_BYTES = 16_000_000
"""With the system's headers."""
PREPROCESSOR_MEMORY = 2 << 30
PREPROCESSOR_SECONDS = 60
TOKENS = 1_000_000
"""After macros are expanded."""
STATEMENTS = 5_000
"""After helpers are inlined."""
EXPRESSIONS = 50_000
"""After helpers and constants are inlined, over all attempts to infer Python's types."""
CALL_DEPTH = 16
LOOP_DEPTH = 12
RANK = 8
SOLVER_QUERIES = 20_000
QUERIES_AT_ONCE = 2_000
"""For one closed form. What needs more is lifted in smaller pieces."""
LOOPS_AT_ONCE = 48
"""A closed form of more, such as a whole network's, repeats its first layers in all the later ones."""
STEPS = 1_000_000
"""Terms visited while simplifying."""
FACTORS = 500
"""In an integer polynomial that is multiplied out."""


_EXACT: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": lambda a, b: a << min(max(b, 0), 64),
    "cast": lambda a: a,
}


def require_fit(name: str, operands: Sequence[Term]) -> None:
    """Python's integers do not wrap, so neither may a constant that is folded to one."""
    if name in _EXACT and all(operand.op == "const" for operand in operands):
        value = _EXACT[name](*(operand.attr for operand in operands))
        is_integer = name == "cast" or not operands[0].dtype.is_float
        if is_integer and math.inf > abs(value) and not DType.I64.limits[0] <= value <= DType.I64.limits[1]:
            raise Refusal("an integer does not fit 64 bits")


def modest(term: Term) -> Term:
    """The term, unless it is a polynomial that a few more products would make astronomically large."""
    is_polynomial = term.dtype is DType.INDEX and term.op in ("add", "mul")
    if is_polynomial and sum(map(len, indices.polynomial(term))) > FACTORS:
        raise Refusal(f"an integer expression has more than {FACTORS} factors when it is multiplied out")
    return term
