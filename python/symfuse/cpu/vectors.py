"""Arithmetic and shuffles on f32 vectors that beat what the general lowering would give."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.lower import builder, eight_bit_floats
from symfuse.lower.builder import Value, apply, as_value, bitcast, cast, compute, fenced, fma, select
from symfuse.lower.functions import FUNCTIONS, polynomial

# Shuffles within a group of four lanes are the cheapest on every target.
_GROUP = 4
# A minimax fit of exp(r) on |r| <= ln(2) / 2, highest power first. Its relative error is under 4e-9.
_EXP_POLYNOMIAL = (0.00138144669, 0.00836878051, 0.0416683942, 0.166665201, 0.499999934, 1.0, 1.0)
_LN2_HIGH = 0.693359375
# Adding 1.5 * 2^23 rounds to an integer n and leaves it in the low bits: here, as the exponent of 2^(n - 1).
_MAGIC = 1.5 * 2**23 + 126
# erf(x) / x as a quotient of polynomials in x * x, fitted to 2e-8 up to where erf rounds to 1.
_ERF_NUMERATOR = (2.05004816e-06, 0.000284883452, 0.00376571474, 0.0527490172, 0.190408938, 1.12837915)
_ERF_DENOMINATOR = (3.80913499e-05, 0.00116255655, 0.0149694126, 0.114110104, 0.502078268, 1.0)
# From here on the quotient is above 1, however it is rounded.
_ERF_SATURATES = 4.2


def numbers(values: Sequence[int], dtype: DType) -> Value:
    """A constant vector of integers."""
    shape = (len(values),)
    attribute = ir.DenseElementsAttr.get(np.array(values, dtype.numpy), type=builder.value_type(dtype, shape))
    return compute("arith.constant", [], dtype, shape, value=attribute)


def shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    mask = ir.DenseI64ArrayAttr.get(list(picks))
    return compute("vector.shuffle", [a, b], a.dtype, (len(picks),), mask=mask)


def lane(value: Value, place: int) -> Value:
    return compute("vector.extract", [value], value.dtype, static_position=f"array<i64: {place}>")


def regrouped(value: Value, dtype: DType) -> Value:
    """A vector's bits as elements of another width.

    IREE would turn MLIR's own cast into shuffles and masks if a conversion is next to it, and lose a sign.
    """
    return compute("llvm.bitcast", [value], dtype, (value.shape[0] * value.dtype.bits // dtype.bits,))


def erf(x: Value) -> Value:
    """Exactly 1 or -1 far from zero, so that `x * (1 + erf(x))` vanishes there. It keeps NaN."""
    x = _clamped(x, _ERF_SATURATES)
    square = x * x
    return _clamped(x * polynomial(square, *_ERF_NUMERATOR) / polynomial(square, *_ERF_DENOMINATOR), 1.0)


def _clamped(x: Value, limit: float) -> Value:
    """Each select is one x86 instruction, which keeps NaN."""
    x = select(x > limit, limit, x)
    return select(x < -limit, -limit, x)


def exp(x: Value) -> Value:
    """exp(r) * 2^n. It is exactly 0 from -87.5 down to -inf, overflows to inf, and keeps NaN."""
    x = select(x < -87.5, -87.5, x)
    x = select(x > 89.0, 89.0, x)
    shifted = fma(x, math.log2(math.e), _MAGIC)
    n = shifted - _MAGIC
    return _scaled_exp(fma(n, _LN2_HIGH - math.log(2), fma(n, -_LN2_HIGH, x)), shifted)


def exp2(x: Value) -> Value:
    """As `exp`, and exact at the integers from -125 up."""
    x = select(x < -126.0, -126.0, x)
    x = select(x > 128.0, 128.0, x)
    shifted = x + _MAGIC
    return _scaled_exp((x - (shifted - _MAGIC)) * math.log(2), shifted)


def _scaled_exp(r: Value, shifted: Value) -> Value:
    doubled = polynomial(r, *[2 * coefficient for coefficient in _EXP_POLYNOMIAL])
    return doubled * bitcast(bitcast(shifted, DType.I32) << 23, DType.F32)


def operate(name: str, *operands: Value) -> Value:
    """An operator of the algebra."""
    if name in ("exp", "erf") and operands[0].dtype is DType.F32:
        return exp(operands[0]) if name == "exp" else erf(operands[0])
    if name == "mul" and operands[0].dtype.is_float:
        return fenced(apply(name, *operands))
    if name in ("maximum", "minimum") and operands[0].dtype is DType.F32:
        # The select is one x86 instruction, which keeps a NaN in `a`. Setting every bit passes on one in `b`.
        a, b = operands
        chosen = bitcast(select(b > a if name == "maximum" else b < a, b, a), DType.I32)
        return bitcast(chosen | -cast(apply("ne", b, b), DType.I32), DType.F32)
    if name in FUNCTIONS:
        shape = max((operand.shape for operand in operands), key=len)
        return FUNCTIONS[name](*(as_value(operand, shape=shape) for operand in operands))
    return apply(name, *operands)


def rounded(value: Value, dtype: DType) -> Value:
    """A value in its register type, made one that the narrower `dtype` can hold."""
    if dtype is DType.BF16:
        # To the nearest, ties to even. A NaN's bits might carry into infinity's.
        bits = bitcast(value, DType.U32)
        nearest = select(apply("ne", value, value), 0x7FC00000, bits + (((bits >> 16) & 1) + 0x7FFF))
        return bitcast(nearest & 0xFFFF0000, DType.F32)
    if dtype.is_f8:
        return eight_bit_floats.decode(eight_bit_floats.encode(value, dtype), dtype)
    if dtype is DType.F16:
        return cast(cast(value, dtype), DType.F32)
    return (value << 28) >> 28 if dtype.bits == 4 else value


def _unzip(a: Value, b: Value, run: int, span: int) -> tuple[Value, Value]:
    """Within each `span` lanes, the even runs of `a` then of `b`; and likewise the odd runs."""
    (lanes,) = a.shape
    starts = [source + start for start in range(0, lanes, span) for source in (0, lanes)]
    even = [start + lane for start in starts for lane in range(span) if lane // run % 2 == 0]
    return shuffle(a, b, even), shuffle(a, b, [pick + run for pick in even])


def _stages(lanes: int) -> list[tuple[int, int]]:
    return [(1, _GROUP)] * 2 + [(_GROUP, lanes)] * ((lanes // _GROUP).bit_length() - 1)


def transpose(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square."""
    rows = list(rows)
    for stage, (run, span) in enumerate(_stages(len(rows))):
        for low in range(len(rows)):
            if not low >> stage & 1:
                high = low | 1 << stage
                rows[low], rows[high] = _unzip(rows[low], rows[high], run, span)
    return rows


def fold_lanes(
    states: list[Sequence[Value]], combine: Callable[..., Sequence[Value]]
) -> list[Sequence[Value]]:
    """States whose lanes, in order, are the folds of each given state's lanes. Any further lanes repeat."""
    for run, span in _stages(states[0][0].shape[0]):
        pairs = zip(states[::2], [*states[1::2], states[-1]])
        states = [combine(*zip(*(_unzip(x, y, run, span) for x, y in zip(a, b)))) for a, b in pairs]
    return states
