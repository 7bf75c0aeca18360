"""Turn what the source is meant to satisfy into preconditions, which the lifted function checks."""

from __future__ import annotations

from itertools import product

from symfuse.algebra import DType, Term, index, ordered, replace, walk
from symfuse.lift.statements import Expect, is_intermediate
from symfuse.lift.synthesis.facts import TRUE, Facts, all_of, conjuncts, is_positional
from symfuse.lift.synthesis.simplify import simplify

_MOST_COUNTERS = 4


def follow(hint: Expect, facts: Facts) -> None:
    for claim in conjuncts(hint.condition):
        _assume_natural(claim, facts)
        if hint.about_lengths and not facts.holds(claim):
            _assume_at_corners(claim, facts)
        if hint.refusal is not None and not facts.assume(claim):
            raise hint.refusal


def _assume_natural(claim: Term, facts: Facts) -> None:
    numbers = (node for node in walk(claim) if node.op == "scalar" and node.dtype is DType.INDEX)
    signs = [node >= 0 for node in numbers if not is_intermediate(node.attr) and not facts.holds(node >= 0)]
    if signs and facts.given(*signs).holds(claim):
        for sign in signs:
            facts.assume(sign)


def _counters(term: Term, facts: Facts) -> dict[Term, Term]:
    """The counters of the loops around a term that it uses, each with its trip count."""
    axes = {index(axis): index(axis.extent) for axis in ordered(term.free)}
    return axes | {node: facts.session.counts[node] for node in walk(term) if node in facts.session.counts}


def _assume_at_corners(claim: Term, facts: Facts) -> None:
    """Assume the claim for the first and last iterations, if it follows for those between."""
    # The last tile of an array is meant to be cut short.
    is_tiled = any(node.op == "floordiv" for node in walk(claim, *_counters(claim, facts).values()))
    if is_tiled or not is_positional(claim) or not _counters(claim, facts):
        return
    path = [test for test in sorted(facts.conditions, key=hash) if is_positional(test)]
    corners = ~all_of(test for test in path if _counters(test, facts)) | claim
    while counters := _counters(corners, facts):
        if len(counters) > _MOST_COUNTERS:
            return
        points = product(*((index(0), count - 1) for count in counters.values()))
        corners = all_of(dict.fromkeys(replace(corners, dict(zip(counters, point))) for point in points))
    corners = simplify(corners, facts)
    symbols = (node.attr for node in walk(corners) if node.op in ("size", "scalar"))
    if corners is not TRUE and not any(map(is_intermediate, symbols)) and facts.given(corners).holds(claim):
        facts.assume(corners)
