"""The arithmetic of single elements, and their packing into 32-bit words.

A narrow float is held as its bits, and a 4-bit integer in a byte. Packing looks at how its elements were
made: halves of one word stay that word, and two roundings become one instruction.
"""

import math
from functools import partial

import numpy as np

from symfuse.algebra import DType
from symfuse.cuda.code import Code, Register, Registers
from symfuse.cuda.instructions import WORD, scalar
from symfuse.lower import builder, eight_bit_floats
from symfuse.lower.functions import FUNCTIONS

HALVES = (DType.F16, DType.BF16)
LOG2_E = math.log2(math.e)
_HELD = dict.fromkeys(HALVES, DType.U16) | {DType.I4: DType.I8, DType.U4: DType.U8, DType.INDEX: DType.I64}
UNSIGNED = {8: DType.U8, 16: DType.U16, 32: DType.U32, 64: DType.U64}
# Where MLIR's op would become a polynomial or a call. These are within two units in the last place.
_F32_OPCODES = {
    "maximum": "max.NaN.f32",
    "minimum": "min.NaN.f32",
    "rsqrt": "rsqrt.approx.f32",
    "sqrt": "sqrt.rn.f32",
    "div": "div.full.f32",
}
# Of x^3, x^5 and so on. Below one half, the rest is under a unit in the last place.
_TANH_SERIES = (-1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925, 21844 / 6081075)


def held(dtype: DType) -> DType:
    """The type of the register that holds an element."""
    return DType.U8 if dtype.is_f8 else _HELD.get(dtype, dtype)


def stored_bits(dtype: DType) -> int:
    return int(dtype.bytes * 8)


def constant(code: Code, number: float, dtype: DType) -> Register:
    if dtype in HALVES or dtype.is_f8:
        return code.constant(int(np.array(number).astype(dtype.numpy).view(held(dtype).numpy)), held(dtype))
    return code.constant(float(number) if dtype.is_float else int(number), held(dtype))


def convert(code: Code, value: Register, source: DType, target: DType) -> Register:
    """The algebra's `cast`."""
    if source is target:
        return value
    if source.is_f8:
        single = code.pure(
            f"widen {source}", [value], DType.F32, partial(eight_bit_floats.decode, dtype=source)
        )
        return convert(code, single, DType.F32, target)
    if target.is_f8:
        single = convert(code, value, source, DType.F32)
        return code.pure(
            f"round {target}", [single], DType.U8, partial(eight_bit_floats.encode, dtype=target)
        )
    if source in HALVES:
        return convert(code, _widen(code, value, source), DType.F32, target)
    if target in HALVES:
        single = convert(code, value, source, DType.F32)
        return scalar(code, f"cvt.rn.{target}.f32", [single], DType.U16)
    if target is DType.F32 and value.name == "field" and source.is_integer and source.bits <= 16:
        return _field_as_float(code, value, source)
    return _wrap(code, code.cast(value, held(target)), target)


def _widen(code: Code, value: Register, source: DType) -> Register:
    if source is DType.F16:
        return scalar(code, "cvt.f32.f16", [value], DType.F32)

    def build(bits: builder.Value) -> builder.Value:
        return builder.bitcast(builder.cast(bits, WORD) << 16, DType.F32)

    return code.pure("cvt.f32.bf16", [value], DType.F32, build)


def _field_as_float(code: Code, value: Register, source: DType) -> Register:
    """Set a small integer in the mantissa of 2^23: the conversion unit is eight times slower than that."""
    assert isinstance(value.detail, tuple)
    shift = value.detail[0]
    bias = 1 << source.bits - 1 if source.kind == "signed" else 0
    bits = code.apply("and", code.apply("shr", value.operands[0], shift), (1 << source.bits) - 1)
    biased = code.bitcast(code.apply("xor", bits, 0x4B000000 | bias), DType.F32)
    return code.apply("sub", biased, 2.0**23 + bias)


def _wrap(code: Code, value: Register, dtype: DType) -> Register:
    return code.apply("shr", code.apply("shl", value, 4), 4) if dtype.bits == 4 else value


def apply(code: Code, name: str, operands: Registers, dtype: DType) -> Register:
    """An operator on elements of a type; for `select`, that is the type of its branches."""
    if name == "select":
        return code.select(*operands)
    if name == "rounded":
        return operands[0]
    if dtype in HALVES:
        result = apply(code, name, [_widen(code, value, dtype) for value in operands], DType.F32)
        return result if result.dtype is DType.BOOL else convert(code, result, DType.F32, dtype)
    if dtype is DType.BOOL and name == "and":
        return code.all_of(operands)
    if dtype is DType.F32 and name == "exp":
        return exponential(code, operands[0])
    if dtype is DType.F32 and name == "tanh":
        return _tanh(code, operands[0])
    if dtype is DType.F32 and name == "pow" and operands[0].constant == 2:
        return scalar(code, "ex2.approx.ftz.f32", operands[1:], dtype)
    if dtype is DType.F32 and name in _F32_OPCODES:
        return scalar(code, _F32_OPCODES[name], operands, dtype)
    if dtype is DType.F32 and name in FUNCTIONS:
        return code.pure(name, operands, dtype, FUNCTIONS[name])
    result = code.apply(name, *operands)
    return result if result.dtype is DType.BOOL else _wrap(code, result, dtype)


def correctly_rounded(code: Code, name: str, operands: Registers) -> Register:
    """An f32 `div` or `rsqrt` by IEEE's division, which is several times slower than the approximation."""
    if name == "rsqrt":
        operands = [constant(code, 1, DType.F32), apply(code, "sqrt", operands, DType.F32)]
    return code.apply("div", *operands)


