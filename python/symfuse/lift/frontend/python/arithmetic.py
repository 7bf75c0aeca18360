"""Python's arithmetic. A `bool` is an i1, an `int` an i64 and a `float` an f64."""

import ast

from symfuse.algebra import DType, Term, apply, cast, const
from symfuse.lift import limits
from symfuse.lift.frontend import mathematics
from symfuse.lift.statements import Refusal

_ORDER = DType.BOOL, DType.I64, DType.F64
_PLAIN: dict[type, str] = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul"}
BITWISE: dict[type, str] = {
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "shr",
}  # fmt: skip
_COMPARISONS: dict[type, str] = {
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "lt", ast.GtE: "le", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip


def literal(value: object) -> Term:
    if isinstance(value, complex):
        raise Refusal("complex numbers are not supported")
    if not isinstance(value, int | float):
        raise Refusal(f"{value!r} is not a number")
    if isinstance(value, int) and abs(value) >= 1 << 63:
        raise Refusal("an integer does not fit 64 bits")
    return const(value, {bool: DType.BOOL, int: DType.I64, float: DType.F64}[type(value)])


def join(*dtypes: DType) -> DType:
    """The narrowest type that holds the values of them all."""
    return max(dtypes, key=_ORDER.index)


def common(*values: Term, at_least: DType = DType.I64) -> list[Term]:
    widest = join(at_least, *(value.dtype for value in values))
    return [cast(value, widest) for value in values]


def truth(value: Term) -> Term:
    return value if value.dtype is DType.BOOL else apply("ne", value, 0)


def compare(operator: ast.cmpop, left: Term, right: Term) -> Term:
    if type(operator) not in _COMPARISONS:
        raise Refusal("only comparisons of numbers are supported")
    ordered = (right, left) if isinstance(operator, ast.Gt | ast.GtE) else (left, right)
    return apply(_COMPARISONS[type(operator)], *common(*ordered))


def binary(operator: ast.operator, left: Term, right: Term) -> Term:
    kind = type(operator)
    if kind in (ast.BitAnd, ast.BitOr, ast.BitXor) and left.dtype is right.dtype is DType.BOOL:
        return apply(BITWISE[kind], left, right)
    left, right = common(left, right, at_least=DType.F64 if kind is ast.Div else DType.I64)
    if kind is ast.RShift and not 0 <= right.bounds[0] <= right.bounds[1] < 64:
        # Python shifts by any amount, and the processor only by less than the width.
        right = apply("minimum", right, 63)
    if kind in _PLAIN or kind in BITWISE:
        name = {**_PLAIN, **BITWISE}[kind]
        limits.require_fit(name, (left, right))
        return apply(name, left, right)
    if kind is ast.Div:
        return left / right
    if kind in (ast.FloorDiv, ast.Mod) and left.dtype.is_float:
        return apply("libm_floor_divide" if kind is ast.FloorDiv else "libm_mod", left, right)
    if kind in (ast.FloorDiv, ast.Mod):
        return left // right if kind is ast.FloorDiv else left % right
    if kind is ast.Pow and needs_natural_exponent(left, right):
        return apply("shl", const(1, DType.I64), right)
    if kind is ast.Pow:
        return power(left, right)
    raise Refusal("the operator '@' is not supported")


def needs_natural_exponent(base: Term, exponent: Term) -> bool:
    """Whether this is `2 ** k`, which is an int only if k is not negative."""
    return base is const(2, DType.I64) and exponent.dtype is DType.I64 and exponent.op != "const"


def power(base: Term, exponent: Term) -> Term:
    if base.dtype.is_float or (exponent.op == "const" and exponent.attr < 0):
        return mathematics.power(*common(base, exponent, at_least=DType.F64))
    if exponent.op != "const" or exponent.attr > 64:
        raise Refusal(
            "an integer raised to a power that varies may be an int or a float; make the base a float"
        )
    product = const(1, DType.I64)
    for _ in range(exponent.attr):
        limits.require_fit("mul", (product, base))
        product = base if product.op == "const" and product.attr == 1 else product * base
    return product
