"""The f32 functions whose expansion in IREE loses accuracy, or gives NaN where C does not."""

import math
from collections.abc import Callable, Mapping

from symfuse.algebra import DType
from symfuse.lower.builder import Value, apply, bitcast, cast, compute, fma, select

_F32 = DType.F32


def polynomial(x: Value, *coefficients: float) -> Value:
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
    odd = fma(polynomial(square, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6) * square, rest, rest)
    even = polynomial(square, 1 / 40320, -1 / 720, 1 / 24, -1 / 2, 1.0)
    quadrant = cast(fma(apply("floor", turns * 0.25), -4.0, turns), DType.I32) + quarter_turns
    size = select(apply("ne", quadrant & 1, 0), even, odd)
    return select(apply("abs", x) < math.inf, select(apply("ne", quadrant & 2, 0), -size, size), math.nan)


def _is_negative(x: Value) -> Value:
    return bitcast(x, DType.I32) < 0


def _power(x: Value, y: Value) -> Value:
    size = apply("abs", x)
    result = select(apply("eq", size, 1.0) & apply("eq", y, y), 1.0, apply("exp", apply("log", size) * y))
    is_whole = apply("eq", apply("floor", y), y)
    is_odd = is_whole & apply("ne", apply("floor", y * 0.5), y * 0.5)
    result = select(_is_negative(x) & is_odd, -result, result)
    result = select((x < 0) & (x > -math.inf), select(is_whole, result, math.nan), result)
    return select(apply("eq", y, 0.0) | apply("eq", x, 1.0), 1.0, result)


def _angle(y: Value, x: Value) -> Value:
    height, width = apply("abs", y), apply("abs", x)
    low, high = apply("minimum", height, width), apply("maximum", height, width)
    ratio = select(apply("eq", high, 0.0), 0.0, select(apply("eq", low, high), 1.0, low / high))
    turn = compute("math.atan", [ratio], ratio.dtype, ratio.shape)
    turn = select(height > width, math.pi / 2 - turn, turn)
    turn = select(_is_negative(x), math.pi - turn, turn)
    return select(apply("eq", high, high), select(_is_negative(y), -turn, turn), math.nan)


FUNCTIONS: Mapping[str, Callable[..., Value]] = {
    "sin": _sine,
    "cos": lambda x: _sine(x, quarter_turns=1),
    "pow": _power,
    "atan2": _angle,
}
