"""The operator table. Everything known about an operator stands in its one entry."""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfuse.algebra import intervals
from symfuse.algebra.dtypes import DType
from symfuse.algebra.intervals import Interval

NONZERO, NONNEGATIVE = "nonzero", "nonnegative"
Domain = Callable[..., list[tuple[str, Any]]]


class Accuracy(enum.IntEnum):
    """What floating point does to an operator's result, from the least to the most."""

    EXACT = enum.auto()
    ROUNDED = enum.auto()
    """Correctly rounded, so every implementation gives the same bits."""
    RELATIVE = enum.auto()
    """Within a few units in the last place."""
    ABSOLUTE = enum.auto()
    """Within a few units in the last place of 1, which is all that a GPU's instruction promises."""


@dataclass(frozen=True)
class Operator:
    """An element-wise operator.

    `smt` gets a theory (`symfuse.prove.smt`) and the operands; with none, the operator is an
    uninterpreted function known only by its `range`. `cost` is in fused multiply-adds. The `mlir_` fields
    name the op for each kind of operand; comparisons add their predicate after a space.

    `domain` gets `symfuse.algebra.apply` and the operands, and lists the terms that must be `NONZERO` or
    `NONNEGATIVE`; with none, the operator is defined for all finite operands. `expansion` gets the
    emitters' `apply` and the f32 operands, and computes the operator where IREE's MLIR op would be wrong.
    """

    name: str
    arity: int
    numpy: Callable[..., Any]
    smt: Callable[..., Any] | None = None
    range: Callable[..., Interval] = intervals.anything
    cost: float = 1
    mlir_float: str | None = None
    mlir_signed: str | None = None
    mlir_unsigned: str | None = None
    infix: str | None = None
    commutative: bool = False
    compares: bool = False
    domain: Domain | None = None
    accuracy: Accuracy = Accuracy.EXACT
    expansion: Callable[..., Any] | None = None

    def mlir(self, operand: DType) -> str | None:
        """The MLIR op for operands of this type, where a single one does the job."""
        if operand.is_float:
            return self.mlir_float
        return self.mlir_signed if operand.kind == "signed" else self.mlir_unsigned or self.mlir_signed


def _erf(values: np.ndarray) -> np.ndarray:
    return np.vectorize(math.erf, otypes=[values.dtype])(values)


def _quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b


def _cube_root(apply: Any, a: Any) -> Any:
    size = apply("abs", a)
    guess = apply("exp", apply("log", size) * (1 / 3))
    root = guess + (size / (guess * guess) - guess) * (1 / 3)
    is_normal = (size >= 2.0**-126) & (size < math.inf)
    return apply("select", is_normal, apply("select", a < 0, -root, root), a)


def _divisor(apply: Any, a: Any, b: Any) -> list[tuple[str, Any]]:
    return [(NONZERO, b)]


def _positive(apply: Any, a: Any) -> list[tuple[str, Any]]:
    return [(NONZERO, a), (NONNEGATIVE, a)]


def _base(apply: Any, a: Any, b: Any) -> list[tuple[str, Any]]:
    """A negative power needs a base other than zero, and a fractional one a base that is not negative."""
    if b.op == "const":
        return [(NONZERO, a)] * (b.attr < 0) + [(NONNEGATIVE, a)] * (b.attr % 1 != 0)
    if a.bounds[0] > 0:
        return []
    return [
        (NONZERO, apply("select", b < 0, a, 1)),
        (NONNEGATIVE, apply("select", apply("floor", b) < b, a, 1)),
    ]


def _function(
    name: str,
    numpy: Callable[..., Any],
    bounds: Callable[..., Interval],
    cost: float,
    domain: Domain | None = None,
    accuracy: Accuracy = Accuracy.RELATIVE,
) -> Operator:
    return Operator(name, 1, numpy, None, bounds, cost, f"math.{name}", domain=domain, accuracy=accuracy)


def _library(name: str, arity: int, numpy: Callable[..., Any]) -> Operator:
    """A function that only lifted programs hold. With no MLIR op, it never reaches the optimizer."""
    return Operator(f"libm_{name}", arity, numpy, cost=40, accuracy=Accuracy.RELATIVE)


