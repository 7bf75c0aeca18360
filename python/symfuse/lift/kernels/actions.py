"""What a kernel does. Unlike the writes of a stage, these run in order, and each sees the one before."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from symfuse.algebra import Axis, Tensor, Term, index, walk
from symfuse.lift.synthesis.facts import TRUE


@dataclass(frozen=True)
class Nest:
    """At each point of `axes` where `guard` holds, an element of `target` becomes `value`.

    The points may run in any order and at once, unless the nest `is_ordered`. Its terms can be computed at
    every point: a load that only the guard keeps inside its array is padded. One that `is_speculative`
    may visit points that the source does not.
    """

    target: Tensor
    axes: tuple[Axis, ...]
    cells: tuple[Term, ...]
    value: Term
    guard: Term = TRUE
    is_ordered: bool = False
    is_speculative: bool = False


@dataclass(frozen=True)
class Assign:
    """Symbols take new values, all at once."""

    symbols: tuple[Term, ...]
    values: tuple[Term, ...]


@dataclass(frozen=True)
class Check:
    """Unless the condition holds, nothing further runs, and the call fails with the message."""

    condition: Term
    message: str


@dataclass(frozen=True)
class For:
    iteration: Term
    count: Term
    body: Actions
    is_parallel: bool = False


@dataclass(frozen=True)
class Repeat:
    head: Actions
    condition: Term
    body: Actions


@dataclass(frozen=True)
class When:
    condition: Term
    body: Actions


Action = Nest | Assign | Check | For | Repeat | When
Actions = tuple[Action, ...]


def all_actions(actions: Actions) -> Iterator[Action]:
    for action in actions:
        yield action
        if isinstance(action, For | Repeat | When):
            yield from all_actions((action.head if isinstance(action, Repeat) else ()) + action.body)


def with_loops(actions: Actions, change: Callable[[For], Actions | None]) -> Actions:
    """What `change` makes of each sequential loop, from the outside. None is to look inside the loop."""

    def changed(action: Action) -> Actions:
        if (
            isinstance(action, For)
            and (found := (action,) if action.is_parallel else change(action)) is not None
        ):
            return found
        if isinstance(action, Repeat):
            action = replace(action, head=with_loops(action.head, change))
        if isinstance(action, For | Repeat | When):
            action = replace(action, body=with_loops(action.body, change))
        return (action,)

    return tuple(new for action in actions for new in changed(action))


def terms_of(action: Action) -> tuple[Term, ...]:
    """Those of the action itself. A target stands as a load of the element that is written."""
    match action:
        case Nest(target, axes, cells, value, guard):
            return (target[cells], value, guard, *(index(axis.extent) for axis in axes))
        case Assign(symbols, values):
            return (*symbols, *values)
        case For(_, count):
            return (count,)
    return (action.condition,)


def nodes_of(*terms: Term) -> list[Term]:
    """Every subterm, with those of the reductions' extents."""
    found = list(walk(*terms))
    extents = [index(node.attr.extent) for node in found if node.is_reduction]
    return [*found, *nodes_of(*extents)] if extents else found
