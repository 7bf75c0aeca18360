"""The prover knows where an integer wraps."""

import pytest

from symfuse.algebra import Axis, DType, Tensor, cast, reduce, select, size
from symfuse.prove.decide import Prover

F32, I64, I32, I16, I8, U8 = DType.F32, DType.I64, DType.I32, DType.I16, DType.I8, DType.U8


def operands(depth, wide=I32):
    """The axis, two rows of bytes, a zero point and a scale."""
    k = Axis("k", depth)
    a, w, zero = Tensor("a", (depth,), U8)[k], Tensor("w", (depth,), I8)[k], Tensor("zero", (), U8)[()]
    return k, cast(a, wide), cast(w, wide), cast(zero, wide), Tensor("scale", (), F32)[()]


def centred(depth, sign=1):
    k, a, w, zero, _ = operands(depth)
    return reduce("sum", k, (a - zero) * w), reduce("sum", k, a * w) - sign * zero * reduce("sum", k, w)


def scaled(depth, wide=I32):
    k, a, w, _, scale = operands(depth, wide)
    return reduce("sum", k, cast(a, F32) * scale * cast(w, F32)), cast(reduce("sum", k, a * w), F32) * scale


def padded(fill):
    k, a, w, zero, scale = operands(90)
    source = reduce("sum", k, select(k < 70, cast(a - zero, F32) * scale, 0) * cast(w, F32))
    total = reduce("sum", k, select(k < 70, a, zero * fill) * w) - zero * reduce("sum", k, w)
    return source, cast(total, F32) * scale


def narrowed(depth, result):
    totals = (reduce("sum", k, a * w) for k, a, w, *_ in (operands(depth, I64), operands(depth)))
    return tuple(cast(total, result) for total in totals)


def through_a_byte():
    k, a, w, zero, _ = operands(8)
    return reduce("sum", k, (a - zero) * w), reduce("sum", k, cast(cast(a - zero, I8), I32) * w)


EQUAL = {
    "a zero point leaves a sum": centred(384),
    "also one that wraps": centred(1 << 20),
    "also one of any length": centred(size("n")),
    "a sum that fits is one of integers": scaled(65_000),
    "padding with the zero point": padded(1),
    "64 bits that fit 32": narrowed(65_000, F32),
    "64 bits of which 32 are used": narrowed(1 << 20, I32),
}
DIFFERENT = {
    "the wrong sign": centred(384, -1),
    "a sum that may wrap is no float's": scaled(66_000),
    "nor one of any length": scaled(size("n")),
    "nor one of 16 bits": scaled(4, I16),
    "padding with zeros": padded(0),
    "64 bits that may not fit": narrowed(66_000, F32),
    "a difference that a byte cannot hold": through_a_byte(),
}


@pytest.mark.parametrize("name", EQUAL)
def test_is_proved(name):
    assert Prover().equal(*EQUAL[name])


@pytest.mark.parametrize("name", DIFFERENT)
def test_is_not_proved(name):
    assert not Prover().equal(*DIFFERENT[name])
