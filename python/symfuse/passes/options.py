"""Pass options: dataclass fields on one side, MLIR's `{a=1 b}` syntax on the other."""

import dataclasses
import math
import re
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from symfuse.errors import UsageError

T = TypeVar("T")

_ENTRY = re.compile(r"""([^\s=]+)(?:=(?:"([^"]*)"|'([^']*)'|\{([^}]*)\}|(\S*)))?(?:\s+|$)""")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def option(
    default: T, *, help: str, choices: Sequence[str] = (), minimum: float | None = None, metavar: str = ""
) -> T:
    """Declare a field of a pass as an option. Its type is int, float, bool or str, with or without None."""
    metadata = {"help": help, "choices": tuple(choices), "minimum": minimum, "metavar": metavar}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Option:
    """One option of a pass. `name` is `field` as a pipeline or a command line spells it."""

    field: str
    type: type
    default: Any
    help: str
    choices: tuple[str, ...]
    minimum: float | None
    metavar: str

    @property
    def name(self) -> str:
        return self.field.replace("_", "-")

    def parse(self, text: str | None) -> Any:
        """Convert the text after `=`, which only a switch may leave out."""
        if text is None:
            if self.type is bool:
                return True
            raise UsageError(f"option '{self.name}' needs a value: {self.help}")
        try:
            return _TRUTHS[text.lower()] if self.type is bool else self.type(text)
        except (KeyError, ValueError):
            raise self._refusal(_EXPECTED[self.type], text) from None

    def check(self, value: Any) -> None:
        if value is None and self.default is None:
            return
        accepted = (int, float) if self.type is float else self.type
        has_the_type = isinstance(value, accepted)
        if not has_the_type or (self.type is float and math.isnan(value)):
            raise self._refusal(_EXPECTED[self.type], value)
        if self.choices and value not in self.choices:
            raise self._refusal(f"one of {', '.join(self.choices)}", value)
        if self.minimum is not None and value < self.minimum:
            raise self._refusal(f"at least {self.minimum:g}", value)

    def format(self, value: Any) -> str:
        text = str(value).lower() if self.type is bool else str(value)
        if re.fullmatch(r"[\w.+/-]+", text):
            return f"{self.name}={text}"
        # MLIR's syntax has no escapes, and finds the end of the options by counting braces.
        if re.search("[{}]", text) or ('"' in text and "'" in text):
            raise self._refusal("free of braces, with one kind of quotation mark at most", value)
        return f"{self.name}='{text}'" if '"' in text else f'{self.name}="{text}"'

    def _refusal(self, expected: str, value: Any) -> UsageError:
        return UsageError(f"option '{self.name}' must be {expected}, not {value!r}")


def options_of(pass_class: Any) -> list[Option]:
    hints = typing.get_type_hints(pass_class)
    options = []
    for field in dataclasses.fields(pass_class):
        members = typing.get_args(hints[field.name]) or (hints[field.name],)
        (kind,) = (member for member in members if member is not type(None))
        options.append(Option(field.name, kind, field.default, **field.metadata))
    return options


def find_option(options: Sequence[Option], name: str) -> Option:
    for candidate in options:
        if name in (candidate.name, candidate.field):
            return candidate
    names = ", ".join(candidate.name for candidate in options)
    raise UsageError(
        f"unknown option '{name}'; " + (f"choose from {names}" if names else "the pass has none")
    )


def parse_options(options: Sequence[Option], text: str) -> dict[str, Any]:
    """Read what stood between a pass's braces into values by field name."""
    values = {}
    rest = text.strip()
    while rest:
        entry = _ENTRY.match(rest)
        if entry is None:
            raise UsageError(f"cannot read the options at {rest!r}; write them as {{name=value name}}")
        name, *spellings = entry.groups()
        known = find_option(options, name)
        values[known.field] = known.parse(next((value for value in spellings if value is not None), None))
        rest = rest[entry.end() :]
    return values


def format_options(options: Sequence[Option], values: Mapping[str, Any]) -> str:
    """The inverse of `parse_options`, leaving out what is at its default."""
    changed = [known for known in options if values[known.field] != known.default]
    return " ".join(known.format(values[known.field]) for known in changed)
