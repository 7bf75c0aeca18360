"""Powers, logarithms, hyperbolic functions and the error function. IREE's own `exp` and `log` are sound."""

import functools
import math
from decimal import Decimal

from symfuse.lower.libm.scalars import (
    FRACTION_BITS,
    Pair,
    Scalar,
    decompose,
    exact_product,
    exact_sum,
    floor,
    is_ordinary,
    pair_product,
    polynomial,
    scaled,
    select,
    sqrt,
    with_sign,
)


def _split(number: Decimal) -> tuple[float, float]:
    return float(number), float(number - Decimal(float(number)))


_LOG_2 = _split(Decimal(2).ln())
_LOG2_E = _split(1 / Decimal(2).ln())
_LOG10_2 = _split(Decimal(2).log10())
_THIRD = _split(1 / Decimal(3))
# From here on, exp(-x) is lost beside exp(x), and so is 1 beside x squared.
_LARGE_EXPONENT, _LARGE_ROOT = 20, 2.0**28
# 2 to this power overflows, and its inverse is zero.
_BEYOND_RANGE = 1100
# erf has its series below the first; erfc is zero above the second, and subnormal a little below it.
_ERFC_RANGE, _ERFC_NORMAL_END = (0.5, 28.0), 26.5
_ERFC_TERMS = 26


def exp(x: Scalar) -> Scalar:
    return x.apply("math.exp")


def log(x: Scalar) -> Scalar:
    return x.apply("math.log")


def _log2_pair(x: Scalar) -> Pair:
    """With x = m 2^e and s = (m - 1) / (m + 1), log m = 2 atanh s."""
    significand, exponent = decompose(x)
    m = significand.to_float() * 2.0**-FRACTION_BITS
    is_high = m > math.sqrt(2)
    m, exponent = select(is_high, m * 0.5, m), select(is_high, exponent + 1, exponent)
    divisor, divisor_lost = exact_sum(m, m.like(1))
    s = (m - 1) / divisor
    product, product_lost = exact_product(s, divisor)
    s_lost = (m - 1 - product - product_lost - s * divisor_lost) / divisor
    square = s * s
    tail = s * square * polynomial(square, [2 / n for n in range(3, 27, 2)]) + 2 * s_lost * (1 + square)
    fraction = pair_product(exact_sum(2 * s, tail), _LOG2_E)
    total, lost = exact_sum(exponent.to_float(), fraction[0])
    return exact_sum(total, lost + fraction[1])


def _exp2_pair(power: Pair) -> Scalar:
    """Rounded once, so a result that f64 can hold is exact."""
    is_in_range = abs(power[0]) < _BEYOND_RANGE
    whole = select(is_in_range, floor(power[0] + 0.5), power[0].like(0))
    r, r_lost = pair_product(exact_sum(power[0] - whole, power[1]), _LOG_2)
    tail = r * r * polynomial(r, [1 / math.factorial(n) for n in range(2, 15)]) + r_lost * (1 + r)
    head, lost = exact_sum(r.like(1), r)
    return select(is_in_range, scaled(head + (lost + tail), whole.to_integer()), exp(power[0]))


def exp2(x: Scalar) -> Scalar:
    return _exp2_pair((x, x.like(0)))


def log2(x: Scalar) -> Scalar:
    return select(is_ordinary(x), _log2_pair(x)[0], log(x))


def log10(x: Scalar) -> Scalar:
    return select(is_ordinary(x), pair_product(_log2_pair(x), _LOG10_2)[0], log(x))


def cbrt(x: Scalar) -> Scalar:
    root = _exp2_pair(pair_product(_log2_pair(abs(x)), _THIRD))
    return select(is_ordinary(abs(x)), with_sign(root, x), x)


def power(x: Scalar, y: Scalar) -> Scalar:
    rough = y * log(abs(x))
    precise = _exp2_pair(pair_product(_log2_pair(abs(x)), (y, 0)))
    return signed_power(x, y, select(abs(rough) < _BEYOND_RANGE, precise, exp(rough)))


def signed_power(x: Scalar, y: Scalar, magnitude: Scalar) -> Scalar:
    """C's `pow`, in any float type, from exp(y log |x|)."""
    magnitude = select(y.equals(0) | abs(x).equals(1) & y.equals(y) | x.equals(1), 1, magnitude)
    is_fraction = floor(y) < y
    is_odd = floor(y).equals(y) & (floor(y * 0.5) < y * 0.5)
    return select(is_ordinary(-x) & is_fraction, math.nan, select(is_odd, with_sign(magnitude, x), magnitude))


