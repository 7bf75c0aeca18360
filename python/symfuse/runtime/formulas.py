"""Integers that record what is computed from them, so that one run of a host program serves many sizes.

A `Tape` becomes a Python function of the sizes. Wherever the run looked at a value to choose its way, the
function checks that it would choose the same, and returns None if not.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

_SPELLINGS = {
    **{"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "lshift": "<<", "rshift": ">>"},
    **{"and": "&", "or": "|", "xor": "^"},
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_NEUTRAL = {"+": 0, "*": 1}


class Tape:
    def __init__(self) -> None:
        self.functions: dict[str, Callable[..., Any]] = {}
        self._lines: dict[str, None] = {}
        self._known: dict[str, Formula] = {}

    def variables(self, values: Sequence[int]) -> list["Formula"]:
        return [Formula(self, f"given[{place}]", value) for place, value in enumerate(values)]

    def record(self, text: str, value: Any) -> "Formula":
        if text not in self._known:
            self._known[text] = Formula(self, f"t{len(self._known)}", value)
            self._lines[f"{self._known[text]} = {text}"] = None
        return self._known[text]

    def rely_on(self, condition: str) -> None:
        self._lines[f"if not ({condition}): return None"] = None

    def source(self, results: Sequence["Formula"]) -> str:
        """The function `evaluate(given)`, which needs `functions` among its globals."""
        return "\n ".join(["def evaluate(given):", *self._lines, f"return {list(results)}"])


class Formula:
    """A number whose `value` is known for this run only."""

    def __init__(self, tape: Tape, name: str, value: Any) -> None:
        self.tape, self.name, self.value = tape, name, value

    def __repr__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        self.tape.rely_on(self.name if self.value else f"not {self}")
        return bool(self.value)

    def __index__(self) -> int:
        self.tape.rely_on(f"{self} == {self.value}")
        return int(self.value)

    def __neg__(self) -> "Formula":
        return self.tape.record(f"-{self}", -self.value)

    def __abs__(self) -> "Formula":
        return self.tape.record(f"abs({self})", abs(self.value))

    def to_bytes(self, length: int, _order: str) -> "Packed":
        return Packed(self, length)


@dataclass(frozen=True)
class Packed:
    """The low bytes of a formula."""

    number: Formula
    length: int


def value_of(number: Any) -> Any:
    """The value in this run, which nothing then relies on."""
    return number.value if isinstance(number, Formula) else number


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The arguments are formulas, integers, floats or strings."""
    result = function(*map(value_of, arguments))
    if not (tapes := [argument.tape for argument in arguments if isinstance(argument, Formula)]):
        return result
    tapes[0].functions[function.__name__] = function
    spelled = (f"float('{it}')" if isinstance(it, float) else repr(it) for it in arguments)
    return tapes[0].record(f"{function.__name__}({', '.join(spelled)})", result)


def chosen(condition: Any, first: Any, second: Any) -> Any:
    """Through `call`, a choice that the tape does not rely on."""
    return first if condition else second


def _method(name: str, spelling: str, is_reflected: bool) -> Callable[[Formula, Any], Any]:
    meaning = getattr(operator, f"__{name}__")

    def method(self: Formula, other: Any) -> Any:
        if not isinstance(other, int | Formula):
            return NotImplemented
        if isinstance(other, int) and other == _NEUTRAL.get(spelling):
            return self
        left, right = (other, self) if is_reflected else (self, other)
        if left is right and name in _COMPARISONS:
            return meaning(0, 0)
        return self.tape.record(f"{left} {spelling} {right}", meaning(value_of(left), value_of(right)))

    return method


for _name, _spelling in (_SPELLINGS | _COMPARISONS).items():
    setattr(Formula, f"__{_name}__", _method(_name, _spelling, False))
    if _name in _SPELLINGS:
        setattr(Formula, f"__r{_name}__", _method(_name, _spelling, True))
