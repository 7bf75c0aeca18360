"""Finding the stretch of a loop outside which a mask leaves nothing to add."""

from collections.abc import Collection, Sequence

from symfuse.algebra import Axis, Term, apply, index, masks, select, walk
from symfuse.search.work import reductions
from symfuse.sgraph.ir import Carry


def window(axis: Axis, carries: Sequence[Carry], grid: Collection[Axis]) -> tuple[Term, Term] | None:
    meanings = [carry.meaning for carry in carries]
    folds = [fold for fold in reductions(*meanings) if fold.attr == axis]
    # A mask may be -inf only when a run-time condition, the same for all points, says that rows keep a key.
    uniform = {
        node.args[0]: True
        for node in walk(*meanings)
        if node.op == "select" and not node.args[0].free and masks.is_constant(node.args[1], float("-inf"))
        if not any(part.dtype.is_float for part in walk(node.args[0]))
    }
    everything = start, stop = index(0), index(axis.extent)
    for test in dict.fromkeys(test for meaning in meanings for test in masks.comparisons(meaning, axis)):
        if not (found := masks.threshold(test, axis)) or not _is_known_early(found[0], grid):
            continue
        edge, true_above = found
        if edge.free and uniform:
            continue
        for above in (True, False):
            if all(masks.is_neutral(fold, {**uniform, test: true_above == above}) for fold in folds):
                for condition in uniform:
                    edge = select(condition, edge, everything[above])
                if above:
                    stop = _tighter("minimum", stop, edge, everything[1])
                else:
                    start = _tighter("maximum", start, edge, everything[0])
    return None if (start, stop) == everything else (start, stop)


def _is_known_early(edge: Term, grid: Collection[Axis]) -> bool:
    """Whether a block can tell it from its place and from integers that it loads, before its loop starts."""
    is_plain = not any(node.dtype.is_float or node.is_reduction or node.op == "state" for node in walk(edge))
    return is_plain and edge.free <= set(grid)


def _tighter(choose: str, end: Term, edge: Term, loosest: Term) -> Term:
    """Either is right; both together only where that stays affine."""
    if end is loosest or (edge.free and not end.free):
        return edge
    return end if end.free else apply(choose, end, edge)
