"""Which values are stored. Everything else is inlined into the terms of its users.

This is where the search starts: it cuts terms into kernels, and joins definitions where that saves much work.
A value is inlined unless that would repeat a contraction or tangle its axes with its user's.
The nodes are visited from last to first, each with the places where the stored values read it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from symfuse.algebra import OPERATORS, Axis, DType, Tensor, Term, indices, scans, walk
from symfuse.algebra.jumps import may_jump
from symfuse.importer import quantized
from symfuse.importer.assemble import inlined
from symfuse.importer.barriers import barriers
from symfuse.importer.nodes import Node, is_indirect

_TERM_OPERATIONS = 160
# The prover and the back ends recurse on a term, so its height must not grow with the program's length.
_TERM_HEIGHT = 56
_TERM_CONTRACTIONS = 6
# A CUDA kernel takes 16 tensors at most, and one is its result.
TERM_TENSORS = 15
_COPIES_IN_A_TERM = 8
_TERMS_THAT_REPEAT_WORK = 4
_COSTLY = 12
_PLACING = ("tensor.concat", "tensor.insert_slice", "tensor.pad")


class Access(NamedTuple):
    """A read of a node by the term of the stored node `root`, perhaps inside a contraction.

    A `placed` read fills only part of a larger tensor, but a term would compute it at every element.
    """

    root: Node
    subscripts: tuple[Term, ...]
    contracted: bool = False
    placed: bool = False


@dataclass(frozen=True)
class Epilogue:
    """A contraction and the element-wise work after it. All its data flows through each of the `gates`.

    It `branches` if the last gate has several users, as a residual stream has.
    """

    members: tuple[Node, ...]
    gates: tuple[Node, ...]
    branches: bool


def choose_stored(
    nodes: list[Node], by_tensor: Mapping[Tensor, Node], outputs: set[Node], turned: Collection[Node] = ()
) -> list[Node]:
    """The nodes to store, in order: the outputs, and those that are better not inlined.

    Each of the `turned` is a transpose that is stored in its operand's place.
    """
    users: dict[Node, dict[Node, None]] = defaultdict(dict)
    for node in nodes:
        for load in node.loads:
            users[by_tensor[load.attr]][node] = None
    forced = barriers(nodes, by_tensor, users, turned)
    for node in nodes:
        if node.sliding_loads or any(map(scans.prefix, node.subterms)):
            epilogue = _epilogue(_summed(node, users, by_tensor), users, outputs | forced)
            # A causal convolution is padded on both sides, and then cut.
            after = [user.op and user.op.name for user in users[epilogue.gates[-1]]]
            is_in_order = all(gate.is_reshape for gate in epilogue.gates if gate.is_view)
            if (
                node.sliding_loads
                and is_in_order
                and after == ["tensor.extract_slice"]
                and epilogue.gates[-1] not in outputs | forced
            ):
                (part,) = users[epilogue.gates[-1]]
                epilogue = _epilogue(part, users, outputs | forced)
                forced.add(next((gate for gate in reversed(epilogue.gates) if not gate.is_view), part))
                continue
            forced |= set() if epilogue.gates[-1] in outputs else _finished(epilogue, users, by_tensor)
    in_bytes = _widened_operands(nodes, users, by_tensor) | quantized.sources(nodes, by_tensor, turned)
    forced = {source for node in forced if (source := in_bytes.get(node, node)).term is not None}
    outputs = outputs | (forced - {operand for node in turned for operand in node.reads})
    ending: dict[Node, list[Epilogue]] = defaultdict(list)
    for node in nodes:
        if node.contracts:
            epilogue = _epilogue(node, users, outputs)
            ending[epilogue.gates[-1]].append(epilogue)

    normalized, streams = set[Node](), set[Node]()
    for node in nodes:
        if not node.contracts and (node.reduces or not normalized.isdisjoint(node.reads)):
            normalized.add(node)

    stored, decisive = set(outputs), _decisive(nodes, users)
    accesses = defaultdict[Node, dict[Access, None]](dict)
    operations, contractions = Counter[Node](), Counter[Node]()
    loaded = defaultdict[Node, set[Node]](set)
    above = Counter[Node]()
    for node in reversed(nodes):
        found = list(accesses.pop(node, ()))
        if not found and node not in stored:
            continue
        if node not in stored:
            crowded = any(
                contractions[access.root] >= _TERM_CONTRACTIONS or access.root in streams for access in found
            )
            for epilogue in ending[node]:
                if boundary := _boundary(epilogue, found, by_tensor, crowded):
                    stored.add(boundary)
            operands = {by_tensor[load.attr] for load in node.loads}
            wide = any(len((loaded[access.root] | operands) - {node}) > TERM_TENSORS for access in found)
            tall = node.loads and node.height and above[node] + node.height > _TERM_HEIGHT
            if wide or tall or _is_too_much(node, found, operations):
                stored.add(node)
            if node in decisive and _sums(node) and _copies_could_differ(node, _unswept(found)):
                stored.add(node)
            if node not in stored and _is_stream(node, found, node in normalized):
                stored.add(node)
                streams.add(node)
        if node in stored and node in in_bytes and node not in outputs:
            stored.remove(node)
            stored.add(in_bytes[node])
        if node in stored:
            found = [Access(node, node.subscripts)]
        for root, _ in {access[:2] for access in found}:
            operations[root] += _operations(node)
            contractions[root] += node.contracts
            loaded[root].discard(node)
        for operand, access in _operand_accesses(node, found, by_tensor):
            accesses[operand][access] = None
            loaded[access.root].add(operand)
            above[operand] = max(above[operand], node.height + (0 if node in stored else above[node]))
    return [node for node in nodes if node in stored]


def _widened_operands(
    nodes: list[Node], users: Mapping[Node, Collection[Node]], by_tensor: Mapping[Tensor, Node]
) -> dict[Node, Node]:
    """Each f32 copy of computed 16-bit floats that only contractions read, with the node to store instead."""
    found = {}
    for node in nodes:
        match node.term:
            case Term("cast", (Term("load", dtype=DType.F16 | DType.BF16) as load,), dtype=DType.F32):
                source = by_tensor[load.attr]
                is_computed = source.term is not None and not source.is_view and load.args == node.subscripts
                if is_computed and all(user.contracts for user in users[node]):
                    found[node] = source
    return found


def _summed(scan: Node, users: Mapping[Node, Collection[Node]], by_tensor: Mapping[Tensor, Node]) -> Node:
    """The recurrence whose weights a running product is, or else the node itself."""
    node = scan
    while scan.term is not None and scan.term.op == "prod" and len(users[node]) == 1:
        (node,) = users[node]
        if node.reduces:
            # Its operands have one dimension less, and only positions are needed of anything else.
            data = {n for n in by_tensor.values() if n.tensor.dtype.is_float and len(n.axes) < len(scan.axes)}
            return node if scans.prefix(inlined(node, by_tensor, data)) else scan
    return scan


def _finished(
    epilogue: Epilogue, users: Mapping[Node, Collection[Node]], by_tensor: Mapping[Tensor, Node]
) -> set[Node]:
    """Where a window's or a scan's result is stored. A depthwise convolution may feed a product directly."""
    first, last = epilogue.gates[0], epilogue.gates[-1]
    is_depthwise = first.contracts and not _is_projection(first, by_tensor)
    if is_depthwise and [user.contracts and not user.sliding_loads for user in users[last]] == [True]:
        return set()
    return {next(gate for gate in reversed(epilogue.gates) if not gate.is_view)}


def _unswept(accesses: list[Access]) -> list[Access]:
    """Without the reads through an index that another read passes over, and so can pick up on its way."""

    def covers(other: Access, access: Access) -> bool:
        pairs = [(own, at) for own, at in zip(access.subscripts, other.subscripts) if own is not at]
        is_swept = all(is_indirect(own) and at.op == "axis" and _bound(other, at) for own, at in pairs)
        return (
            other.root is access.root and len(pairs) == 1 and is_swept and not is_indirect(*other.subscripts)
        )

    return [access for access in accesses if not any(covers(other, access) for other in accesses)]


def _decisive(nodes: list[Node], users: Mapping[Node, Collection[Node]]) -> set[Node]:
    """The values that reach an extreme or a jump through no sum, so that their last place may count."""
    found: set[Node] = set()
    for node in reversed(nodes):
        passes_on = any(user in found and not _sums(user) for user in users[node])
        if passes_on or any(term.op in ("max", "min", "ranked") or may_jump(term) for term in node.subterms):
            found.add(node)
    return found


def _sums(node: Node) -> bool:
    return any(term.op in ("sum", "prod") and term.dtype.is_float for term in node.subterms)


def _copies_could_differ(node: Node, accesses: list[Access]) -> bool:
    """Whether a sum would be computed at places that the search cannot merge, each in an order of its own."""
    roots = sorted({access.root for access in accesses}, key=lambda root: root.position)
    if len(roots) > 1:
        return not _is_shared_by_a_statistic(accesses) or _depends_on(roots[1], roots[0])
    for own, *column in zip(node.subscripts, *(access.subscripts for access in accesses), strict=True):
        ranges = sorted(subscript.bounds for subscript in set(column))
        overlap = any(before[1] >= after[0] for before, after in pairwise(ranges))
        if overlap and any(other.op != "axis" or other.bounds[1] < own.bounds[1] for other in column):
            return True
    return False


def _depends_on(later: Node, earlier: Node) -> bool:
    """An op of IREE's between the two is taken to pass the value on."""
    seen, stack = {later}, [later]
    while stack:
        reads = set((user := stack.pop()).reads).difference(user.recomputed, seen)
        fresh = [node for node in reads if node.position >= earlier.position]
        seen.update(fresh)
        stack += fresh
    return any(node is earlier or (node.term is None and node.position > earlier.position) for node in seen)


