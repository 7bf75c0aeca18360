"""`pow` and `atan2` in f32, with the special values that C gives them and IREE's expansions do not."""

import math

from symfuse.algebra import DType
from symfuse.lower.builder import Value, apply, bitcast, compute, select


def _is_negative(x: Value) -> Value:
    return bitcast(x, DType.I32) < 0


def power(x: Value, y: Value) -> Value:
    size = apply("abs", x)
    result = select(apply("eq", size, 1.0) & apply("eq", y, y), 1.0, apply("exp", apply("log", size) * y))
    is_whole = apply("eq", apply("floor", y), y)
    is_odd = is_whole & apply("ne", apply("floor", y * 0.5), y * 0.5)
    result = select(_is_negative(x) & is_odd, -result, result)
    result = select((x < 0) & (x > -math.inf), select(is_whole, result, math.nan), result)
    return select(apply("eq", y, 0.0) | apply("eq", x, 1.0), 1.0, result)


def angle(y: Value, x: Value) -> Value:
    height, width = apply("abs", y), apply("abs", x)
    low, high = apply("minimum", height, width), apply("maximum", height, width)
    ratio = select(apply("eq", high, 0.0), 0.0, select(apply("eq", low, high), 1.0, low / high))
    turn = compute("math.atan", [ratio], ratio.dtype, ratio.shape)
    turn = select(height > width, math.pi / 2 - turn, turn)
    turn = select(_is_negative(x), math.pi - turn, turn)
    return select(apply("eq", high, high), select(_is_negative(y), -turn, turn), math.nan)