def _comparison(
    name: str, numpy: np.ufunc, smt: Callable[..., Any], infix: str, *predicates: str
) -> Operator:
    on_float, on_signed, on_unsigned = predicates
    ops = f"arith.cmpf {on_float}", f"arith.cmpi {on_signed}", f"arith.cmpi {on_unsigned}"
    return Operator(
        name, 2, numpy, smt, intervals.comparison(name), 1, *ops, infix, name in ("eq", "ne"), True
    )


# fmt: off
_OPERATORS = [
    Operator("add", 2, np.add, lambda t, a, b: a + b, intervals.add, 0.5,
             "arith.addf", "arith.addi", infix="+", commutative=True, accuracy=Accuracy.ROUNDED),
    Operator("sub", 2, np.subtract, lambda t, a, b: a - b, intervals.subtract, 0.5,
             "arith.subf", "arith.subi", infix="-", accuracy=Accuracy.ROUNDED),
    Operator("mul", 2, np.multiply, lambda t, a, b: a * b, intervals.multiply, 0.5,
             "arith.mulf", "arith.muli", infix="*", commutative=True, accuracy=Accuracy.ROUNDED),
    Operator("div", 2, np.divide, lambda t, a, b: a / b, intervals.divide, 10, "arith.divf", infix="/",
             domain=_divisor, accuracy=Accuracy.ROUNDED),
    Operator("neg", 1, np.negative, lambda t, a: -a, intervals.negate, 0.5, "arith.negf"),
    Operator("abs", 1, np.abs, lambda t, a: t.select(a < 0, -a, a), intervals.absolute, 0.5,
             "math.absf", "math.absi"),
    Operator("maximum", 2, np.maximum, lambda t, a, b: t.maximum(a, b), intervals.maximum, 1,
             "arith.maximumf", "arith.maxsi", "arith.maxui", commutative=True),
    Operator("minimum", 2, np.minimum, lambda t, a, b: t.minimum(a, b), intervals.minimum, 1,
             "arith.minimumf", "arith.minsi", "arith.minui", commutative=True),
    Operator("select", 3, np.where, lambda t, c, a, b: t.select(c, a, b), intervals.select, 1,
             "arith.select", "arith.select"),
    Operator("exp", 1, np.exp, lambda t, a: t.exp(a), intervals.rising(np.exp), 12, "math.exp",
             accuracy=Accuracy.RELATIVE),
    Operator("log", 1, np.log, lambda t, a: t.log(a), intervals.rising(np.log, 0), 20, "math.log",
             domain=_positive, accuracy=Accuracy.ABSOLUTE),
    Operator("sqrt", 1, np.sqrt, lambda t, a: t.sqrt(a), intervals.rising(np.sqrt, 0), 12, "math.sqrt",
             domain=lambda apply, a: [(NONNEGATIVE, a)], accuracy=Accuracy.ROUNDED),
    Operator("rsqrt", 1, lambda a: 1 / np.sqrt(a), lambda t, a: 1 / t.sqrt(a),
             intervals.fixed(0, math.inf), 20, "math.rsqrt", domain=_positive, accuracy=Accuracy.RELATIVE),
    Operator("pow", 2, np.power, cost=40, mlir_float="math.powf", domain=_base, accuracy=Accuracy.RELATIVE),
    Operator("atan2", 2, np.arctan2, cost=40, mlir_float="math.atan2", accuracy=Accuracy.RELATIVE),
    _function("log2", np.log2, intervals.rising(np.log2, 0), 20, _positive, Accuracy.ABSOLUTE),
    _function("log10", np.log10, intervals.rising(np.log10, 0), 20, _positive, Accuracy.ABSOLUTE),
    _function("log1p", np.log1p, intervals.rising(np.log1p, -1), 24,
              lambda apply, a: _positive(apply, a + 1)),
    _function("expm1", np.expm1, intervals.rising(np.expm1), 20),
    Operator("cbrt", 1, np.cbrt, None, intervals.rising(np.cbrt), 50, "math.cbrt", expansion=_cube_root,
             accuracy=Accuracy.RELATIVE),
    _function("tanh", np.tanh, intervals.rising(np.tanh), 20, accuracy=Accuracy.ABSOLUTE),
    _function("erf", _erf, intervals.rising(math.erf), 24, accuracy=Accuracy.ABSOLUTE),
    _function("sin", np.sin, intervals.fixed(-1, 1), 24, accuracy=Accuracy.ABSOLUTE),
    _function("cos", np.cos, intervals.fixed(-1, 1), 24, accuracy=Accuracy.ABSOLUTE),
    _function("floor", np.floor, intervals.rising(np.floor), 1, accuracy=Accuracy.EXACT),
    _function("ceil", np.ceil, intervals.rising(np.ceil), 1, accuracy=Accuracy.EXACT),
    _function("roundeven", np.rint, intervals.rising(np.rint), 1, accuracy=Accuracy.EXACT),
    # Its operand, rounded to its type at this very place, and correctly if it is a quotient. The prover
    # takes it for an unknown function, so that nothing can be moved across it.
    Operator("rounded", 1, np.positive, range=lambda a: a, cost=0),
    # An element, and the rank that the `nth` or `argnth` around it asks for. See `symfuse.algebra.ranks`.
    Operator("ranked", 2, lambda a, rank: np.broadcast_arrays(a, rank)[0], range=lambda a, rank: a, cost=0),
    # Python's flooring division, then C's truncating one.
    Operator("floordiv", 2, np.floor_divide, lambda t, a, b: t.floordiv(a, b), intervals.floordiv, 8,
             None, "arith.floordivsi", "arith.divui", infix="//", domain=_divisor),
    Operator("mod", 2, np.mod, lambda t, a, b: a - b * t.floordiv(a, b), intervals.modulo, 8, infix="%",
             domain=_divisor),
    Operator("quotient", 2, _quotient, lambda t, a, b: t.quotient(a, b), cost=8,
             mlir_signed="arith.divsi", mlir_unsigned="arith.divui", domain=_divisor),
    Operator("remainder", 2, np.fmod, lambda t, a, b: a - b * t.quotient(a, b), cost=8,
             mlir_signed="arith.remsi", mlir_unsigned="arith.remui", domain=_divisor),
    Operator("and", 2, np.bitwise_and, lambda t, a, b: t.bitwise("and", a, b), intervals.bitwise_and,
             mlir_signed="arith.andi", infix="&", commutative=True),
    Operator("or", 2, np.bitwise_or, lambda t, a, b: t.bitwise("or", a, b),
             mlir_signed="arith.ori", infix="|", commutative=True),
    Operator("xor", 2, np.bitwise_xor, lambda t, a, b: t.bitwise("xor", a, b),
             mlir_signed="arith.xori", infix="^", commutative=True),
    Operator("shl", 2, np.left_shift, lambda t, a, b: t.bitwise("shl", a, b),
             mlir_signed="arith.shli", infix="<<"),
    Operator("shr", 2, np.right_shift, lambda t, a, b: t.bitwise("shr", a, b), intervals.shift_right,
             mlir_signed="arith.shrsi", mlir_unsigned="arith.shrui", infix=">>"),
    *(_library(name, 1, getattr(np, name)) for name in (
        "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "cbrt", "exp2", "trunc")),
    *(_library(name, 2, getattr(np, name)) for name in (
        "hypot", "copysign", "fmax", "fmin", "fmod", "mod", "floor_divide")),
    _library("erfc", 1, np.vectorize(math.erfc, otypes=[np.float64])),
    _library("fma", 3, lambda a, b, c: a * b + c),
    _comparison("lt", np.less, lambda t, a, b: a < b, "<", "olt", "slt", "ult"),
    _comparison("le", np.less_equal, lambda t, a, b: a <= b, "<=", "ole", "sle", "ule"),
    _comparison("eq", np.equal, lambda t, a, b: a == b, "==", "oeq", "eq", "eq"),
    _comparison("ne", np.not_equal, lambda t, a, b: a != b, "!=", "une", "ne", "ne"),
]
# fmt: on

OPERATORS = {operator.name: operator for operator in _OPERATORS}
