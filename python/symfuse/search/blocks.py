"""Building the block level of a kernel from what it stores and how its axes are mapped."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from symfuse.algebra import (
    Axis,
    Definition,
    Tensor,
    Term,
    cast,
    ordered,
    reduce,
    replace,
    rewrite,
    size,
    ties,
    walk,
)
from symfuse.search.repair import Carries, carry_with_repair
from symfuse.search.windows import window
from symfuse.search.work import Extents, carriable, reductions
from symfuse.sgraph.ir import Kernel, Loop, Split

Stores = tuple[Definition, ...]

PART = "part"
"""The name of the axis along which a split reduction's partial results lie."""


@dataclass(frozen=True)
class Mapping:
    """Which axes the grid and the loops split; a block holds the others whole.

    Reductions over `looped` axes become carries. `walked` is an axis of the stores that a last loop writes.
    With `online`, dependent reductions share a loop wherever a repair can be derived.
    """

    grid: tuple[Axis, ...]
    looped: frozenset[Axis]
    walked: Axis | None = None
    online: bool = False


@dataclass(frozen=True)
class Pass:
    """A loop, and the value after it of each reduction that it computes, which may mention the others."""

    loop: Loop
    finals: dict[Term, Term]


def dimensions_match(stores: Stores, mapping: Mapping) -> bool:
    """A state cannot have an axis that a loop walks: no block holds all of such an axis."""
    sequential = mapping.looped | ({mapping.walked} if mapping.walked else set())
    folds = [fold for fold in carriable(*(store.term for store in stores)) if fold.attr in mapping.looped]
    held = {axis for store in stores for axis in store.axes}
    can_carry = all(
        not fold.free & sequential
        and all(inner.attr != fold.attr or inner in folds for inner in reductions(fold))
        for fold in folds
    )
    return can_carry and not held & mapping.looped


def passes(stores: Stores, mapping: Mapping) -> list[Pass]:
    """Order the looped reductions into as few loops as their dependencies allow."""
    pending = [fold for fold in carriable(*(store.term for store in stores)) if fold.attr in mapping.looped]
    needs = {fold: set(reductions(fold.args[0])) & set(pending) for fold in pending}
    values: dict[Term, Term] = {}
    names, result = count(), []
    while pending:
        ready = [fold for fold in pending if needs[fold] <= values.keys()]
        axis = min(
            (f.attr for f in ready), key=lambda axis: sum(f.attr == axis and f not in ready for f in pending)
        )
        carries = Carries(axis, names)
        finals: dict[Term, Term] = {}
        unfinished: dict[Term, Term] = {}
        for fold in pending:
            if fold.attr != axis or not needs[fold] <= values.keys() | finals.keys():
                continue
            known = replace(fold, values)
            if fold in ready:
                finals[fold] = carries.add(known)
            elif mapping.online and (final := carry_with_repair(known, unfinished, carries)) is not None:
                finals[fold] = replace(final, unfinished)
            else:
                continue
            unfinished[known] = fold
        kept = tuple(carries.by_meaning.values())
        result.append(Pass(Loop(axis, kept, window=window(axis, kept, mapping.grid)), finals))
        _settle(finals, values)
        pending = [fold for fold in pending if fold not in finals]
    return result


def _settle(finals: dict[Term, Term], values: dict[Term, Term]) -> None:
    """Add a loop's results to `values`, in terms of states alone."""
    for fold, final in finals.items():
        values[fold] = rewrite(replace(final, values), ties.without_self_tests)


def fused(stores: Stores, mapping: Mapping, loops: Sequence[Pass]) -> Kernel:
    """One kernel that does it all."""
    values: dict[Term, Term] = {}
    for other in loops:
        _settle(other.finals, values)
    written = [Definition(s.tensor, s.axes, cast(replace(s.term, values), s.tensor.dtype)) for s in stores]
    walking = tuple(store for store in written if mapping.walked in store.axes)
    last = (Loop(mapping.walked, stores=walking),) if mapping.walked else ()
    return Kernel(
        mapping.grid, (*(loop.loop for loop in loops), *last), tuple(s for s in written if s not in walking)
    )


def split(
    stores: Stores, mapping: Mapping, loops: Sequence[Pass], extents: Extents
) -> tuple[Kernel, Stores] | None:
    """Share the busiest loop out over the grid: the kernel of partial results, and the rest."""

    def busyness(walked: Pass) -> float:
        return sum(map(extents.work, walk(*(carry.update for carry in walked.loop.carries))))

    chosen = max(loops, key=busyness)
    needed = _with_prerequisites(chosen.loop, [loop.loop for loop in loops[: loops.index(chosen)]])
    if any(loop.axis == chosen.loop.axis for loop in needed[:-1]):
        return None
    stem = stores[0].tensor.name
    part = Axis(PART, size(f"{stem}_parts"))
    partials = []
    for carry in chosen.loop.carries:
        axes = (*mapping.grid, *ordered(carry.state.free - set(mapping.grid)))
        # A row's statistic is read for all parts at once, by every block that combines a piece of the row.
        is_statistic = any(other.state.free - set(axes) for other in chosen.loop.carries)
        axes = (*axes, part) if is_statistic else (part, *axes)
        tensor = Tensor(f"{stem}_{carry.state.attr}", tuple(axis.extent for axis in axes), carry.state.dtype)
        partials.append(Definition(tensor, axes, carry.state))
    # A state that lacks a grid axis is stored for each of its indices alike, so any one of them may be read.
    loads = {
        store.term: store.tensor[
            tuple(axis if axis in store.term.free | {part} else 0 for axis in store.axes)
        ]
        for store in partials
    }
    values: dict[Term, Term] = {}
    for fold, final in chosen.finals.items():
        values[fold] = reduce(fold.op, part, replace(final, loads | values))
    rest = tuple(Definition(store.tensor, store.axes, replace(store.term, values)) for store in stores)
    if any(node.op == "state" for node in walk(*(store.term for store in rest))):
        return None
    return Kernel((*mapping.grid, part), tuple(needed), tuple(partials), Split(chosen.loop.axis, part)), rest


def _with_prerequisites(last: Loop, earlier: list[Loop]) -> list[Loop]:
    needed = [last]
    for loop in reversed(earlier):
        used = set(walk(*(carry.update for later in needed for carry in later.carries)))
        if any(carry.state in used for carry in loop.carries):
            needed.insert(0, loop)
    return needed