def exponential(code: Code, value: Register) -> Register:
    """The hardware has 2^x. A constant factor of the argument joins the change of base."""
    scale = LOG2_E
    if value.name == "neg":
        value, scale = value.operands[0], -scale
    if value.name == "mul":
        for factor, other in (value.operands, value.operands[::-1]):
            if factor.constant is not None and 1e-30 < abs(factor.constant) < 1e30:
                value, scale = other, scale * factor.constant
                break
    return scalar(code, "ex2.approx.ftz.f32", [code.apply("mul", value, DType.F32.fit(scale))], DType.F32)


def _tanh(code: Code, value: Register) -> Register:
    """IREE's expansion ends in an exact division, which is a call. The hardware's own has only 11 bits."""
    size, one = code.apply("abs", value), constant(code, 1, DType.F32)
    square = code.apply("mul", size, size)
    total, *rest = (constant(code, DType.F32.fit(number), DType.F32) for number in _TANH_SERIES[::-1])
    for coefficient in rest:
        total = multiply_add(code, total, square, coefficient)
    near = multiply_add(code, code.apply("mul", total, square), size, size)
    power = scalar(
        code, "ex2.approx.ftz.f32", [code.apply("mul", size, DType.F32.fit(2 * LOG2_E))], DType.F32
    )
    share = scalar(code, "rcp.approx.ftz.f32", [code.apply("add", power, one)], DType.F32)
    far = multiply_add(code, share, constant(code, -2, DType.F32), one)
    return scalar(
        code, "copysign.f32", [value, code.select(code.apply("lt", size, 0.5), near, far)], DType.F32
    )


def multiply_add(code: Code, a: Register, b: Register, c: Register) -> Register:
    if c.dtype.is_integer:
        return code.apply("add", code.apply("mul", a, b), c)
    return code.pure("fma", [a, b, c], c.dtype, builder.fma)


def unpack(code: Code, words: Registers, dtype: DType, count: int) -> list[Register]:
    """The first `count` elements that the words hold."""
    bits = stored_bits(dtype)
    if bits == 64:
        halves = [code.cast(word, DType.U64) for word in words]
        pairs = zip(halves[::2], halves[1::2])
        joined = [code.apply("or", low, code.apply("shl", high, 32)) for low, high in pairs]
        return [code.bitcast(value, held(dtype)) for value in joined]
    if bits == 32:
        return [code.bitcast(word, held(dtype)) for word in words]
    return [_field(code, words[at * bits // 32], at * bits % 32, dtype) for at in range(count)]


def _field(code: Code, word: Register, shift: int, dtype: DType) -> Register:
    def build(source: builder.Value) -> builder.Value:
        moved = source >> shift if shift else source
        if dtype is DType.BOOL:
            return builder.cast(moved & 1, dtype)
        element = builder.cast(moved, held(dtype))
        return (element << 4) >> 4 if dtype.bits == 4 else element

    return code.pure("field", [word], held(dtype), build, (shift, dtype))


def pack(code: Code, values: Registers, dtype: DType) -> list[Register]:
    """Words that hold the elements in order, from the low bits up."""
    bits = stored_bits(dtype)
    if bits == 64:
        wide = [code.bitcast(value, DType.U64) for value in values]
        return [code.cast(half, WORD) for value in wide for half in (value, code.apply("shr", value, 32))]
    if bits == 32:
        return [code.bitcast(value, WORD) for value in values]
    return [_word(code, values[at : at + 32 // bits], dtype) for at in range(0, len(values), 32 // bits)]


def _word(code: Code, values: Registers, dtype: DType) -> Register:
    bits, first = stored_bits(dtype), values[0]
    if all(
        value.name == "field" and value.operands == first.operands and value.detail == (at * bits, dtype)
        for at, value in enumerate(values)
    ):
        return first.operands[0]
    if len(values) == 2 and dtype in HALVES and (pair := _pair(code, *values, dtype=dtype)):
        return pair
    word = None
    for at, value in enumerate(values):
        unsigned = value if dtype is DType.BOOL else code.bitcast(value, UNSIGNED[value.dtype.bits])
        part = code.cast(unsigned, WORD)
        part = code.apply("and", part, 15) if bits == 4 else part
        word = part if word is None else code.apply("or", word, code.apply("shl", part, at * bits))
    assert word is not None
    return word


def _pair(code: Code, low: Register, high: Register, *, dtype: DType) -> Register | None:
    """Two 16-bit floats from one packed instruction, where that gives the same bits."""
    if low.name == high.name == "select":
        (condition, *lows), (other, *highs) = low.operands, high.operands
        if condition is other:
            return code.select(condition, *(_word(code, pair, dtype) for pair in zip(lows, highs)))
    if not low.name == high.name == f"cvt.rn.{dtype}.f32":
        return None
    (low,), (high,) = low.operands, high.operands
    # The f32 product of two 16-bit floats is exact, so both ways round once.
    widened = all(value.name == f"cvt.f32.{dtype}" for value in (*low.operands, *high.operands))
    if low.name == high.name == "mul" and widened:
        pairs = zip(low.operands, high.operands)
        a, b = (_word(code, [x.operands[0], y.operands[0]], dtype) for x, y in pairs)
        if dtype is DType.F16:
            return scalar(code, "mul.rn.f16x2", [a, b], WORD)
        # sm_80 multiplies bf16 only as part of an fma; adding -0 changes no value.
        return scalar(code, "fma.rn.bf16x2", [a, b, code.constant(0x80008000, WORD)], WORD)
    return scalar(code, f"cvt.rn.{dtype}x2.f32", [high, low], WORD)