def expm1(x: Scalar) -> Scalar:
    series = x * polynomial(x, [1 / math.factorial(n) for n in range(1, 18)])
    return select(abs(x) < 0.7, series, exp(x) - 1)


def log1p(x: Scalar) -> Scalar:
    total, lost = exact_sum(x.like(1), x)
    return with_sign(select(is_ordinary(total), log(total) + lost / total, log(total)), x)


def _half_exp(x: Scalar) -> Scalar:
    """exp(x) overflows a little before its half does."""
    root = exp(x * 0.5)
    return root * 0.5 * root


def sinh(x: Scalar) -> Scalar:
    grown = expm1(abs(x))
    return with_sign(
        select(abs(x) > _LARGE_EXPONENT, _half_exp(abs(x)), (grown + grown / (grown + 1)) * 0.5), x
    )


def cosh(x: Scalar) -> Scalar:
    return select(abs(x) > _LARGE_EXPONENT, _half_exp(abs(x)), (exp(x) + 1 / exp(x)) * 0.5)


def tanh(x: Scalar) -> Scalar:
    grown = expm1(2 * abs(x))
    return with_sign(select(abs(x) > _LARGE_EXPONENT, 1, grown / (grown + 2)), x)


def asinh(x: Scalar) -> Scalar:
    near = log1p(abs(x) + x * x / (1 + sqrt(1 + x * x)))
    return with_sign(select(abs(x) > _LARGE_ROOT, log(abs(x)) + _LOG_2[0], near), x)


def acosh(x: Scalar) -> Scalar:
    return select(x > _LARGE_ROOT, log(x) + _LOG_2[0], log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def atanh(x: Scalar) -> Scalar:
    return with_sign(0.5 * log1p(2 * abs(x) / (1 - abs(x))), x)


def erf(x: Scalar) -> Scalar:
    return select(abs(x) < _ERFC_RANGE[0], _erf_series(x), with_sign(1 - _erfc_tail(abs(x)), x))


def erfc(x: Scalar) -> Scalar:
    tail = _erfc_tail(abs(x))
    return select(abs(x) < _ERFC_RANGE[0], 1 - _erf_series(x), select(x < 0, 2 - tail, tail))


def _erf_series(x: Scalar) -> Scalar:
    terms = [(-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(13)]
    return x * polynomial(x * x, terms)


def _erfc_tail(x: Scalar) -> Scalar:
    """erfc x = exp(-x^2) t g(t) for t = 1 / (x + 2), where g is smooth enough for a Chebyshev series."""
    x = select(x > _ERFC_RANGE[1], _ERFC_RANGE[1], x)
    middle, radius, coefficients = _erfc_series()
    t = 1 / (x + 2)
    twice = (t - middle) * (2 / radius)
    last = before = x.like(0)
    for coefficient in reversed(coefficients[1:]):
        last, before = twice * last - before + coefficient, last
    smooth = 0.5 * twice * last - before + coefficients[0] / 2
    square, lost = exact_product(x, x)
    return t * smooth * (1 - lost) * exp(-square)


@functools.cache
def _erfc_series() -> tuple[float, float, list[float]]:
    """The middle and radius of t's range, and the coefficients that interpolate g there."""
    high, low = 1 / (_ERFC_RANGE[0] + 2), 1 / (_ERFC_NORMAL_END + 2)
    middle, radius = (high + low) / 2, (high - low) / 2

    def cosine(steps: int) -> float:
        return math.cos(math.pi * (steps % (4 * _ERFC_TERMS)) / (2 * _ERFC_TERMS))

    points = [1 / (middle + radius * cosine(2 * n + 1)) - 2 for n in range(_ERFC_TERMS)]
    values = [float(Decimal(math.erfc(x)) * (Decimal(x) ** 2).exp() * (Decimal(x) + 2)) for x in points]
    sums = (
        math.fsum(value * cosine(order * (2 * n + 1)) for n, value in enumerate(values))
        for order in range(_ERFC_TERMS)
    )
    return middle, radius, [2 * total / _ERFC_TERMS for total in sums]
