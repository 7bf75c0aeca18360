"""Element-wise operators. Each reaches IREE with operands of one type, so IREE promotes nothing."""

import functools
import math
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, is_guarded, require, rule
from symfuse.frontend.rules.values import HALVES, convert, rounded, widened
from symfuse.frontend.sizes import same

aten = torch.ops.aten


def common_type(*operands: Any) -> torch.dtype:
    return elementwise_dtypes(*operands, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH)[1]


def _float_type(*operands: Any) -> torch.dtype:
    dtype = common_type(*operands)
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def _wide(dtype: torch.dtype, *operands: Any) -> list[torch.Tensor]:
    return [convert(convert(operand, dtype), widened(dtype)) for operand in operands]


def _exact(dtype: torch.dtype, *operands: Any) -> list[torch.Tensor]:
    """The operands of a step that rounds at most once, which 16-bit floats can take as they are."""
    return [convert(operand, dtype) for operand in operands] if dtype in HALVES else _wide(dtype, *operands)


def _step(op: Any, *operands: Any) -> torch.Tensor:
    dtype = common_type(*operands)
    return convert(emit(op, *_exact(dtype, *operands)), dtype)


def _scale(op: Any, dtype: torch.dtype, value: Any, factor: Any) -> torch.Tensor:
    """PyTorch multiplies and divides 16-bit floats by a single number without rounding that number."""
    if isinstance(factor, int | float) and factor == 1:
        return convert(value, dtype)
    if isinstance(factor, torch.Tensor):
        is_finer = factor.dim() == 0 and factor.dtype != dtype
    else:
        is_finer = not isinstance(factor, int | float) or rounded(factor, dtype) != factor
    if dtype in HALVES and is_finer:
        return convert(emit(op, *_wide(dtype, value), convert(factor, torch.float32)), dtype)
    return convert(emit(op, *_exact(dtype, value, factor)), dtype)


def _sum(op: Any, left: Any, right: Any, alpha: Any = 1) -> torch.Tensor:
    if isinstance(alpha, int | float) and alpha == 1:
        return _step(op, left, right)
    dtype = common_type(left, right)
    left, right, alpha = _wide(dtype, left, right, alpha)
    return convert(emit(op, left, right * alpha), dtype)


rule(aten.add.Tensor, aten.add.Scalar)(functools.partial(_sum, aten.add.Tensor))
rule(aten.sub.Tensor, aten.sub.Scalar)(functools.partial(_sum, aten.sub.Tensor))


@rule(aten.rsub.Tensor, aten.rsub.Scalar)
def _subtract_from(right: Any, left: Any, alpha: Any = 1) -> torch.Tensor:
    return _sum(aten.sub.Tensor, left, right, alpha)


@rule(aten.mul.Tensor, aten.mul.Scalar)
def _multiply(left: Any, right: Any) -> torch.Tensor:
    return _scale(aten.mul.Tensor, common_type(left, right), left, right)


