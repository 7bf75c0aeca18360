"""Ops of PyTorch and ONNX that IREE converts wrongly for some operands, each with a formula that holds."""

import math
from collections.abc import Callable, Mapping

from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.toolchain.mending.tensors import (
    CODES,
    call,
    constant_of,
    converted,
    element_of,
    is_float,
    is_none,
    shape_of,
    tensor_type,
)


def _floor_division(op: ir.Operation) -> ir.Value | None:
    """IREE divides integers as floats, which hold only 53 bits."""
    kind, (dividend, divisor, *mode) = op.result.type, op.operands
    if not element_of(kind).startswith("si") or (mode and constant_of(mode[0]) != "floor"):
        return None
    overload = "Tensor" if element_of(divisor.type) else "Scalar"
    quotient = call(f"div.{overload}_mode", kind, dividend, divisor, "trunc")
    rest = call("sub.Tensor", kind, dividend, call(f"mul.{overload}", kind, quotient, divisor), 1)
    # The two remainders differ just where the quotient was rounded up.
    floored = call(f"remainder.{overload}", kind, dividend, divisor)
    is_above = call("ne.Tensor", tensor_type(shape_of(kind), "i1"), rest, floored)
    return call("sub.Tensor", kind, quotient, converted(is_above, element_of(kind)), 1)


def _negation(op: ir.Operation) -> ir.Value | None:
    """IREE negates integers as f32, which holds only 24 bits."""
    if not element_of(op.result.type).startswith(("si", "ui")):
        return None
    (x,) = op.operands
    return call("sub.Tensor", x.type, call("zeros_like", x.type, x, None, None, None, None, None), x, 1)


def _size_remainder(op: ir.Operation) -> ir.Value:
    """IREE gives it the dividend's sign, and Python the divisor's."""
    kind, (dividend, divisor) = op.result.type, op.operands
    return call(
        "sub.int",
        kind,
        dividend,
        call("mul.int", kind, call("floordiv.int", kind, dividend, divisor), divisor),
    )


def _clamp(op: ir.Operation) -> ir.Value | None:
    """IREE turns a NaN into a bound."""
    kind, (value, *bounds) = op.result.type, op.operands
    if not is_float(kind) or element_of(kind) not in CODES or value.type != kind:
        return None
    names = ["minimum"] if "_max" in op.name else ["maximum", "minimum"]
    for name, bound in zip(names, bounds):
        if not is_none(bound):
            scalar = tensor_type([], element_of(kind))
            limit = call("scalar_tensor", scalar, bound, CODES[element_of(kind)], None, None, None)
            # These pass on a NaN in their second operand.
            value = call(name, kind, limit, value)
    return value


def _extreme(op: ir.Operation) -> ir.Value | None:
    """IREE drops a NaN in the first operand."""
    first = op.operands[0]
    if not is_float(first.type):
        return None
    is_nan = call("ne.Tensor", tensor_type(shape_of(first.type), "i1"), first, first)
    return call("where.self", op.result.type, is_nan, first, op.clone().result)


def _comparison(op: ir.Operation) -> ir.Value | None:
    """IREE compares with Python's number in f64, and PyTorch first rounds it to the tensor's type."""
    tensor, number = op.operands[0], constant_of(op.operands[1])
    if not is_float(tensor.type) or element_of(tensor.type) not in CODES or not isinstance(number, float):
        return None
    nearest = DType.parse(element_of(tensor.type)).fit(number)
    if nearest == number or math.isnan(number):
        return None
    return call(op.name.removeprefix("torch.aten."), op.result.type, tensor, nearest)


def _log_sigmoid(op: ir.Operation) -> ir.Value | None:
    """IREE takes the logarithm of a sigmoid, which underflows."""
    kind, (x,) = op.result.type, op.operands
    rest = call("log1p", kind, call("exp", kind, call("neg", kind, call("abs", kind, x))))
    return call("sub.Tensor", kind, call("neg", kind, call("relu", kind, call("neg", kind, x))), rest, 1)


def _position(op: ir.Operation) -> ir.Value | None:
    """IREE passes over a NaN, which to PyTorch is beyond every number."""
    kind, (x, dim, keep) = op.result.type, op.operands
    if not is_float(x.type) or is_none(dim):
        return None
    shape = shape_of(x.type)
    is_nan = call("ne.Tensor", tensor_type(shape, "i1"), x, x)
    has_nan = call("any.dim", tensor_type(shape_of(kind), "i1"), is_nan, dim, keep)
    first_nan = call("argmax", kind, converted(is_nan, "si32"), dim, keep)
    return call("where.self", kind, has_nan, first_nan, op.clone().result)


def _attention(op: ir.Operation) -> ir.Value | None:
    """IREE gives NaN for a row whose mask hides every key, and PyTorch 0."""
    mask = op.operands[3]
    if not (shape := shape_of(mask.type)):
        return None
    if is_float(mask.type):
        mask = call("ne.Scalar", tensor_type(shape, "i1"), mask, -math.inf)
    has_key = call("any.dim", tensor_type([*shape[:-1], "1"], "i1"), mask, -1, True)
    return call("where.ScalarOther", op.result.type, has_key, op.clone().result, 0.0)


# A formula gives None where IREE is right.
FORMULAS: Mapping[str, Callable[[ir.Operation], ir.Value | None]] = {
    "torch.aten.floor_divide": _floor_division,
    "torch.aten.floor_divide.Scalar": _floor_division,
    "torch.aten.div.Scalar_mode": _floor_division,
    "torch.aten.div.Tensor_mode": _floor_division,
    "torch.aten.remainder.int": _size_remainder,
    "torch.aten.neg": _negation,
    "onnx.Neg": _negation,
    "torch.aten.clamp": _clamp,
    "torch.aten.clamp_min": _clamp,
    "torch.aten.clamp_max": _clamp,
    "torch.aten.maximum": _extreme,
    "torch.aten.minimum": _extreme,
    **{f"torch.aten.{name}.Scalar": _comparison for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "torch.aten.argmax": _position,
    "torch.aten.argmin": _position,
    "torch.aten.log_sigmoid": _log_sigmoid,
    "torch.aten.scaled_dot_product_attention": _attention,
}


def mend(op: ir.Operation) -> bool:
    """Whether the op was replaced."""
    name = op.attributes["name"].value if op.name == "torch.operator" else op.name
    if name not in FORMULAS or not (element_of(op.result.type) or name.endswith(".int")):
        return False
    if (value := FORMULAS[name](op)) is None:
        return False
    op.result.replace_all_uses_with(value)
    op.erase()
    return True
