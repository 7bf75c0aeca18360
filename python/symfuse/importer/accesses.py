"""Where the terms of stored values would read a value, and what inlining it there would cost."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from symfuse.algebra import Axis, Tensor, Term, indices, walk
from symfuse.importer.nodes import Node, is_indirect

_PLACING = ("tensor.concat", "tensor.insert_slice", "tensor.pad")


class Access(NamedTuple):
    """A read of a node by the term of the stored node `root`, perhaps inside a contraction.

    A `placed` read fills only part of a larger tensor, but a term would compute it at every element.
    """

    root: Node
    subscripts: tuple[Term, ...]
    contracted: bool = False
    placed: bool = False


def operand_accesses(
    node: Node, accesses: Iterable[Access], by_tensor: Mapping[Tensor, Node]
) -> list[tuple[Node, Access]]:
    return [
        (
            by_tensor[term.attr],
            Access(
                access.root,
                term.args,
                access.contracted or node.contracts,
                access.placed or _places(node, term),
            ),
        )
        for access in accesses
        for term in walk(node.at(access.subscripts))
        if term.op == "load"
    ]


def _places(node: Node, load: Term) -> bool:
    """Whether the node puts the loaded tensor into a result that it may fill no more than half of."""
    if node.op is None or node.op.name not in _PLACING:
        return False
    part = indices.volume(load.attr.shape)
    return not (isinstance(part, int) and isinstance(node.volume, int) and 2 * part > node.volume)


def unswept(accesses: list[Access]) -> list[Access]:
    """Without the reads through an index that another read passes over, and so can pick up on its way."""

    def covers(other: Access, access: Access) -> bool:
        pairs = [(own, at) for own, at in zip(access.subscripts, other.subscripts) if own is not at]
        is_swept = all(is_indirect(own) and at.op == "axis" and bound(other, at) for own, at in pairs)
        return (
            other.root is access.root and len(pairs) == 1 and is_swept and not is_indirect(*other.subscripts)
        )

    return [access for access in accesses if not any(covers(other, access) for other in accesses)]


def bound(access: Access, term: Term) -> set[Axis]:
    return set(term.free).difference(access.root.axes)


def splits_a_reduction(access: Access) -> bool:
    divisions = (term for term in walk(*access.subscripts) if term.op in ("floordiv", "mod"))
    return access.contracted and any(bound(access, term) for term in divisions)


def splits_into_heads(access: Access) -> bool:
    moving = [subscript for subscript in access.subscripts if subscript.free]
    return access.contracted and any(
        (len(subscript.free) > 1 or subscript.op != "axis")
        and (subscript is moving[-1] or bound(access, subscript))
        for subscript in moving
    )


def repeats(accesses: list[Access]) -> bool:
    """Whether the reads need several copies of a contraction. One row under two names is one copy."""
    if len({access.root for access in accesses}) > 1 or any(access.placed for access in accesses):
        return True
    contracted = any(access.contracted for access in accesses)
    renamed = 0
    for column in zip(*(access.subscripts for access in accesses), strict=True):
        if len(set(column)) == 1:
            continue
        ranges = sorted(subscript.bounds for subscript in column)
        if all(before[1] < after[0] for before, after in pairwise(ranges)):
            # Separate slices, such as the halves of a packed gate, share no work.
            return False
        renamed += 1
        parallel = {subscript for subscript in column if not bound(accesses[0], subscript)}
        if any(subscript.op != "axis" for subscript in column) or len(parallel) > (0 if contracted else 1):
            return True
    return renamed > 1


def is_shared_by_a_statistic(accesses: list[Access]) -> bool:
    """Whether two results reduce the same rows, and one is a statistic of them: one loop can serve both."""
    roots = {access.root: [other for other in accesses if other.root is access.root] for access in accesses}
    reduced = all(any(bound(access, subscript) for subscript in access.subscripts) for access in accesses)
    statistic = any(not any(access.contracted for access in own) for own in roots.values())
    return len(roots) == 2 and reduced and statistic and not any(map(repeats, roots.values()))


def is_one_selection(accesses: list[Access]) -> bool:
    """Whether the results are the best elements of each row and their positions, or others as alike."""
    first, *others = (access.root.tensor for access in accesses)
    is_alike = all(other.shape == first.shape for other in others) and any(
        other.dtype.is_float != first.dtype.is_float for other in others
    )
    return is_alike and not any(access.contracted for access in accesses)
