"""What a tensor holds while host code is recorded: a buffer's bytes, or PyTorch calls that are yet to run.

Calls pile up until a kernel needs their result, so that all the work between two launches is one formula.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from symfuse.ptx.plan import View


@dataclass(eq=False)
class Stored:
    """What a buffer held between two steps. If it is read after `is_overwritten`, that is from `copy`."""

    view: View
    is_overwritten: bool = False
    copy: View | None = None


@dataclass(frozen=True, eq=False)
class Call:
    """`run` takes a dense tensor for each operand, and gives dense tensors."""

    run: Callable[..., Sequence[Any]]
    operands: tuple["Content", ...] = ()


@dataclass(frozen=True, eq=False)
class Pending:
    """Result `number` of a call. `fill` is the value of all its elements, where that is known."""

    call: Call
    number: int = 0
    fill: float | None = None


Content = Stored | Pending


def _in_order(contents: Sequence[Content]) -> list[Call | Stored]:
    """Everything that some contents come from, each after what it reads."""
    done: dict[Call | Stored, None] = {}
    stack = [_origin(content) for content in contents]
    while stack:
        operands = stack[-1].operands if isinstance(stack[-1], Call) else ()
        if missing := [origin for origin in map(_origin, operands) if origin not in done]:
            stack += missing
        else:
            done[stack.pop()] = None
    return list(done)


def _origin(content: Content) -> Call | Stored:
    return content.call if isinstance(content, Pending) else content


def stored_in(contents: Sequence[Content]) -> list[Stored]:
    return [origin for origin in _in_order(contents) if isinstance(origin, Stored)]


def replay(contents: Sequence[Content], given: dict[Stored, Any]) -> list[Any]:
    """Run the calls, on real tensors or under a tracer."""
    results: dict[Call, Sequence[Any]] = {}

    def value(content: Content) -> Any:
        return given[content] if isinstance(content, Stored) else results[content.call][content.number]

    for call in _in_order(contents):
        if isinstance(call, Call):
            results[call] = call.run(*map(value, call.operands))
    return list(map(value, contents))
