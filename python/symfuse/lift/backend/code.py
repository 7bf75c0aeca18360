"""Python source as a graph of expressions. What is used twice, or is long, gets a name."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count

_LONG = 64
_SHORT = 18
_INDENT = "    "

# Python's precedences, loosest first.
CONDITIONAL, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN, ATOM = range(13)
_INFIX = {
    "or": OR, "and": AND, "|": BIT_OR, "^": BIT_XOR, "&": BIT_AND, "<<": SHIFT, ">>": SHIFT,
    "+": SUM, "-": SUM,
    **dict.fromkeys(("*", "/", "//", "%", "@"), PRODUCT),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), COMPARISON),
}  # fmt: skip


@dataclass(frozen=True)
class Code:
    """`template` with `{0}`, `{1}`... for its parts, which must bind as tightly as it `needs`.

    A `cheap` expression is repeated while it is short, and a `fragment`, such as a slice, always.
    A `verbatim` template holds the user's own name. A CHOICE has a condition and two values for parts, and
    evaluates only one of the values.
    """

    template: str
    parts: tuple[Code, ...] = ()
    needs: tuple[int, ...] = ()
    precedence: int = ATOM
    cheap: bool = False
    verbatim: bool = False
    fragment: bool = False
    hint: str = field(default="t", compare=False)
    key: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", hash((self.template, self.parts)))

    def __hash__(self) -> int:
        return self.key


CHOICE = "{1} if {0} else {2}"


def name(text: str) -> Code:
    return Code(text, cheap=True, verbatim=True)


def literal(text: object) -> Code:
    return Code(str(text), precedence=SIGN if str(text).startswith("-") else ATOM, cheap=True)


def fill(template: str, *parts: Code, cheap: bool = False, hint: str = "t") -> Code:
    """A call, a subscript or an attribute. A part that stands before `.` or `[` must be an atom."""
    needs = (
        ATOM if re.search(rf"\{{{place}\}}[.\[]", template) else CONDITIONAL for place in range(len(parts))
    )
    return Code(template, parts, tuple(needs), cheap=cheap and all(part.cheap for part in parts), hint=hint)


def infix(symbol: str, left: Code, right: Code, cheap: bool = False) -> Code:
    level = _INFIX[symbol]
    # Few readers remember how the bitwise operators rank among the others.
    needs = (SIGN, SIGN) if BIT_OR <= level <= SHIFT else (level + (level == COMPARISON), level + 1)
    return Code(f"{{0}} {symbol} {{1}}", (left, right), needs, level, cheap and left.cheap and right.cheap)


def prefix(symbol: str, operand: Code, cheap: bool = False) -> Code:
    level = NOT if symbol == "not " else SIGN
    return Code(f"{symbol}{{0}}", (operand,), (ATOM,), level, cheap and operand.cheap)


def choice(condition: Code, a: Code, b: Code) -> Code:
    return Code(CHOICE, (condition, a, b), (OR, OR, CONDITIONAL), CONDITIONAL)


def unshared(array: Code, owner: Code) -> Code:
    """The same expression, computed anew for its owner: two arrays that are equal now may not stay so."""
    return replace(array, needs=(*array.needs, owner.key))


def listing(parts: Iterable[Code], brackets: str = "") -> Code:
    parts = tuple(parts)
    text = ", ".join(f"{{{place}}}" for place in range(len(parts))) + "," * (
        len(parts) == 1 and brackets == "()"
    )
    return Code(
        brackets[:1] + text + brackets[1:], parts, (CONDITIONAL,) * len(parts), cheap=True, fragment=True
    )


@dataclass(frozen=True)
class Line:
    """A statement, or with a `body` the header of a block."""

    code: Code
    body: tuple[Line, ...] = ()


def is_usable(text: str) -> bool:
    """Whether Python takes a text for a variable of exactly that name."""
    is_reserved = keyword.iskeyword(text) or text == "__debug__"
    return text.isidentifier() and not is_reserved and unicodedata.is_normalized("NFKC", text)


class Names:
    """Hands out identifiers that clash with none in use."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)

    def fresh(self, stem: str) -> str:
        stem = re.sub(r"\W", "_", stem, flags=re.ASCII)
        numbered = (f"{stem}{number}" for number in count(1 + (stem != "t")))
        first = [stem + "_" * (not is_usable(stem))] * (stem != "t")
        chosen = next(option for group in (first, numbered) for option in group if option not in self.taken)
        self.taken.add(chosen)
        return chosen


