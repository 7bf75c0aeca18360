"""Top-k. Along its axis, `nth[k](ranked(x[k], j))` is the element of rank j, and `argnth` its position.

Rank 0 is the greatest, and rank -1 the least. NaN is greater than every number. From either end, the earlier
of two equal elements comes first.
"""

from typing import NamedTuple

import numpy as np

from symfuse.algebra.build import apply, cast, index, reduce
from symfuse.algebra.dtypes import DType
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.terms import Axis, Term

MOST_RANKS = 256
"""Taking in an element costs time in proportion to the ranks that are kept."""


class Ranking(NamedTuple):
    """`slot` counts the ranks from their end. With none, only the first is asked for."""

    element: Term
    slot: Axis | None
    descending: bool


def nth(name: str, axis: Axis, element: Term, slot: Term, descending: bool) -> Term:
    """The element must be of a signed type that holds every rank."""
    return reduce(
        name, axis, apply("ranked", element, cast(slot if descending else -1 - slot, element.dtype))
    )


def is_ranking(term: Term) -> bool:
    return term.is_reduction and REDUCTIONS[term.op].ranks


def ranking(term: Term) -> Ranking | None:
    """The parts of a term that asks for all the first few ranks."""
    if not is_ranking(term) or term.args[0].op != "ranked":
        return None
    element, rank = term.args[0].args
    rank = index(int(rank.attr)) if rank.op == "const" else rank.args[0] if rank.op == "cast" else rank
    for descending, slot in ((True, rank), (False, -1 - rank)) if rank.dtype is DType.INDEX else ():
        if slot is index(0):
            return Ranking(element, None, descending)
        if slot.op == "axis" and slot.bounds[1] < MOST_RANKS and slot.attr not in element.free | {term.attr}:
            return Ranking(element, slot.attr, descending)
    return None


def pick(name: str, rows: np.ndarray, positions: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """In NumPy, along the last dimension of `rows`. A rank past the end gives the last."""
    if not (length := rows.shape[-1]):
        return np.zeros(np.broadcast_shapes(rows.shape[:-1], ranks.shape))
    ranks = np.rint(ranks).astype(np.int64)[..., None]
    rising = np.argsort(rows, -1, kind="stable")
    falling = length - 1 - np.argsort(rows[..., ::-1], -1, kind="stable")[..., ::-1]
    slots = np.where(ranks < 0, -1 - ranks, ranks).clip(0, length - 1)
    chosen = np.where(ranks < 0, *(np.take_along_axis(order, slots, -1) for order in (rising, falling)))
    return (np.take_along_axis(rows, chosen, -1) if name == "nth" else positions[chosen])[..., 0]
