"""What the text of a loop tells before any proof: its counters, and whether it is plainly sequential."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import combinations

from symfuse.algebra import DType, Tensor, Term, apply, tensors_of
from symfuse.lift.statements import (
    ROW,
    Body,
    Copy,
    Declare,
    Fill,
    Refusal,
    Store,
    While,
    flatten,
    modified,
    source_name,
    terms_of,
)
from symfuse.lift.synthesis.facts import TRUE, all_of


def counters(loop: While) -> dict[Tensor, Term]:
    """The integers that each iteration moves once, by a step that the loop leaves alone."""
    stores = Counter(statement.target for statement in flatten((loop,)) if isinstance(statement, Store))
    changed = set(modified((loop,)))
    steps = {
        statement.target: statement.value - statement.target[()]
        for statement in loop.head + loop.body
        if isinstance(statement, Store) and statement.target.dtype is DType.INDEX and not statement.subscripts
    }
    return {
        variable: step
        for variable, step in steps.items()
        if stores[variable] == 1 and changed.isdisjoint(tensors_of(step))
    }


def derived(sources: set[Tensor], body: Body) -> set[Tensor]:
    """The sources, and the numbers that are computed from them."""
    stores = [store for store in flatten(body) if isinstance(store, Store) and not store.subscripts]
    found = set(sources)
    while more := {store.target for store in stores if found & set(tensors_of(store.value))} - found:
        found |= more
    return found


def exchanged(loop: While) -> list[Tensor]:
    """The integers that the loop only ever copies, as it does the pointers of two buffers that it swaps."""
    stores = [
        store for store in flatten((loop,)) if isinstance(store, Store) and store.target.dtype is DType.INDEX
    ]
    computed = {store.target for store in stores if store.value.op != "load" or store.value.args}
    is_row = (store.target for store in stores if source_name(store.target) == ROW)
    return [variable for variable in dict.fromkeys(is_row) if variable not in computed]


def permuted(values: Sequence[Term], initial: Sequence[Term]) -> Term:
    """That each value is one of some distinct constants, and no two are the same."""
    if len(set(initial)) < len(initial):
        return TRUE
    members = (reduce(operator.or_, (apply("eq", value, option) for option in initial)) for value in values)
    return all_of((*members, *(apply("ne", a, b) for a, b in combinations(values, 2))))


def depth(loop: While) -> int:
    depths: dict[int, int] = {}
    for outer in reversed([statement for statement in flatten((loop,)) if isinstance(statement, While)]):
        depths[id(outer)] = 1 + max(
            (depths.get(id(inner), 0) for inner in flatten(outer.head + outer.body)), default=0
        )
    return depths[id(loop)]


def has_loops(body: Body) -> bool:
    return any(isinstance(statement, While) for statement in flatten(body))


def plainly_sequential(loop: While) -> Refusal | None:
    """Spares the proof that fails for a time loop: each iteration reads and then rewrites the same elements.

    A wrong guess costs speed, since the loop then stays as it is.
    """
    inside = loop.head + loop.body
    if sum(has_loops((statement,)) for statement in inside) < 2:
        return None
    moving = derived(set(counters(loop)), inside)
    stores = [store for store in flatten(inside) if isinstance(store, Store) and store.subscripts]
    spread = {store.target for store in stores if moving & set(tensors_of(*store.subscripts))}
    waiting = {store.target for store in stores if store.target.dtype is not DType.INDEX} - spread
    for statement in flatten(inside):
        if isinstance(statement, Store | Fill | Copy | Declare):
            waiting.discard(statement.target)
        read = (statement.source,) if isinstance(statement, Copy) else tensors_of(*terms_of(statement))
        for array in (array for array in read if array in waiting):
            return Refusal(f"each iteration reads '{source_name(array)}' and writes it again", loop.location)
    return None
