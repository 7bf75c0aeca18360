"""Proof that a loop computes what its carries claim, for any tiling of any length."""

from symfuse.algebra import (
    REDUCTIONS,
    Axis,
    DType,
    Tensor,
    Term,
    apply,
    cast,
    identity,
    index,
    masks,
    ordered,
    reduce,
    replace,
    rewrite,
    scalar,
    select,
    walk,
)
from symfuse.prove.normal import Normalizer
from symfuse.prove.smt import Theory
from symfuse.prove.ties import carries_ties
from symfuse.sgraph.ir import Carry, Loop, Obligation


class NotProved(Exception):
    """An obligation that was refuted, or on which a solver gave up."""

    stage = "the proof"


def _limited(reduction: Term, member: Term) -> Term:
    body, neutral = reduction.args[0], identity(reduction.op, reduction.dtype)
    kept = cast(member, body.dtype) * body if reduction.op == "sum" else select(member, body, neutral)
    return reduce(reduction.op, reduction.attr, kept)


def restricted(term: Term, axis: Axis, *members: Term) -> Term:
    """The term with its reductions over an axis taking only the indices of some disjoint sets."""

    def restrict(node: Term) -> Term:
        if not node.is_reduction or node.attr != axis:
            return node
        if not REDUCTIONS[node.op].operator:
            raise NotProved(f"no loop can carry {node.op} along {axis.name}")
        total = identity(node.op, node.dtype)
        for position, member in enumerate(members):
            share = _limited(node, member)
            total = apply(REDUCTIONS[node.op].operator, total, share) if position else share
        return total

    return rewrite(term, restrict)


def prove_loop(loop: Loop) -> list[Obligation]:
    """By induction on the tiles: each state starts as its meaning over nothing, and each step keeps it so."""
    axis, normal = loop.axis, Normalizer()
    seen, tile = (Tensor(name, (axis.extent,), DType.BOOL)[axis] for name in ("!seen", "!tile"))
    before = {carry.state: restricted(carry.meaning, axis, seen) for carry in loop.carries}
    obligations = []
    for carry in loop.carries:
        name = carry.state.attr
        if not carry.meaning.free <= carry.state.free or any(node in before for node in walk(carry.meaning)):
            raise NotProved(f"the meaning of {name} uses more than the state's axes and earlier loops")
        if not normal.equal(carry.initial, restricted(carry.meaning, axis)):
            raise NotProved(f"{name} does not start as its meaning over no elements")
        if carries_ties(carry, loop):
            obligations.append(Obligation(f"{name} keeps its invariant along {axis.name}", "induction, Z3"))
            continue
        plain = _is_plain(carry, axis)
        stepped = replace(restricted(carry.update, axis, tile), before)
        if not plain and not normal.equal(stepped, restricted(carry.meaning, axis, seen, tile)):
            raise NotProved(f"a step along {axis.name} does not keep {name} equal to its meaning")
        if not plain and not _repair_holds(carry, loop):
            raise NotProved(
                f"Z3 does not show that the repair of {name} carries each old term to the new one"
            )
        method = "associativity" if plain else "Z3 and normal form"
        obligations.append(
            Obligation(f"{name} keeps its invariant along {axis.name}", f"induction, {method}")
        )
    if loop.window:
        _prove_window(loop, *loop.window)
        obligations.append(Obligation(f"no index of {axis.name} outside the window changes a state", "Z3"))
    return obligations


def _is_plain(carry: Carry, axis: Axis) -> bool:
    """Whether the update folds the tile's share of one reduction into the state, with no repair."""
    meaning = carry.meaning
    over_axis = [node for node in walk(meaning) if node.is_reduction and node.attr == axis]
    return over_axis == [meaning] and carry.update is apply(
        REDUCTIONS[meaning.op].operator, carry.state, meaning
    )


def _repair_holds(carry: Carry, loop: Loop) -> bool:
    """One index at a time, with the old and the new statistic as free numbers. Sums follow by linearity."""
    if carry.update.op != "add" or any(other.meaning.op not in REDUCTIONS for other in loop.carries):
        return False
    repaired, fresh = carry.update.args
    if fresh.op != "sum":
        return False
    states = {other.meaning: other.state for other in loop.carries}
    old = {other.state: replace(other.meaning.args[0], states) for other in loop.carries}
    running = set(old)
    opaque: dict[Term, Term] = {}

    def abstract(term: Term) -> None:
        moves = any(node in running for node in walk(term))
        if moves and loop.axis in term.free:
            for arg in term.args:
                abstract(arg)
        elif term.op != "const":
            opaque.setdefault(term, scalar(f"v{len(opaque)}", term.dtype))

    for term in (fresh.args[0], old[carry.state]):
        abstract(term)
    elements = {state: replace(body, opaque) for state, body in old.items()}
    theory = Theory()
    claim = theory(replace(repaired, elements | opaque)) == theory(replace(fresh.args[0], opaque))
    return theory.proves(claim, theory.exp_laws())


def _prove_window(loop: Loop, start: Term, stop: Term) -> None:
    """On each side of the window, Z3 decides the masks; under them, every element must be neutral."""
    axis, theory = loop.axis, Theory()
    meanings = [carry.meaning for carry in loop.carries]
    reductions = [node for node in walk(*meanings) if node.is_reduction and node.attr == axis]
    tests = [
        node
        for node in walk(*meanings)
        if node.dtype is DType.BOOL
        and not any(part.dtype.is_float or part.is_reduction for part in walk(node))
    ]
    ranges = [theory.in_range(other) for other in ordered(start.free | stop.free | {axis})]
    for outside in (index(axis) < start, index(axis) >= stop):
        assumptions = [*ranges, theory(outside)]
        if theory.proves(theory(~outside), ranges):
            continue
        truths = {
            test: truth
            for test in tests
            for truth in (True, False)
            if theory.proves(theory(test) == truth, assumptions)
        }
        if not all(masks.is_neutral(reduction, truths) for reduction in reductions):
            raise NotProved(f"indices of {axis.name} outside the window may change a state")
