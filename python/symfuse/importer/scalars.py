"""The meaning of `arith`, `math` and `affine` ops on scalars.

MLIR's integers have no sign; here they are signed, and an unsigned op casts its operands and its result.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
from iree.compiler import ir

from symfuse.algebra import OPERATORS, DType, Term, apply, cast, const, index, indices, rewrite, select
from symfuse.errors import Unsupported
from symfuse.importer.attributes import affine, dtype_of, number

_LARGEST_EXPANDED_POWER = 8
_EXACT_ON_POSITIONS = ("add", "sub", "mul", "maximum", "minimum", "floordiv", "quotient", "remainder")
_EXACT_ON_FRACTIONS = ("add", "sub", "mul", "neg", "lt", "le", "eq", "ne")

_FLOAT = {operator.mlir_float: name for name, operator in OPERATORS.items() if operator.mlir_float}
_SIGNED = {operator.mlir_signed: name for name, operator in OPERATORS.items() if operator.mlir_signed}
_UNSIGNED = {
    "arith.divui": "quotient",
    "arith.remui": "remainder",
    "arith.maxui": "maximum",
    "arith.minui": "minimum",
    "arith.shrui": "shr",
}
# With one bit, true is 1 to an unsigned op and -1 to a signed one.
_ON_BOOLEANS = {
    "arith.andi": "and", "arith.muli": "and", "arith.minui": "and", "arith.maxsi": "and",
    "arith.ori": "or", "arith.maxui": "or", "arith.minsi": "or",
    "arith.xori": "xor", "arith.addi": "xor", "arith.subi": "xor",
}  # fmt: skip


def _is_number(a: Term) -> Term:
    return const(a.attr == a.attr, DType.BOOL) if a.op == "const" else apply("eq", a, a)


def ignoring_nan(name: str, a: Term, b: Term) -> Term:
    """`maximum` or `minimum`, except that a NaN gives way to the other operand."""
    return select(_is_number(a), select(_is_number(b), apply(name, a, b), a), b)


def _power(base: Term, exponent: Term) -> Term:
    value = exponent.attr if exponent.op == "const" else None
    if value in (0.5, -0.5):
        return apply("sqrt" if value > 0 else "rsqrt", base)
    if value is not None and abs(value) <= _LARGEST_EXPANDED_POWER and value == int(value):
        product = _repeated_product(base, abs(int(value)))
        return 1 / product if value < 0 else product
    if exponent.dtype.is_float or (value is not None and base.dtype.fit(value) == value):
        return apply("pow", base, cast(exponent, base.dtype))
    raise Unsupported("the integer exponent is not a small constant")


def _repeated_product(base: Term, times: int) -> Term:
    if times < 2:
        return base if times else const(1, base.dtype)
    half = _repeated_product(base, times // 2)
    return half * half * base if times % 2 else half * half


def _choice(test: Term, a: Term, b: Term) -> Term:
    """The lesser or the greater of two integers has a range that a plain choice would hide."""
    is_data = a.dtype.is_integer and a.dtype.bits <= 32
    if is_data and test.op in ("lt", "le") and {*test.args} == {a, b}:
        return apply("minimum" if test.args[0] is a else "maximum", a, b)
    return select(test, a, b)


# What run-time sizes, and their products, are taken to stay below.
_MOST_ELEMENTS = 1 << 40

_COMPOSITE: dict[str, Callable[..., Term]] = {
    "arith.select": _choice,
    "arith.maxnumf": lambda a, b: ignoring_nan("maximum", a, b),
    "arith.minnumf": lambda a, b: ignoring_nan("minimum", a, b),
    "math.powf": _power,
    "math.fpowi": _power,
    "math.fma": lambda a, b, c: a * b + c,
    "math.exp2": lambda a: apply("pow", 2, a),
    "math.log2": lambda a: apply("log", a) / apply("log", const(2, a.dtype)),
    "math.log10": lambda a: apply("log", a) / apply("log", const(10, a.dtype)),
    "math.tan": lambda a: apply("sin", a) / apply("cos", a),
    "math.trunc": lambda a: select(a < 0, apply("ceil", a), apply("floor", a)),
    "math.isnan": lambda a: apply("ne", a, a),
    "math.isinf": lambda a: apply("eq", apply("abs", a), float("inf")),
    "math.isfinite": lambda a: apply("abs", a) < float("inf"),
}

# By predicate number: false, oeq, ogt, oge, olt, ole, one, ord, ueq, ugt, uge, ult, ule, une, uno, true.
_FLOAT_COMPARISONS: list[Callable[[Term, Term], Term]] = [
    lambda a, b: const(False, DType.BOOL),
    lambda a, b: apply("eq", a, b),
    lambda a, b: a > b,
    lambda a, b: a >= b,
    lambda a, b: a < b,
    lambda a, b: a <= b,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: _is_number(a) & _is_number(b),
    lambda a, b: ~((a < b) | (a > b)),
    lambda a, b: ~(a <= b),
    lambda a, b: ~(a < b),
    lambda a, b: ~(a >= b),
    lambda a, b: ~(a > b),
    lambda a, b: apply("ne", a, b),
    lambda a, b: ~(_is_number(a) & _is_number(b)),
    lambda a, b: const(True, DType.BOOL),
]
_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def _compared_in_f32(test: Term) -> Term:
    """A rewrite rule: the very same comparison of a widened value and an f64 constant, with no f64."""
    if test.op not in ("lt", "le", "eq", "ne") or test.args[0].dtype is not DType.F64:
        return test
    sides = []
    for place, side in enumerate(test.args):
        if side.op == "cast" and side.args[0].dtype.is_float:
            sides.append(cast(side.args[0], DType.F32))
        elif side.op == "const" and test.args[1 - place].op == "cast":
            nearest = DType.F32.fit(side.attr)
            # x < c where x is under the next f32 above c, and x <= c where it is at most the next one below.
            upward = (test.op == "lt") == (place == 1)
            if nearest != side.attr and test.op in ("eq", "ne"):
                return const(test.op == "ne", DType.BOOL)
            if nearest < side.attr if upward else nearest > side.attr:
                nearest = float(
                    np.nextafter(np.float32(nearest), np.float32(math.inf if upward else -math.inf))
                )
            sides.append(const(nearest, DType.F32))
    return apply(test.op, *sides) if len(sides) == 2 else test


def _unsigned(value: Term) -> Term:
    if value.bounds[0] >= 0:
        return value
    return cast(value, DType.parse(f"ui{value.dtype.bits}"))


def _both_unsigned(operands: Sequence[Term]) -> list[Term]:
    if all(operand.bounds[0] >= 0 for operand in operands):
        return list(operands)
    return [cast(operand, DType.parse(f"ui{operand.dtype.bits}")) for operand in operands]


def _signed(value: Term) -> Term:
    return select(value, const(-1, DType.I8), 0) if value.dtype is DType.BOOL else value


def _compare_integers(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("eq", "ne"):
        return apply(predicate, a, b)
    if a.dtype is DType.BOOL:
        a, b = (_signed(side) if predicate[0] == "s" else cast(side, DType.I8) for side in (a, b))
    elif predicate[0] == "u":
        a, b = _both_unsigned((a, b))
    name = "lt" if predicate[2] == "t" else "le"
    return apply(name, a, b) if predicate[1] == "l" else apply(name, b, a)


def _convert(op: ir.Operation, value: Term) -> Term:
    kind = op.results[0].type
    name, target = op.name, dtype_of(kind.element_type if isinstance(kind, ir.RankedTensorType) else kind)
    if "roundingmode" in op.attributes:
        raise Unsupported(f"{name} has a rounding mode")
    if target is DType.BOOL:
        if value.dtype.is_float:
            raise Unsupported(f"{name} to i1 is not supported")
        return (
            cast(value, target) if 0 <= value.bounds[0] <= value.bounds[1] <= 1 else cast(value & 1, target)
        )
    if name == "arith.fptoui":
        return cast(cast(value, DType.parse(f"ui{target.bits}")), target)
    unsigned = name in ("arith.extui", "arith.uitofp", "arith.index_castui")
    return cast(_unsigned(value) if unsigned else _signed(value), target)


_CONVERSIONS = {
    "arith.extf", "arith.truncf", "arith.extsi", "arith.extui", "arith.trunci", "arith.sitofp",
    "arith.uitofp", "arith.fptosi", "arith.fptoui", "arith.index_cast", "arith.index_castui",
}  # fmt: skip


def scalar_result(op: ir.Operation, operands: Sequence[Term]) -> Term:
    """The result of a scalar op. Raises Unsupported unless the op's meaning is known exactly."""
    name = op.name
    if name == "arith.constant" and (value := number(op.attributes["value"])) is not None:
        return value
    if name in _CONVERSIONS:
        return _convert(op, operands[0])
    if name != "arith.select" and any(operand.dtype.is_f8 for operand in operands):
        raise Unsupported("it computes in an 8-bit float")
    if name in _COMPOSITE:
        return _COMPOSITE[name](*operands)
    if name == "arith.cmpf":
        test = _FLOAT_COMPARISONS[op.attributes["predicate"].value](*operands)
        return rewrite(test, _compared_in_f32) if operands[0].dtype is DType.F64 else test
    if name == "arith.cmpi":
        return _compare_integers(_INTEGER_PREDICATES[op.attributes["predicate"].value], *operands)
    if name == "affine.apply":
        mapping = op.attributes["map"].value
        return affine(mapping.results[0], operands[: mapping.n_dims], operands[mapping.n_dims :])
    if operands and operands[0].dtype is DType.BOOL:
        if name in _ON_BOOLEANS:
            return apply(_ON_BOOLEANS[name], *operands)
    elif name in _UNSIGNED:
        return cast(apply(_UNSIGNED[name], *_both_unsigned(operands)), operands[0].dtype)
    elif operator := _FLOAT.get(name) or _SIGNED.get(name):
        result = apply(operator, *operands)
        if operator == "mul" and _may_wrap(result):
            raise Unsupported("a product of indices may wrap")
        return result
    raise Unsupported(f"{name} is not supported")