def _operations(node: Node) -> int:
    return sum(
        term.dtype is not DType.INDEX and bool(term.args) and term.op != "load" for term in node.subterms
    )


def _operand_accesses(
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


def _is_too_much(node: Node, accesses: list[Access], operations: Counter[Node]) -> bool:
    """Whether inlining would make a term too large, or repeat costly work in many terms."""
    if node.is_view or not node.loads:
        return False
    copies = Counter(root for root, _ in {access[:2] for access in accesses})
    if any(n > _COPIES_IN_A_TERM or operations[root] > _TERM_OPERATIONS for root, n in copies.items()):
        return True
    costly = node.reduces or any(
        term.op in OPERATORS and OPERATORS[term.op].cost >= _COSTLY for term in node.subterms
    )
    return costly and len(copies) > _TERMS_THAT_REPEAT_WORK


def _is_stream(node: Node, accesses: list[Access], normalized: bool) -> bool:
    """Whether rows feed both a contraction and the residual around it, and take some work to make.

    An encoder's normalized rows are such a stream, and so is the sum of a model's embeddings.
    """
    kinds = {(access.contracted, any(_bound(access, i) for i in access.subscripts)) for access in accesses}
    operand, residual = (True, True) in kinds, (False, False) in kinds
    if node.is_view or len(node.axes) < 2 or not (operand and residual):
        return False
    return normalized or (len(node.loads) > 1 and len({access.root for access in accesses}) > 1)


def _epilogue(contraction: Node, users: Mapping[Node, Mapping[Node, None]], outputs: set[Node]) -> Epilogue:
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


def _boundary(
    epilogue: Epilogue, accesses: list[Access], by_tensor: Mapping[Tensor, Node], crowded: bool
) -> Node | None:
    """The node of the epilogue to store, given the reads of its last one; None to inline it all."""
    contraction, last = epilogue.gates[0], epilogue.gates[-1]
    reads = defaultdict[Node, dict[Access, None]](dict, {last: dict.fromkeys(accesses)})
    for member in reversed(epilogue.members[1:]):
        for operand, access in _operand_accesses(member, reads[member], by_tensor):
            reads[operand][access] = None
    found = _unswept(list(reads[contraction]))
    if any(is_indirect(*access.subscripts) for access in found):
        return next(gate for gate in reversed(epilogue.gates) if not gate.is_view)
    if any(_splits_a_reduction(access) for access in found):
        return last
    projects = _is_projection(contraction, by_tensor)
    is_shared = _is_shared_by_a_statistic(found) and (not projects or _is_one_selection(found))
    repeats = _repeats(found) and not is_shared
    if not (crowded or repeats or (projects and _stands_alone(epilogue, found))):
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
        return epilogue.branches or heads or any(map(_splits_into_heads, accesses))
    # Only a row that is normalized in place can be computed once for all its reads.
    return len(accesses) > 1 and any(
        sum(bool(_bound(access, i)) for i in access.subscripts) > 1 for access in accesses
    )


def _width(node: Node) -> object:
    return node.axes[-1].extent if node.axes else 1


def _bound(access: Access, term: Term) -> set[Axis]:
    return set(term.free).difference(access.root.axes)


def _splits_a_reduction(access: Access) -> bool:
    divisions = (term for term in walk(*access.subscripts) if term.op in ("floordiv", "mod"))
    return access.contracted and any(_bound(access, term) for term in divisions)


def _splits_into_heads(access: Access) -> bool:
    moving = [subscript for subscript in access.subscripts if subscript.free]
    return access.contracted and any(
        (len(subscript.free) > 1 or subscript.op != "axis")
        and (subscript is moving[-1] or _bound(access, subscript))
        for subscript in moving
    )


def _repeats(accesses: list[Access]) -> bool:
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
        parallel = {subscript for subscript in column if not _bound(accesses[0], subscript)}
        if any(subscript.op != "axis" for subscript in column) or len(parallel) > (0 if contracted else 1):
            return True
    return renamed > 1


def _is_shared_by_a_statistic(accesses: list[Access]) -> bool:
    """Whether two results reduce the same rows, and one is a statistic of them: one loop can serve both."""
    roots = {access.root: [other for other in accesses if other.root is access.root] for access in accesses}
    reduced = all(any(_bound(access, subscript) for subscript in access.subscripts) for access in accesses)
    statistic = any(not any(access.contracted for access in own) for own in roots.values())
    return len(roots) == 2 and reduced and statistic and not any(map(_repeats, roots.values()))


def _is_one_selection(accesses: list[Access]) -> bool:
    """Whether the results are the best elements of each row and their positions, or others as alike."""
    first, *others = (access.root.tensor for access in accesses)
    is_alike = all(other.shape == first.shape for other in others) and any(
        other.dtype.is_float != first.dtype.is_float for other in others
    )
    return is_alike and not any(access.contracted for access in accesses)


def _is_projection(contraction: Node, by_tensor: Mapping[Tensor, Node]) -> bool:
    """Whether its operands share no parallel axis, once broadcasts are seen through."""
    shared = set(contraction.axes)
    for load in contraction.loads:
        while (node := by_tensor[load.attr]).is_view:
            load = node.at(load.args)
        if not load.free.issubset(contraction.axes):
            shared &= load.free
    return not shared
