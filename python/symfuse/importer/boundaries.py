"""Which values are stored. Everything else is inlined into the terms of its users.

This is where the search starts: it cuts terms into kernels, and joins definitions where that saves much work.
A value is inlined unless that would repeat a contraction or tangle its axes with its user's.
The nodes are visited from last to first, each with the places where the stored values read it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import pairwise

from symfuse.algebra import OPERATORS, DType, Tensor, Term
from symfuse.algebra.jumps import may_jump
from symfuse.importer import quantized
from symfuse.importer.accesses import (
    Access,
    bound,
    is_shared_by_a_statistic,
    operand_accesses,
    unswept,
)
from symfuse.importer.barriers import barriers
from symfuse.importer.epilogues import Epilogue, boundary_in, epilogue_of
from symfuse.importer.nodes import Node
from symfuse.importer.walks import walked_results

_TERM_OPERATIONS = 160
# The prover and the back ends recurse on a term, so its height must not grow with the program's length.
_TERM_HEIGHT = 56
_TERM_CONTRACTIONS = 6
# A CUDA kernel takes 16 tensors at most, and one is its result.
TERM_TENSORS = 15
_COPIES_IN_A_TERM = 8
_TERMS_THAT_REPEAT_WORK = 4
_COSTLY = 12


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
    results, spelling = walked_results(nodes, by_tensor, users, outputs | forced)
    forced |= results
    in_bytes = _widened_operands(nodes, users, by_tensor) | quantized.sources(nodes, by_tensor, turned)
    forced = {source for node in forced if (source := in_bytes.get(node, node)).term is not None}
    outputs = outputs | (forced - {operand for node in turned for operand in node.reads})
    ending: dict[Node, list[Epilogue]] = defaultdict(list)
    for node in nodes:
        if node.contracts:
            epilogue = epilogue_of(node, users, outputs)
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
        if node not in stored and node not in spelling:
            crowded = any(
                contractions[access.root] >= _TERM_CONTRACTIONS or access.root in streams for access in found
            )
            for epilogue in ending[node]:
                if boundary := boundary_in(epilogue, found, by_tensor, crowded):
                    stored.add(boundary)
            operands = {by_tensor[load.attr] for load in node.loads}
            wide = any(len((loaded[access.root] | operands) - {node}) > TERM_TENSORS for access in found)
            tall = node.loads and node.height and above[node] + node.height > _TERM_HEIGHT
            if wide or tall or _is_too_much(node, found, operations):
                stored.add(node)
            if node in decisive and _sums(node) and _copies_could_differ(node, unswept(found)):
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
        for operand, access in operand_accesses(node, found, by_tensor):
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
        return not is_shared_by_a_statistic(accesses) or _depends_on(roots[1], roots[0])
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
    kinds = {(access.contracted, any(bound(access, i) for i in access.subscripts)) for access in accesses}
    operand, residual = (True, True) in kinds, (False, False) in kinds
    if node.is_view or len(node.axes) < 2 or not (operand and residual):
        return False
    return normalized or (len(node.loads) > 1 and len({access.root for access in accesses}) > 1)
