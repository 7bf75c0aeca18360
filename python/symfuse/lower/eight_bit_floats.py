"""Converts between f32 and the bits of 8-bit floats with integer arithmetic, which every target has."""

from dataclasses import dataclass

from symfuse.algebra import DType
from symfuse.lower.builder import Value, apply, bitcast, cast, select

_WORD = DType.U32
_INFINITY, _NAN, _MANTISSA, _BIAS = 0x7F800000, 0x7FC00000, 23, 127


@dataclass(frozen=True)
class _Format:
    """`beyond` is the first magnitude past the finite ones: infinity if it has that, and otherwise NaN."""

    mantissa: int
    bias: int
    beyond: int

    @property
    def step(self) -> float:
        """The gap between subnormal values."""
        return 2.0 ** (1 - self.bias - self.mantissa)


_FORMATS = {DType.F8E4M3: _Format(3, 7, 0x7F), DType.F8E5M2: _Format(2, 15, 0x7C)}


def decode(byte: Value, dtype: DType) -> Value:
    form, bits = _FORMATS[dtype], cast(byte, _WORD)
    size = cast(bits & 0x7F, DType.I32)
    normal = (size << _MANTISSA - form.mantissa) + (_BIAS - form.bias << _MANTISSA)
    value = select(size < 1 << form.mantissa, bitcast(cast(size, DType.F32) * form.step, DType.I32), normal)
    value = select(size >= form.beyond, _INFINITY, value)
    value = select(size >= min(form.beyond + 1, 0x7F), _NAN, value)
    return bitcast(cast(value, _WORD) | (bits & 0x80) << 24, DType.F32)


def encode(value: Value, dtype: DType) -> Value:
    """To the nearest, ties to even. A value that is too large does not saturate."""
    form, bits = _FORMATS[dtype], bitcast(value, _WORD)
    size, dropped = bits & 0x7FFFFFFF, _MANTISSA - form.mantissa
    nearest = (size + ((size >> dropped & 1) + ((1 << dropped - 1) - 1))) >> dropped
    normal = apply("minimum", nearest - (_BIAS - form.bias << form.mantissa), form.beyond)
    # Adding this leaves the number of steps in the low bits.
    subnormal = bitcast(bitcast(size, DType.F32) + form.step * 2**_MANTISSA, _WORD) & 0x7F
    byte = select(size < _BIAS + 1 - form.bias << _MANTISSA, subnormal, normal)
    return cast(select(size > _INFINITY, 0x7F, byte) | bits >> 24 & 0x80, DType.U8)