@rule(aten.div.Tensor, aten.div.Scalar, aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(left: Any, right: Any, rounding_mode: str | None = None) -> torch.Tensor:
    if rounding_mode is None:
        return _scale(aten.div.Tensor, _float_type(left, right), left, right)
    dtype = common_type(left, right)
    if not dtype.is_floating_point:
        dividend, divisor = _integer_operands(dtype, left, right)
        return convert(emit(aten.div.Tensor_mode, dividend, divisor, rounding_mode=rounding_mode), dtype)
    if rounding_mode == "trunc":
        return _divide(left, right).trunc()
    # The rounded quotient may be a whole number where the true one is just below it.
    dividend, divisor = _wide(dtype, left, right)
    rest = torch.fmod(dividend, divisor)
    whole = ((dividend - rest) / divisor).round()
    whole = torch.where((rest != 0) & ((rest < 0) != (divisor < 0)), whole - 1, whole)
    return convert(torch.where(divisor == 0, dividend / divisor, whole), dtype)


@rule(aten.floor_divide.default, aten.floor_divide.Scalar)
def _floor_divide(left: Any, right: Any) -> torch.Tensor:
    return _divide(left, right, "floor")


def _integer_operands(dtype: torch.dtype, left: Any, right: Any) -> list[torch.Tensor]:
    """A divisor of zero would end the process, and so would the lowest int8 or int16 over -1."""
    wide = torch.promote_types(dtype, torch.int32)
    dividend, divisor = (convert(convert(operand, dtype), wide) for operand in (left, right))
    if not is_guarded() or (isinstance(right, int) and rounded(right, dtype) != 0):
        return [dividend, divisor]
    require(divisor != 0, "an integer is divided by zero")
    return [dividend, torch.where(divisor == 0, 1, divisor)]


@rule(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor)
def _remainder(left: Any, right: Any) -> torch.Tensor:
    dtype = common_type(left, right)
    operands = _wide(dtype, left, right) if dtype.is_floating_point else _integer_operands(dtype, left, right)
    return convert(emit(aten.remainder.Tensor, *operands), dtype)


@rule(aten.fmod.Tensor, aten.fmod.Scalar)
def _fmod(left: Any, right: Any) -> torch.Tensor:
    dtype = common_type(left, right)
    dividend, divisor = _wide(dtype, left, right)
    if not dtype.is_floating_point:
        return convert(dividend - _divide(dividend, divisor, "trunc") * divisor, dtype)
    rest = _remainder(dividend.abs(), divisor.abs())
    return convert(torch.where(dividend < 0, -rest, rest), dtype)


def _function(op: Any, *operands: Any, **options: Any) -> torch.Tensor:
    dtype = _float_type(*operands)
    return convert(emit(op, *_wide(dtype, *operands), **options), dtype)


_FUNCTIONS = (
    *(aten.exp, aten.expm1, aten.log, aten.log1p, aten.log2, aten.log10, aten.sqrt, aten.rsqrt, aten.erf),
    *(aten.sin, aten.cos, aten.tan, aten.asin, aten.acos, aten.atan, aten.sigmoid, aten.gelu),
    *(aten.sinh, aten.cosh, aten.tanh, aten.asinh, aten.acosh, aten.atanh),
)
for _packet in _FUNCTIONS:
    rule(_packet.default)(functools.partial(_function, _packet.default))


@rule(aten.atan2.default)
def _angle(rise: torch.Tensor, run: torch.Tensor) -> torch.Tensor:
    """In float32 it is computed from the quotient, which is NaN at the origin."""
    dtype = _float_type(rise, run)
    operands = (
        convert(convert(side, dtype), torch.float64 if is_guarded() else dtype) for side in (rise, run)
    )
    return convert(_function(aten.atan2.default, *operands), dtype)


@rule(aten.exp2.default)
def _power_of_two(exponent: torch.Tensor) -> torch.Tensor:
    return _function(aten.pow.Tensor_Tensor, 2, exponent)


@rule(aten.reciprocal.default)
def _reciprocal(tensor: torch.Tensor) -> torch.Tensor:
    return _divide(1, tensor)


@rule(aten.pow.Tensor_Scalar, aten.pow.Tensor_Tensor, aten.pow.Scalar)
def _power(base: Any, exponent: Any) -> torch.Tensor:
    dtype = common_type(base, exponent)
    if isinstance(exponent, int | float):
        (wide,) = _wide(dtype, base)
        if exponent in (0.5, -0.5):
            return convert(wide.sqrt() if exponent > 0 else wide.rsqrt(), dtype)
        if exponent in range(-2 if dtype.is_floating_point else 0, 9 if dtype.is_floating_point else 64):
            product = _repeated_product(wide, abs(int(exponent)))
            return convert(_reciprocal(product) if exponent < 0 else product, dtype)
    if not dtype.is_floating_point:
        raise Unsupported("an integer's exponent is not a small constant")
    if not is_guarded() or (isinstance(base, int | float) and base > 0 and base != 1):
        return _function(aten.pow.Tensor_Tensor, base, exponent)
    return convert(_signed_power(*_wide(dtype, base, exponent)), dtype)


def _signed_power(base: torch.Tensor, exponent: torch.Tensor) -> torch.Tensor:
    """A kernel's power is C's only for a base that is not negative and not 1."""
    size = _function(aten.pow.Tensor_Tensor, base.abs(), exponent)
    size = torch.where((base.abs() == 1) | (exponent == 0), 1, size)
    is_whole = exponent == exponent.floor()
    is_odd = is_whole & (exponent != (exponent * 0.5).floor() * 2)
    power = torch.where(is_odd & ((base < 0) | (base.reciprocal() < 0)), -size, size)
    return torch.where(~is_whole & (base < 0) & (base > -math.inf), math.nan, power)


def _repeated_product(base: torch.Tensor, times: int) -> torch.Tensor:
    if times < 2:
        return base if times else torch.ones_like(base)
    half = _repeated_product(base, times // 2)
    return half * half * base if times % 2 else half * half


def _rounding(op: Any, tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point():
        return tensor
    return convert(emit(op, *_wide(tensor.dtype, tensor)), tensor.dtype)


for _op in (aten.floor.default, aten.ceil.default, aten.round.default):
    rule(_op)(functools.partial(_rounding, _op))
for _packet in (aten.abs, aten.neg, aten.relu, aten.maximum, aten.minimum):
    rule(_packet.default)(functools.partial(_step, _packet.default))


@rule(aten.trunc.default)
def _truncate(tensor: torch.Tensor) -> torch.Tensor:
    return torch.where(tensor < 0, tensor.ceil(), tensor.floor())


@rule(aten.sign.default)
def _sign(tensor: torch.Tensor) -> torch.Tensor:
    wide = widened(tensor.dtype)
    return convert(convert(tensor > 0, wide) - convert(tensor < 0, wide), tensor.dtype)


@rule(aten.clamp.default, aten.clamp.Tensor)
def _clamp(tensor: torch.Tensor, min: Any = None, max: Any = None) -> torch.Tensor:
    tensor = convert(tensor, common_type(tensor, min, max))
    for op, limit in ((aten.maximum.default, min), (aten.minimum.default, max)):
        if limit is not None:
            tensor = _step(op, limit, tensor)
    return tensor


def _compare(op: Any, left: Any, right: Any) -> torch.Tensor:
    dtype = common_type(left, right)
    # IREE takes a tensor to be equal to itself, NaN and all.
    if op is aten.eq.Tensor and dtype.is_floating_point and isinstance(right, torch.Tensor) and is_guarded():
        return ~_compare(aten.ne.Tensor, left, right)
    return emit(op, *_exact(dtype, left, right))


for _packet in (aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge):
    rule(_packet.Tensor, _packet.Scalar)(functools.partial(_compare, _packet.Tensor))


@rule(aten.isnan.default)
def _is_nan(tensor: torch.Tensor) -> torch.Tensor:
    return tensor != tensor


@rule(aten.isinf.default)
def _is_infinite(tensor: torch.Tensor) -> torch.Tensor:
    return convert(tensor, _float_type(tensor)).abs() == math.inf


@rule(aten.where.self)
def _where(condition: torch.Tensor, chosen: Any, other: Any) -> torch.Tensor:
    dtype = common_type(chosen, other)
    condition, chosen, other = convert(condition, torch.bool), convert(chosen, dtype), convert(other, dtype)
    # IREE folds a choice between equal operands to one of them, and forgets the condition's shape.
    if chosen.dim() == other.dim() and all(map(same, chosen.shape, other.shape)):
        chosen = chosen.expand(torch.broadcast_shapes(condition.shape, chosen.shape))
    return emit(aten.where.self, condition, chosen, other)


def _bitwise(op: Any, *operands: Any) -> torch.Tensor:
    if common_type(*operands) == torch.bool:
        return emit(op, *(convert(operand, torch.bool) for operand in operands))
    return _step(op, *operands)


def _logical(op: Any, *operands: torch.Tensor) -> torch.Tensor:
    return _bitwise(op, *(convert(operand, torch.bool) for operand in operands))


for _name in ("and", "or", "xor"):
    _packet = getattr(aten, f"bitwise_{_name}")
    rule(_packet.Tensor, _packet.Scalar, _packet.Scalar_Tensor)(functools.partial(_bitwise, _packet.Tensor))
    rule(getattr(aten, f"logical_{_name}").default)(functools.partial(_logical, _packet.Tensor))
rule(aten.bitwise_not.default)(functools.partial(_bitwise, aten.bitwise_not.default))
rule(aten.logical_not.default)(functools.partial(_logical, aten.bitwise_not.default))


def _shift(op: Any, value: Any, count: Any) -> torch.Tensor:
    """A count outside the type's width shifts every bit out, where IREE's result is undefined."""
    dtype = common_type(value, count)
    value, count = _wide(dtype, value, count)
    last = torch.iinfo(value.dtype).bits - 1
    fits = (count >= 0) & (count <= last)
    shifted = emit(op, value, torch.where(fits, count, last))
    return convert(torch.where(fits, shifted, 0) if op is aten.bitwise_left_shift.Tensor else shifted, dtype)


for _packet, _operator in (
    (aten.bitwise_left_shift, aten.__lshift__),
    (aten.bitwise_right_shift, aten.__rshift__),
):
    _overloads = (
        _packet.Tensor,
        _packet.Tensor_Scalar,
        _packet.Scalar_Tensor,
        _operator.Tensor,
        _operator.Scalar,
    )
    rule(*_overloads)(functools.partial(_shift, _packet.Tensor))