def _position(value: Term) -> Term | None:
    if value.dtype is DType.I64 and value.op == "cast" and value.args[0].dtype is DType.INDEX:
        return value.args[0]
    return index(value) if value.dtype is DType.I64 and value.op == "const" else None


def fold_exactly(node: Term) -> Term:
    """A rewrite rule: the value of float arithmetic on finite constants, where it needs no rounding.

    A test of integers that their ranges decide is a constant too.
    """
    if node.op in ("lt", "le") and node.args[0].dtype.is_integer and node.bounds[0] == node.bounds[1]:
        return const(node.bounds[0], node.dtype)
    known = all(arg.op == "const" and arg.dtype.is_float and math.isfinite(arg.attr) for arg in node.args)
    if not known or node.op not in _EXACT_ON_FRACTIONS:
        return node
    exact = OPERATORS[node.op].numpy(*(Fraction(arg.attr) for arg in node.args))
    folded = const(OPERATORS[node.op].numpy(*(arg.attr for arg in node.args)), node.dtype)
    return folded if folded.attr == exact else node


def divide_sizes(a: Term, b: Term) -> Term | None:
    """The unsigned quotient of two sizes held in i64, which is how frontends infer an extent."""
    dividend, divisor = _position(a), _position(b)
    if dividend is None or divisor is None or min(dividend.bounds[0], divisor.bounds[0]) < 0:
        return None
    return cast(dividend // divisor, DType.I64)


def as_index_arithmetic(node: Term) -> Term:
    """A rewrite rule: `index` is 64 bits wide, so arithmetic on indices held in i64 is index arithmetic."""
    if node.dtype is DType.INDEX and node.op == "cast" and node.args[0].dtype is DType.I64:
        inner = node.args[0]
        if inner.op in ("add", "sub") and any(_position(arg) is not None for arg in inner.args):
            return apply(inner.op, *(as_index_arithmetic(index(arg)) for arg in inner.args))
    if node.op in ("lt", "le", "eq", "ne") and node.args[0].dtype is DType.INDEX:
        return apply(node.op, *map(as_index_arithmetic, node.args))
    operands = node.args[1:] if node.op == "select" else node.args
    positions = [position for position in map(_position, operands) if position is not None]
    if not positions or len(positions) < len(operands):
        return node
    if node.op == "cast":
        return cast(positions[0], node.dtype)
    if node.op == "select":
        # The highest number stands for no position in the search for an extreme's, whose form must stay.
        is_tie = node.args[2].op == "const" and node.args[2].attr == DType.I64.limits[1]
        return node if is_tie else cast(select(node.args[0], *positions), node.dtype)
    if node.op in _EXACT_ON_POSITIONS or (node.op in OPERATORS and OPERATORS[node.op].compares):
        exact = apply(node.op, *positions)
        return node if _may_wrap(exact) else cast(exact, node.dtype)
    return node


def _may_wrap(value: Term) -> bool:
    """Whether arithmetic on positions may pass 64 bits, as a hash does. Indices in the algebra never wrap."""
    if value.dtype is not DType.INDEX:
        return False
    total = 0.0
    for monomial, coefficient in indices.polynomial(value).items():
        bounds = [max(map(abs, atom.bounds)) for atom in monomial]
        known = [bound for bound in bounds if bound <= _MOST_ELEMENTS]
        total += abs(coefficient) * math.prod(known) * (_MOST_ELEMENTS if known != bounds else 1)
    return total > 1 << 63
