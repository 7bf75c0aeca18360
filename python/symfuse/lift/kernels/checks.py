"""The checks of sizes leave the loops, whose nests then follow each other with no pause."""

from __future__ import annotations

from dataclasses import replace

from symfuse.algebra import Term
from symfuse.lift.kernels.actions import Action, Actions, Check, For, with_loops
from symfuse.lift.kernels.layout import Layout


def checks_first(actions: Actions, layout: Layout, around: frozenset[Term] = frozenset()) -> Actions:
    """A call that fails returns nothing, so a check that reads no data may run for all iterations first."""

    def parted(loop: For) -> Actions:
        iterations = around | {loop.iteration}
        body = checks_first(loop.body, layout, iterations)
        early = tuple(action for action in body if _is_of_sizes(action, layout, iterations))
        rest = tuple(action for action in body if action not in early)
        return tuple(replace(loop, body=part) for part in (early, rest) if part)

    return with_loops(actions, parted)


def _is_of_sizes(action: Action, layout: Layout, iterations: frozenset[Term]) -> bool:
    if isinstance(action, For) and layout.is_on_host(action.count, iterations):
        return all(_is_of_sizes(inner, layout, iterations | {action.iteration}) for inner in action.body)
    return isinstance(action, Check) and layout.is_on_host(action.condition, iterations)
