"""Reading a block, op by op, into nodes."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from iree.compiler import ir

from symfuse.algebra import DType, Size, Term, replace, tensors_of, walk
from symfuse.errors import Unsupported
from symfuse.importer.attention import read_attention
from symfuse.importer.attributes import DYNAMIC, is_tensor, nested, operations, producer, weight_position
from symfuse.importer.boundaries import TERM_TENSORS
from symfuse.importer.layout import LAYOUT_OPS
from symfuse.importer.nodes import Node
from symfuse.importer.orders import read_comparison, read_extreme, read_scan, read_sort, read_topk
from symfuse.importer.scope import Scope
from symfuse.importer.structured import Result, loops_of, read_elementwise, read_softmax, read_structured

LARGEST_BODY = 250
TALLEST_BODY = 80


def _read_linalg(scope: Scope, op: ir.Operation) -> list[Result]:
    loops = loops_of(scope, op)
    return read_extreme(scope, op, loops) or read_structured(scope, op, loops)


_READERS: dict[str, Callable[[Scope, ir.Operation], list[Result]]] = {
    **LAYOUT_OPS,
    "linalg.softmax": read_softmax,
    "iree_linalg_ext.attention": read_attention,
    "iree_linalg_ext.online_attention": read_attention,
    "iree_linalg_ext.arg_compare": read_comparison,
    "iree_linalg_ext.scan": read_scan,
    "iree_linalg_ext.sort": read_sort,
    "iree_linalg_ext.topk": read_topk,
}
_DIALECT_READERS = {"linalg": _read_linalg, "arith": read_elementwise, "math": read_elementwise}
_VIEWS = (
    "tensor.cast",
    "tensor.collapse_shape",
    "tensor.expand_shape",
    "tensor.reshape",
    "flow.tensor.reshape",
    "flow.tensor.tie_shape",
)
_BLANKS = ("arith.constant", "tensor.empty", "linalg.fill")


@dataclass
class Graph:
    """A block's nodes with terms, in order, and the unread ops with their position and reason."""

    scope: Scope
    nodes: list[Node] = field(default_factory=list)
    unread: list[tuple[int, ir.Operation, str]] = field(default_factory=list)


class Globals:
    """The globals of a module."""

    def __init__(self, module: ir.Operation) -> None:
        declared = (op for op in operations(module.regions[0].blocks[0]) if op.name == "util.global")
        self._ops = {op.attributes["sym_name"].value: op for op in declared}

    def immutable(self, value: ir.Value) -> ir.Operation | None:
        """The global that never changes, where the value is a load of one."""
        op = producer(value)
        if op is None or op.name != "util.global.load":
            return None
        declared = self._ops.get(op.attributes["global"].value)
        return None if declared is None or "is_mutable" in declared.attributes else declared

    def is_constant(self, value: ir.Value) -> bool:
        op = producer(value)
        return op is not None and (
            op.name in ("arith.constant", "flow.tensor.constant")
            or self.immutable(value) is not None
            or weight_position(value) is not None
        )


def used_values(op: ir.Operation) -> list[ir.Value]:
    """The op's operands, and the values that its regions use from around it."""
    inner = list(nested(op))
    blocks = [block for owner in (op, *inner) for region in owner.regions for block in region.blocks]
    own = {value for owner in inner for value in owner.results}
    own.update(argument for block in blocks for argument in block.arguments)
    return [value for user in (op, *inner) for value in user.operands if value not in own]


def read_block(block: ir.Block, constants: Globals, whole: bool) -> Graph:
    scope = Scope(whole, constants.is_constant)
    # An op may show that two sizes are equal after earlier ops have used both.
    while True:
        known, graph = len(scope.equalities), Graph(scope)
        for argument in block.arguments:
            _add_opaque(scope, argument, -1)
        for position, op in enumerate(operations(block)):
            _read(graph, op, position)
        if len(scope.equalities) == known:
            return graph
        scope.restart()


def _add_opaque(scope: Scope, value: ir.Value, position: int, op: ir.Operation | None = None) -> None:
    if is_tensor(value):
        with contextlib.suppress(Unsupported):
            scope.add(value, position, _tied_shape(scope, value, op) if op else None).op = op


