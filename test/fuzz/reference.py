"""The generator's own reference: float64 values, each with a bound on what rounding may do to it.

It shares no code with the product. An infinite bound means that nothing is expected of that element. Beside
each value stands its *literal*: the very bits that the source gives op by op, or NaN where the source leaves
them open. Comparisons and steps are judged by the literals, so ties and thresholds have one right answer.
"""

import itertools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
    "i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
}  # fmt: skip


@dataclass(frozen=True)
class Numbers:
    value: np.ndarray
    error: np.ndarray
    literal: np.ndarray = None

    def __post_init__(self):
        if self.literal is None:
            object.__setattr__(self, "literal", np.full(np.shape(self.value), np.nan))

    @staticmethod
    def exact(array):
        value = np.asarray(array).astype(np.float64)
        return Numbers(value, np.zeros_like(value), _normal(value))

    def moved(self, move):
        """The same numbers in other places."""
        return Numbers(move(self.value), move(self.error), move(self.literal))

    def decided(self):
        """The literals, with no error, wherever they are known."""
        known = ~np.isnan(self.literal)
        return Numbers(
            np.where(known, self.literal, self.value), np.where(known, 0, self.error), self.literal
        )

    def between(self, low, high, where):
        """With what is known of a whole computation: it stays within these limits `where` it is defined."""
        error = np.minimum(self.error, np.maximum(high - self.value, self.value - low))
        return Numbers(self.value, np.where(where & np.isfinite(self.value), error, self.error), self.literal)

    def rounded(self, dtype, absolute=0):
        """As a result of type `dtype`. An approximation also has an `absolute` error, in ulps of 1."""
        if "f" not in dtype:
            return self
        limits, size = ml_dtypes.finfo(DTYPES[dtype]), np.where(np.isinf(self.value), 0, np.abs(self.value))
        error = self.error + float(limits.eps) * (size + absolute) + float(limits.smallest_normal)
        unknown = np.isnan(error) | (size + error > float(limits.max))
        literal = _normal(np.asarray(self.literal).astype(DTYPES[dtype]).astype(np.float64))
        return Numbers(self.value, np.where(unknown, np.inf, error), np.where(unknown, np.nan, literal))


def _normal(literal):
    """Denormal values may be taken for zero."""
    return np.where((literal != 0) & (np.abs(literal) < np.finfo(np.float32).tiny), np.nan, literal)


def mapped(function, *operands, ieee=False):
    """The function's values, and how far they move at the corners of the operands' bounds.

    With `ieee`, the standard fixes its result to the last bit.
    """
    value = np.asarray(function(*(each.value for each in operands)), np.float64)
    error = np.zeros_like(value)
    for signs in itertools.product((-1, 1), repeat=len(operands)):
        corner = function(*(each.value + sign * each.error for each, sign in zip(operands, signs)))
        error = np.maximum(error, np.where(corner == value, 0, np.abs(corner - value)))
    unknown = np.isnan(error) | np.isinf(sum(each.error for each in operands))
    is_open = np.isnan(sum(np.abs(each.literal) for each in operands)) | (not ieee)
    literal = np.where(is_open, np.nan, function(*(each.literal for each in operands)))
    return Numbers(value, np.where(unknown, np.inf, error), literal)


def reduced(kind, numbers, axes, dtype):
    value, error = numbers.value, numbers.error
    if kind in ("max", "min"):
        fold, start = (np.max, -np.inf) if kind == "max" else (np.min, np.inf)
        result = fold(value, axes, initial=start)
        ends = [fold(value + sign * error, axes, initial=start) for sign in (-1, 1)]
        spread = np.maximum(*(np.where(end == result, 0, np.abs(end - result)) for end in ends))
        spread = np.where(np.isnan(spread) | np.isinf(error.sum(axes)), np.inf, spread)
        return Numbers(result, spread, fold(numbers.literal, axes, initial=start))
    count = math.prod(value.shape[axis] for axis in axes)
    epsilon = float(ml_dtypes.finfo(DTYPES[dtype]).eps) if "f" in dtype else 0
    if kind == "prod":
        total = value.prod(axes)
        spread = (np.abs(value) + error).prod(axes) - np.abs(total)
        return Numbers(total, np.abs(spread) + count * epsilon * np.abs(total)).rounded(dtype)
    # Independent errors add as squares; a factor that the terms share moves them all one way.
    carried = np.minimum(
        error.sum(axes), 2 * np.sqrt((error**2).sum(axes)) + np.abs((error * np.sign(value)).sum(axes))
    )
    own = epsilon * (1 + count**0.25) * np.abs(value).sum(axes)
    finite = np.where(np.isinf(value), 0, np.abs(value)).sum(axes)
    may_overflow = np.isinf(error.sum(axes)) | (finite > float(ml_dtypes.finfo(DTYPES[dtype]).max))
    error = np.where(may_overflow, np.inf, carried + own + count * np.finfo(np.float32).tiny)
    # Small multiples of 1 / 256 have the same sum in any order.
    is_exact = (numbers.literal * 256 % 1 == 0).all(axes) & (np.abs(numbers.literal).sum(axes) < 1 << 15)
    return Numbers(value.sum(axes), error, np.where(is_exact, numbers.literal.sum(axes), np.nan)).rounded(
        dtype
    )


def disagreement(found, expected, slack=4):
    """Where an array differs from the reference by more than rounding explains, or None."""
    if found.shape != expected.value.shape:
        return f"has the shape {found.shape}, not {expected.value.shape}"
    found = found.astype(np.float64)
    with np.errstate(all="ignore"):
        close = (found == expected.value) | (np.abs(found - expected.value) <= slack * expected.error)
    wrong = np.argwhere(~close & np.isfinite(expected.error))
    if not len(wrong):
        return None
    at = tuple(map(int, wrong[0]))
    return (
        f"is wrong in {len(wrong)} of {found.size} places: at {at} it is {found[at]:.8g}, "
        f"not {expected.value[at]:.8g} +- {expected.error[at]:.2g}"
    )
