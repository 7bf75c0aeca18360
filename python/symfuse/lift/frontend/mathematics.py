"""The math library, by the names that C and Python share. Operands are floats of one type."""

import math
from collections.abc import Callable
from functools import partial

from symfuse.algebra import Term, apply, const, select


def truncate(x: Term) -> Term:
    return select(x < 0, apply("ceil", x), apply("floor", x))


def round_half_away(x: Term) -> Term:
    whole = truncate(x)
    return select(apply("abs", x - whole) >= 0.5, select(x < 0, whole - 1, whole + 1), whole)


def power(base: Term, exponent: Term) -> Term:
    """Small whole powers are products, which the prover and the optimizer know more about."""
    if exponent.op == "const" and exponent.attr in (1, 2, 3, 4):
        square = base * base
        return {1: base, 2: square, 3: square * base, 4: square * square}[exponent.attr]
    if exponent.op == "const" and exponent.attr == 0.5:
        return apply("sqrt", base)
    return apply("pow", base, exponent)


def _cathetus(x: Term) -> Term:
    return apply("sqrt", (1 - x) * (1 + x))


def _copysign(x: Term, y: Term) -> Term:
    return select(y < 0, -apply("abs", x), apply("abs", x))


_DIRECT = (
    "exp",
    "log",
    "log2",
    "log10",
    "log1p",
    "expm1",
    "sqrt",
    "tanh",
    "erf",
    "sin",
    "cos",
    "floor",
    "ceil",
)

UNARY: dict[str, Callable[[Term], Term]] = {
    **{name: partial(apply, name) for name in _DIRECT},
    "fabs": partial(apply, "abs"),
    "rint": partial(apply, "roundeven"),
    "nearbyint": partial(apply, "roundeven"),
    "trunc": truncate,
    "round": round_half_away,
    "exp2": lambda x: apply("pow", const(2, x.dtype), x),
    "cbrt": lambda x: _copysign(apply("pow", apply("abs", x), 1 / 3), x),
    "erfc": lambda x: 1 - apply("erf", x),
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "sinh": lambda x: (apply("expm1", x) - apply("expm1", -x)) / 2,
    "cosh": lambda x: (apply("exp", x) + apply("exp", -x)) / 2,
    "atan": lambda x: apply("atan2", x, 1),
    "asin": lambda x: apply("atan2", x, _cathetus(x)),
    "acos": lambda x: apply("atan2", _cathetus(x), x),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
}

BINARY: dict[str, Callable[[Term, Term], Term]] = {
    "pow": power,
    "atan2": partial(apply, "atan2"),
    "fmax": partial(apply, "maximum"),
    "fmin": partial(apply, "minimum"),
    "fdim": lambda x, y: apply("maximum", x - y, 0),
    "fmod": lambda x, y: x - y * truncate(x / y),
    "hypot": lambda x, y: apply("sqrt", x * x + y * y),
    "copysign": _copysign,
}
