"""Scales that a run of the depth shares, as those of weights that are quantized in groups."""

from functools import lru_cache

from symfuse.algebra import Axis, DType, Term
from symfuse.cpu.access import lane_offsets
from symfuse.cpu.plan import Fold


@lru_cache(maxsize=1024)
def scaled(fold: Fold, width: int) -> tuple[Term, Term] | None:
    """The integers and the scale of a horizontal fold's wide factor, if aligned runs this wide share it.

    A run's products are then summed first, and scaled once.
    """
    match fold.factors:
        case _, Term("mul", (a, b), dtype=DType.F32) if fold.horizontal and not fold.atom:
            for values, scale in ((a, b), (b, a)):
                is_whole = values.op == "cast" and values.args[0].dtype.is_integer
                if is_whole and fold.lane in scale.free and _is_steady(scale, fold.lane, width):
                    return values, scale
    return None


def _is_steady(term: Term, lane: Axis, width: int) -> bool:
    if lane not in term.free:
        return True
    if term.dtype is DType.INDEX:
        return lane_offsets(term, lane, width, True) == (0,) * width
    return all(_is_steady(arg, lane, width) for arg in term.args)
