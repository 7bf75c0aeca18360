"""The f32 functions whose expansion in IREE loses accuracy, or gives NaN where C does not."""

import math
from collections.abc import Callable, Mapping

from symfuse.algebra import DType
from symfuse.lower.builder import Value, apply, cast, fma, select
from symfuse.lower.functions import angle, power

_F32 = DType.F32


def _polynomial(x: Value, *coefficients: float) -> Value:
    """The coefficients go from the highest power down."""
    total = fma(x, *coefficients[:2])
    for coefficient in coefficients[2:]:
        total = fma(total, x, coefficient)
    return total


def _sine(x: Value, quarter_turns: int = 0) -> Value:
    """Take off the nearest multiple of pi / 2 in three pieces, which is accurate to about |x| = 10^5."""
    turns, rest, remaining = apply("roundeven", x * (2 / math.pi)), x, math.pi / 2
    for _ in range(3):
        piece = _F32.fit(remaining)
        rest, remaining = fma(turns, -piece, rest), remaining - piece
    rest = apply("minimum", apply("maximum", rest, -1.0), 1.0)  # Keeps the result bounded beyond that.
    square = rest * rest
    odd = fma(_polynomial(square, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6) * square, rest, rest)
    even = _polynomial(square, 1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1.0)
    quadrant = cast(fma(apply("floor", turns * 0.25), -4.0, turns), DType.I32) + quarter_turns
    size = select(apply("ne", quadrant & 1, 0), even, odd)
    return select(apply("abs", x) < math.inf, select(apply("ne", quadrant & 2, 0), -size, size), math.nan)


FUNCTIONS: Mapping[str, Callable[..., Value]] = {
    "sin": _sine,
    "cos": lambda x: _sine(x, quarter_turns=1),
    "pow": power,
    "atan2": angle,
}
