"""The scalar arithmetic with which a module's host program computes sizes and offsets."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.errors import Unsupported
from symfuse.runtime.formulas import Formula, call, chosen

_SIGNED: dict[str, Callable[..., int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    "minsi": partial(call, min),
    "maxsi": partial(call, max),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "divsi": lambda a, b: abs(a) // abs(b) * (1 - 2 * ((a < 0) ^ (b < 0))),
    "remsi": lambda a, b: abs(a) % abs(b) * (1 - 2 * (a < 0)),
    **dict.fromkeys(("index_cast", "extsi", "trunci"), lambda a: a),
}
_UNSIGNED: dict[str, Callable[..., int]] = {
    "shrui": operator.rshift,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: -(-a // b),
    "minui": partial(call, min),
    "maxui": partial(call, max),
    **dict.fromkeys(("index_castui", "extui"), lambda a: a),
}
_FLOAT: dict[str, Callable[..., Any]] = {
    **{"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "negf": np.negative},
    **dict.fromkeys(("sitofp", "uitofp", "extf", "truncf"), np.positive),
}
_PREDICATES = [operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2]


def width_of(type: ir.Type) -> int:
    return 64 if isinstance(type, ir.IndexType) else int(type.width)


def wrapped(value: Any, type: ir.Type) -> Any:
    half = 1 << width_of(type) - 1
    return (value + half) % (2 * half) - half


def arithmetic(op: Any, operands: list[Any]) -> Any:
    """The result of an `arith` op, on numbers or on formulas. Integers are held signed, so true is -1."""
    name, type = op.name.removeprefix("arith."), op.results[0].type
    if name == "constant":
        value = op.attributes["value"].value
        return value if isinstance(value, float) else wrapped(int(value), type)
    if name == "bitcast":
        return call(_reinterpreted, operands[0], str(op.operands[0].type), str(type))
    if name == "select":
        if all(isinstance(operand, int | float | Formula) for operand in operands):
            return call(chosen, *operands)
        return chosen(*operands)
    predicate = op.attributes["predicate"].value if name == "cmpi" else 0
    if name in _UNSIGNED or name == "uitofp" or predicate >= 6:
        operands = [value % (1 << width_of(op.operands[0].type)) for value in operands]
    if name in _FLOAT:
        return call(_rounded, name, str(type), *operands)
    function = _PREDICATES[predicate] if name == "cmpi" else _SIGNED.get(name) or _UNSIGNED.get(name)
    if function is None:
        raise Unsupported(f"the module's host program uses arith.{name}, which is not modelled")
    return wrapped(function(*operands), type)


def _rounded(name: str, type: str, *operands: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.array(_FLOAT[name](*operands)).astype(DType.parse(type).numpy))


def _reinterpreted(value: float, old: str, new: str) -> float:
    bits = np.array(value, DType.parse(old).numpy).view(DType.parse(new).numpy)
    return float(bits) if DType.parse(new).is_float else int(bits)