def _tied_shape(scope: Scope, result: ir.Value, op: ir.Operation) -> list[Size] | None:
    """The run-time shape of an unread op's result, where its operands give it."""
    static, place = result.type.shape, result.result_number
    if DYNAMIC not in static:
        return None
    if op.name == "hal.tensor.import":
        return scope.mixed(
            static, [operand for operand in op.operands if str(operand.type) == "index"], extents=True
        )
    if op.name.startswith("linalg.") and op.name not in ("linalg.pack", "linalg.unpack"):
        return list(scope.shape(op.operands[len(op.operands) - len(op.results) + place]))
    if op.name in ("tensor.insert_slice", "hal.tensor.barrier", "util.optimization_barrier"):
        return list(scope.shape(op.operands[1 if op.name == "tensor.insert_slice" else place]))
    return None


def _read(graph: Graph, op: ir.Operation, position: int) -> None:
    scope, name, results = graph.scope, op.name, list(op.results)
    try:
        if results and not any(map(is_tensor, results)) and not op.regions:
            scope.read_host(op)
            return
        reader = _READERS.get(name) or _DIALECT_READERS.get(name.partition(".")[0])
        if reader is None or not all(map(is_tensor, results)):
            raise Unsupported(f"{name} is not supported")
        if not scope.whole and name == "tensor.insert_slice" and _updates_in_place(op):
            raise Unsupported("it updates a tensor in place")
        for value in op.operands:
            # Constants and fills are often hoisted out of a loop, and are worth seeing through.
            outer = producer(value) if value not in scope.nodes and is_tensor(value) else None
            if outer is not None and outer.name in _BLANKS:
                _read(graph, outer, -1)
        scope.reads, scope.extracts = {}, {}
        found = reader(scope, op)
        _check(scope, found)
        nodes = [
            scope.add(result, position, shape) for result, (shape, _) in zip(results, found, strict=True)
        ]
    except Unsupported as reason:
        graph.unread.append((position, op, reason.message))
        for result in results:
            _add_opaque(scope, result, position, op)
        return
    for node, (_, term) in zip(nodes, found, strict=True):
        node.op, node.reads = op, tuple(scope.reads)
        node.term, node.recomputed = _with_own_extreme(scope, term)
        node.extracts = tuple(scope.extracts)
        node.uninitialized = term is None
        if term is not None:
            graph.nodes.append(node)


def _with_own_extreme(scope: Scope, test: Term | None) -> tuple[Term | None, tuple[Node, ...]]:
    """A comparison of elements with their extreme computes that itself, so that one loop can do both."""
    if test is None or test.op != "le" or any(side.op != "load" for side in test.args):
        return test, ()
    for kind, (limit, element) in (("max", test.args), ("min", test.args[::-1])):
        read = scope.through_views(limit)
        if (source := scope.by_tensor[read.attr]).term is None or (
            extreme := source.at(read.args)
        ).op != kind:
            continue
        if extreme.args[0].op == "load" and extreme.args[0].attr == element.attr:
            return replace(test, {limit: extreme}), (scope.by_tensor[limit.attr],)
    return test, ()


def _check(scope: Scope, results: list[Result]) -> None:
    for shape, term in results:
        if term is None:
            continue
        subterms = list(walk(term))
        if len(subterms) > LARGEST_BODY:
            raise Unsupported(f"its body has more than {LARGEST_BODY} operations")
        if not scope.whole and term.height > TALLEST_BODY:
            raise Unsupported(f"its body has a chain of more than {TALLEST_BODY} operations")
        if not scope.whole and any(node.dtype is DType.F64 for node in subterms):
            raise Unsupported("it computes in f64")
        if scope.whole and (narrow := next((node.dtype for node in subterms if node.dtype.is_f8), None)):
            raise Unsupported(f"the type {narrow} is not supported")
        if not scope.whole and len(tensors_of(term)) > TERM_TENSORS:
            raise Unsupported(f"it reads more than {TERM_TENSORS} tensors")
        if not scope.whole and 0 in shape:
            raise Unsupported("its result is empty")


def _updates_in_place(insert: ir.Operation) -> bool:
    """Whether IREE can write the slice into storage that holds the rest: a cache, or a loop's result."""
    source, destination = insert.operands[0], insert.operands[1]
    if source.type == destination.type and DYNAMIC not in source.type.shape:
        return False
    op = producer(destination)
    while op is not None and op.name in (*_VIEWS, "tensor.insert_slice"):
        op = producer(op.operands[1 if op.name == "tensor.insert_slice" else 0])
    if op is None:
        return insert.parent.name not in ("func.func", "util.func")
    if op.name == "hal.tensor.import":
        users = (use.owner.operation.name for use in insert.results[0].uses)
        return "consume" in op.attributes or "hal.tensor.alias" in users
    return op.name == "util.global.load" or op.name.startswith("scf.")
