"""The circular functions, their inverses, and the remainder. Arguments of any size are reduced exactly."""

import math

from symfuse.lower.libm.scalars import (
    EXPONENT_BIAS,
    FRACTION_BITS,
    Scalar,
    decompose,
    is_ordinary,
    polynomial,
    scaled,
    select,
    sqrt,
    with_sign,
)

_WORD = 64
# Enough bits of 2 / pi for the largest exponent, and three words more.
_TABLE_WORDS = 19
_HALF_PI_LOST = math.cos(math.pi / 2)


def _two_over_pi() -> list[int]:
    """A zero word for the whole part, then the words of the fraction, by Machin's formula."""
    one = 1 << _WORD * (_TABLE_WORDS + 1)

    def arccotangent(n: int) -> int:
        return sum((-1) ** (k // 2) * (one // (k * n**k)) for k in range(1, one.bit_length() // 2, 2))

    fraction = (2 * one << _WORD * _TABLE_WORDS) // (16 * arccotangent(5) - 4 * arccotangent(239))
    return [fraction >> _WORD * place & 2**_WORD - 1 for place in range(_TABLE_WORDS, -1, -1)]


def _window(start: Scalar) -> list[Scalar]:
    """The three words of the table that begin at the bit `start`."""
    words = [start.like(word) for word in _two_over_pi()]
    for step in (16, 8, 4, 2, 1):
        is_skipped = (start & step * _WORD).differs(0)
        words = [select(is_skipped, words[min(n + step, len(words) - 1)], words[n]) for n in range(step + 3)]
    shift = start & _WORD - 1
    return [words[n] << shift | words[n + 1] >> 1 >> _WORD - 1 - shift for n in range(3)]


def _high_word(significand: Scalar, word: Scalar) -> Scalar:
    """The upper half of a product of 128 bits."""
    mask = 2**32 - 1
    (a_high, a_low), (b_high, b_low) = ((factor >> 32, factor & mask) for factor in (significand, word))
    first = a_low * b_high + (a_low * b_low >> 32)
    second = a_high * b_low + (first & mask)
    return a_high * b_high + (first >> 32) + (second >> 32)


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """q and r with x = q pi / 2 + r modulo 2 pi, and |r| at most pi / 4, for x >= 0 (Payne and Hanek)."""
    significand, exponent = decompose(x)
    # Earlier bits of 2 / pi add whole turns. The product has two bits of q, and then the fraction.
    first, second, third = _window(exponent - FRACTION_BITS + _WORD - 2)
    part = significand * second
    low = part + _high_word(significand, third)
    carry = (low + 2**63 < part + 2**63).convert("arith.extui", "i64")
    high = significand * first + _high_word(significand, second) + carry
    quadrant = high + 2**61 >> 62
    fraction = (high - (quadrant << 62)).to_float() * 2.0**-62 + (low >> 11).to_float() * 2.0**-115
    fraction = fraction + (low & 2**11 - 1).to_float() * 2.0**-126
    is_small = x < math.pi / 4
    rest = select(x < math.inf, fraction * (math.pi / 2) + fraction * _HALF_PI_LOST, x - x)
    return select(is_small, 0, quadrant), select(is_small, x, rest)


def _sine(quadrant: Scalar, r: Scalar) -> Scalar:
    square = r * r
    odd, even = ([(-1) ** (n // 2) / math.factorial(n) for n in range(start, 19, 2)] for start in (3, 0))
    value = select(
        (quadrant & 1).equals(0), r + r * square * polynomial(square, odd), polynomial(square, even)
    )
    return select((quadrant & 2).equals(0), value, -value)


def sin(x: Scalar) -> Scalar:
    return _sine(*_reduced(abs(x))) * with_sign(x.like(1), x)


def cos(x: Scalar) -> Scalar:
    quadrant, r = _reduced(abs(x))
    return _sine(quadrant + 1, r)


def tan(x: Scalar) -> Scalar:
    quadrant, r = _reduced(abs(x))
    return _sine(quadrant, r) / _sine(quadrant + 1, r) * with_sign(x.like(1), x)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    is_steep = abs(y) > abs(x)
    ratio = select(is_steep, abs(x), abs(y)) / select(is_steep, abs(y), abs(x))
    ratio = select(abs(x).equals(abs(y)), select(y.equals(0), 0, y.like(1)), ratio)
    is_past_middle = ratio > math.tan(math.pi / 8)
    t = select(is_past_middle, (ratio - 1) / (ratio + 1), ratio)
    angle = t + t * (t * t) * polynomial(t * t, [(-1) ** (n // 2) / n for n in range(3, 43, 2)])
    angle = select(is_past_middle, angle + _HALF_PI_LOST / 2 + math.pi / 4, angle)
    angle = select(is_steep, math.pi / 2 - (angle - _HALF_PI_LOST), angle)
    return with_sign(select(x.bits() < 0, math.pi - (angle - 2 * _HALF_PI_LOST), angle), y)


def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


def asin(x: Scalar) -> Scalar:
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Scalar) -> Scalar:
    return atan2(sqrt((1 - x) * (1 + x)), x)


def remainder(x: Scalar, y: Scalar) -> Scalar:
    """C's `fmod`: for x = a 2^(e + d) and y = b 2^e it is (a 2^d mod b) 2^e, and 2^d comes by squaring."""
    (a, x_exponent), (b, y_exponent) = decompose(abs(x)), decompose(abs(y))
    distance, inverse = x_exponent - y_exponent, 1 / b.to_float()

    def product(left: Scalar, right: Scalar) -> Scalar:
        # The estimated quotient is off by a few units, so the difference is right though both sides wrap.
        rest = left * right - (left.to_float() * right.to_float() * inverse).to_integer() * b
        rest = rest - floor_quotient(rest) * b
        return select(rest < 0, rest + b, select(rest < b, rest, rest - b))

    def floor_quotient(number: Scalar) -> Scalar:
        return (number.to_float() * inverse).apply("math.floor").to_integer()

    factor = a.like(1)
    for place in reversed(range((2 * EXPONENT_BIAS + FRACTION_BITS).bit_length())):
        factor = product(factor, factor << (distance >> place & 1))
    rest = scaled(product(a, factor).to_float(), y_exponent - FRACTION_BITS)
    is_defined = is_ordinary(abs(x)) & is_ordinary(abs(y))
    return select(abs(x) < abs(y), x, select(is_defined, with_sign(rest, x), x.like(math.nan)))
