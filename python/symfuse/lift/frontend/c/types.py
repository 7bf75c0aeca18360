"""C's types on a 64-bit Linux machine, and its arithmetic on them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from symfuse.algebra import DType, Term, apply, cast, const, index
from symfuse.lift.statements import Refusal


@dataclass(frozen=True)
class PointerType:
    element: Type


@dataclass(frozen=True)
class ArrayType:
    """A built-in array, or with `by_value` a `std::vector` or `std::array`."""

    element: Type
    length: Term | None = None
    by_value: bool = False


@dataclass(frozen=True)
class ReferenceType:
    """A reference, or with `is_address` a pointer to a structure."""

    element: Type
    is_address: bool = False


@dataclass(frozen=True)
class RecordType:
    fields: tuple[tuple[str, Type], ...]


@dataclass(frozen=True)
class OpaqueType:
    """The type of a field, which is not supported for a `reason`."""

    reason: str


# None is `auto`, `void`, or a template parameter that the value decides.
Type = DType | PointerType | ArrayType | ReferenceType | RecordType | OpaqueType | None

_WIDTHS = 8, 16, 32, 64
NAMED_TYPES: dict[str, DType] = {
    **{
        f"{sign}int{kind}{bits}_t": DType.parse(f"{sign}i{64 if kind == '_fast' and bits > 8 else bits}")
        for sign in ("", "u")
        for kind in ("", "_least", "_fast")
        for bits in _WIDTHS
    },
    **dict.fromkeys(("float", "float32_t"), DType.F32),
    **dict.fromkeys(("double", "float64_t"), DType.F64),
    **dict.fromkeys(("bool", "_Bool"), DType.BOOL),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t", "intmax_t", "off_t"), DType.I64),
    **dict.fromkeys(("size_t", "size_type", "uintptr_t", "uintmax_t"), DType.U64),
    "char": DType.I8,
    "int": DType.I32,
    "uint": DType.U32,
}

_OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr",
    "/": "quotient", "%": "remainder", "<": "lt", "<=": "le", "==": "eq", "!=": "ne",
}  # fmt: skip


def sized_type(words: list[str]) -> DType:
    """The type spelled with `unsigned`, `long` and the like."""
    if "double" in words:
        raise Refusal("'long double' is not supported: no target has it")
    bits = 8 if "char" in words else 16 if "short" in words else 64 if "long" in words else 32
    return DType.parse(f"{'ui' if 'unsigned' in words else 'i'}{bits}")


def layers(declared: Type) -> tuple[int, Type]:
    """The number of dimensions, and the type of an element."""
    rank = 0
    while isinstance(declared, PointerType | ArrayType):
        rank, declared = rank + 1, declared.element
    return rank, declared


def number(spelling: str) -> Term:
    """A numeric literal."""
    word = spelling.lower().replace("'", "")
    if word.startswith(("-", "+")):
        return unary(word[0], number(word[1:]))
    try:
        if "p" in word or (not word.startswith("0x") and re.search(r"[.e]", word)):
            digits = word.rstrip("fl")
            value = float.fromhex(digits) if "p" in word else float(digits)
            return const(value, DType.F32 if word.endswith("f") else DType.F64)
        digits = word.rstrip("ulz")
        whole = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    except (ValueError, OverflowError):
        raise Refusal(f"'{spelling}' is not a number") from None
    suffix = word[len(digits) :]
    for dtype in (DType.I32, DType.U32, DType.I64):
        if dtype.bits == 32 and suffix.strip("u"):
            continue
        allowed = "u" not in suffix if dtype.kind == "signed" else "u" in suffix or digits[0] == "0"
        if allowed and whole <= dtype.limits[1]:
            return const(whole, dtype)
    if whole > DType.U64.limits[1]:
        raise Refusal(f"'{spelling}' does not fit 64 bits")
    return const(whole, DType.U64)


def promote(value: Term) -> Term:
    return cast(value, DType.I32) if not value.dtype.is_float and value.dtype.bits < 32 else value


def common(*values: Term) -> list[Term]:
    """The usual arithmetic conversions."""
    dtypes = (promote(value).dtype for value in values)
    widest = max(dtypes, key=lambda dtype: (dtype.is_float, dtype.bits, dtype.kind == "unsigned"))
    return [cast(value, widest) for value in values]


def truth(value: Term) -> Term:
    if value.op == "cast" and value.args[0].dtype is DType.BOOL:
        return value.args[0]
    return value if value.dtype is DType.BOOL else apply("ne", value, 0)


def position(value: Term) -> Term:
    """An integer as an offset into an array. Addresses wrap, so a huge unsigned offset is a negative one."""
    if value.dtype.is_float:
        raise Refusal("an index must be an integer")
    if value.dtype.kind == "unsigned" and value.dtype.bits >= 32:
        value = cast(value, DType.parse(f"i{value.dtype.bits}"))
    return index(value)


def unary(symbol: str, value: Term) -> Term:
    if symbol in ("!", "not"):
        return ~truth(value)
    value = promote(value)
    if symbol == "-":
        return const(-value.attr, value.dtype) if value.op == "const" else -value
    if symbol != "+" and value.dtype.is_float:
        raise Refusal(f"'{symbol}' needs an integer")
    return value if symbol == "+" else ~value


def binary(symbol: str, left: Term, right: Term) -> Term:
    if symbol in (">", ">="):
        return binary(symbol.replace(">", "<"), right, left)
    if symbol not in _OPERATORS:
        raise Refusal(f"the operator '{symbol}' is not supported")
    if symbol in ("&", "|", "^", "<<", ">>", "%") and (left.dtype.is_float or right.dtype.is_float):
        raise Refusal(f"'{symbol}' needs integers")
    if symbol in ("&", "|", "^") and left.dtype is right.dtype is DType.BOOL:
        return promote(apply(_OPERATORS[symbol], left, right))
    if symbol in ("<<", ">>"):
        return apply(_OPERATORS[symbol], promote(left), cast(right, promote(left).dtype))
    left, right = common(left, right)
    return apply("div" if symbol == "/" and left.dtype.is_float else _OPERATORS[symbol], left, right)
