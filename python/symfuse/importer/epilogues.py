"""The element-wise work after a contraction, and where in it the result is stored."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from symfuse.algebra import Tensor, indices
from symfuse.importer.accesses import (
    Access,
    bound,
    is_one_selection,
    is_shared_by_a_statistic,
    operand_accesses,
    repeats,
    splits_a_reduction,
    splits_into_heads,
    unswept,
)
from symfuse.importer.nodes import Node, is_indirect


@dataclass(frozen=True)
class Epilogue:
    """A contraction and the element-wise work after it. All its data flows through each of the `gates`.

    It `branches` if the last gate has several users, as a residual stream has.
    """

    members: tuple[Node, ...]
    gates: tuple[Node, ...]
    branches: bool


def epilogue_of(contraction: Node, users: Mapping[Node, Collection[Node]], outputs: set[Node]) -> Epilogue:
    members, gates, pending = [contraction], [contraction], set(users[contraction])
    tensors = {contraction.tensor}
    while pending and members[-1] not in outputs:
        node = min(pending, key=lambda user: (user.position, user.tensor.name))
        pending.remove(node)
        aligned = all(load.args == node.subscripts for load in node.loads if load.attr in tensors)
        if (
            node.reduces
            or node.volume != contraction.volume
            or not (aligned or (node.is_view and not pending))
        ):
            break
        members.append(node)
        tensors.add(node.tensor)
        if not pending:
            gates.append(node)
        pending.update(users[node])
    return Epilogue(
        tuple(members[: members.index(gates[-1]) + 1]), tuple(gates), _branches(contraction, users[gates[-1]])
    )


def _branches(contraction: Node, users: Collection[Node]) -> bool:
    """Scores have several users too, but they feed a maximum, or cost less to compute again than to store."""
    if len(users) < 2 or any(term.op == "max" for user in users for term in user.subterms):
        return False
    depth = indices.volume([term.attr.extent for term in contraction.subterms if term.is_reduction])
    width = _width(contraction)
    return isinstance(width, int) and (not isinstance(depth, int) or 2 * depth > width)


def boundary_in(
    epilogue: Epilogue, accesses: list[Access], by_tensor: Mapping[Tensor, Node], crowded: bool
) -> Node | None:
    """The node of the epilogue to store, given the reads of its last one; None to inline it all."""
    contraction, last = epilogue.gates[0], epilogue.gates[-1]
    reads = defaultdict[Node, dict[Access, None]](dict, {last: dict.fromkeys(accesses)})
    for member in reversed(epilogue.members[1:]):
        for operand, access in operand_accesses(member, reads[member], by_tensor):
            reads[operand][access] = None
    found = unswept(list(reads[contraction]))
    if any(is_indirect(*access.subscripts) for access in found):
        return next(gate for gate in reversed(epilogue.gates) if not gate.is_view)
    if any(splits_a_reduction(access) for access in found):
        return last
    projects = is_projection(contraction, by_tensor)
    is_shared = is_shared_by_a_statistic(found) and (not projects or is_one_selection(found))
    is_repeated = repeats(found) and not is_shared
    if not (crowded or is_repeated or (projects and _stands_alone(epilogue, found))):
        return None
    boundary = contraction
    for gate in epilogue.gates[1:]:
        if not gate.is_view:
            boundary = gate
        elif not gate.is_reshape or (projects and _width(gate) != _width(contraction)):
            break
    return boundary


def _stands_alone(epilogue: Epilogue, accesses: list[Access]) -> bool:
    """Whether a projection is better off as a plain matrix than inside the reductions that read it."""
    if any(access.contracted for access in accesses):
        heads = any(gate.is_reshape and _width(gate) != _width(epilogue.gates[0]) for gate in epilogue.gates)
        return epilogue.branches or heads or any(map(splits_into_heads, accesses))
    # Only a row that is normalized in place can be computed once for all its reads.
    return len(accesses) > 1 and any(
        sum(bool(bound(access, i)) for i in access.subscripts) > 1 for access in accesses
    )


def _width(node: Node) -> object:
    return node.axes[-1].extent if node.axes else 1


def is_projection(contraction: Node, by_tensor: Mapping[Tensor, Node]) -> bool:
    """Whether its operands share no parallel axis, once broadcasts are seen through."""
    shared = set(contraction.axes)
    for load in contraction.loads:
        while (node := by_tensor[load.attr]).is_view:
            load = node.at(load.args)
        if not load.free.issubset(contraction.axes):
            shared &= load.free
    return not shared