def render(lines: Iterable[Line], names: Names, spell: Callable[[str], str]) -> list[str]:
    """The statements as indented text. `spell` has the last word on each template."""
    lines = tuple(lines)
    uses: Counter[Code] = Counter()
    text: list[str] = []

    def tally(code: Code) -> None:
        uses[code] += 1
        if uses[code] == 1 or code.fragment:
            for part in code.parts:
                tally(part)

    def tally_lines(block: Iterable[Line]) -> None:
        for line in block:
            for part in line.code.parts:
                tally(part)
            tally_lines(line.body)

    def spelled(code: Code, scope: ChainMap[Code, str], depth: int) -> str:
        parts = [operand(part, needed, scope, depth) for part, needed in zip(code.parts, code.needs)]
        return code.template if code.verbatim else spell(code.template).format(*parts)

    def operand(code: Code, needed: int, scope: ChainMap[Code, str], depth: int) -> str:
        if code in scope:
            return scope[code]
        if code.template == CHOICE and not all(map(_is_simple, code.parts[1:])):
            condition, chosen = operand(code.parts[0], CONDITIONAL, scope, depth), names.fresh(code.hint)
            for header, branch in ((f"if {condition}:", code.parts[1]), ("else:", code.parts[2])):
                text.append(_INDENT * depth + header)
                inner = scope.new_child()
                value = whole(branch, inner, depth + 1)
                text.append(f"{_INDENT * (depth + 1)}{chosen} = {value}")
            scope[code] = chosen
            return chosen
        with_names = inline(code, scope, spell) if code.template == CHOICE else spelled(code, scope, depth)
        repeats = uses[code] > 1 and (not code.cheap or len(with_names) > _SHORT)
        if code.parts and not code.fragment and (repeats or len(with_names) > _LONG):
            scope[code] = names.fresh(code.hint)
            text.append(f"{_INDENT * depth}{scope[code]} = {with_names}")
            return scope[code]
        return with_names if code.precedence >= needed else f"({with_names})"

    def whole(code: Code, scope: ChainMap[Code, str], depth: int) -> str:
        """An expression that is about to be assigned, so that length alone is no reason to name it."""
        if uses[code] > 1 or code.template == CHOICE:
            return operand(code, CONDITIONAL, scope, depth)
        return spelled(code, scope, depth)

    def block(statements: Iterable[Line], scope: ChainMap[Code, str], depth: int) -> None:
        for line in statements:
            parts = [whole(part, scope, depth) for part in line.code.parts]
            text.append(_INDENT * depth + spell(line.code.template).format(*parts))
            block(line.body, scope.new_child(), depth + 1)

    tally_lines(lines)
    block(lines, ChainMap(), 1)
    return text


def inline(code: Code, scope: Mapping[Code, str], spell: Callable[[str], str]) -> str:
    """An expression with no new names, which would be computed whether or not their branch is taken."""
    if code in scope or code.verbatim:
        return scope.get(code, code.template)
    parts = []
    for part, needed in zip(code.parts, code.needs):
        text = inline(part, scope, spell)
        parts.append(text if part in scope or part.precedence >= needed else f"({text})")
    return spell(code.template).format(*parts)


def _is_simple(code: Code, budget: int = 3) -> bool:
    return code.cheap or (
        budget > 0 and all(_is_simple(part, budget - len(code.parts)) for part in code.parts)
    )
