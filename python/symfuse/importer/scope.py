"""What is known about the values of one block: tensors as nodes, and host scalars and sizes as terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from symfuse.algebra import (
    DType,
    Size,
    Tensor,
    Term,
    as_size,
    index,
    indices,
    load,
    replace,
    rewrite,
    scalar,
    size,
    walk,
)
from symfuse.errors import Unsupported
from symfuse.importer.attributes import DYNAMIC, dtype_of, is_tensor, producer
from symfuse.importer.nodes import Node
from symfuse.importer.scalars import as_index_arithmetic, divide_sizes, scalar_result

_LONGEST_CHAIN = 6
_INDEX_EXPRESSION = ("const", "size", "scalar", "add", "mul", "floordiv", "mod")


@dataclass(frozen=True)
class Origin:
    """Where a symbol's value comes from: a scalar, or one dimension of a tensor."""

    value: ir.Value
    dimension: int | None = None


def symbols_of(*terms: Size) -> list[Term]:
    return [
        term
        for term in walk(*(term for term in terms if isinstance(term, Term)))
        if term.op in ("size", "scalar")
    ]


class Scope:
    """The values that a block's ops have seen so far.

    With `whole`, nothing may stay on the host, so scalar arithmetic and `tensor.extract` become terms.
    Otherwise only constants and index polynomials do, and any other scalar is a symbol.
    """

    def __init__(self, whole: bool, is_constant: Callable[[ir.Value], bool]) -> None:
        self.whole = whole
        self.is_constant = is_constant
        self.origins: dict[Term, Origin] = {}
        self.equalities: dict[Term, Term] = {}
        # Each `tensor.dim` as it was first read. Later equalities may be what an assertion on it checks.
        self.dimensions: dict[ir.Operation, Term] = {}
        self._symbols: dict[tuple[Origin, str], Term] = {}
        self.restart()

    def restart(self) -> None:
        """Forget all but the symbols and their equalities, to read the block again."""
        self.nodes: dict[ir.Value, Node] = {}
        self.by_tensor: dict[Tensor, Node] = {}
        self.hosts: dict[ir.Value, Term] = {}
        self.elements: dict[ir.Value, tuple[Node, list[Term]]] = {}
        self.derived: dict[ir.Value, list[Node]] = {}
        self.extracts: dict[ir.Operation, None] = {}
        self.dimension_ops: list[ir.Operation] = []
        self.reads: dict[Node, None] = {}
        self._extents: dict[Term, Term] = {}

    def redirect(self, old: ir.Value) -> Callable[[ir.Value], None]:
        """Find what refers to a value that is about to be erased. The result points all that at another."""
        node = self.nodes.pop(old, None)
        symbols = [symbol for symbol, origin in self.origins.items() if origin.value == old]

        def point_at(new: ir.Value) -> None:
            if node is not None:
                node.value, self.nodes[new] = new, node
            for symbol in symbols:
                self.origins[symbol] = Origin(new, self.origins[symbol].dimension)

        return point_at

    def symbol(self, origin: Origin, op: str, dtype: DType = DType.INDEX) -> Term:
        if (origin, op) not in self._symbols:
            name = f"s{len(self._symbols)}"
            symbol = self._symbols[origin, op] = size(name) if op == "size" else scalar(name, dtype)
            self.origins[symbol] = origin
        return self.resolve(self._symbols[origin, op])

    def resolve(self, term: Term) -> Term:
        """The term over the earliest symbols that are known to give the same value."""
        while self.equalities and (resolved := replace(term, self.equalities)) is not term:
            term = resolved
        return term

    def unify(self, a: Size, b: Size) -> Size:
        """Record that two extents are equal in any run that is defined, and give the simpler one."""
        if a == b:
            return a
        gap = self.resolve(index(a) - index(b))
        # Only the latest symbol may go: the others are available wherever it is.
        latest = max(symbols_of(gap), key=lambda symbol: int(symbol.attr[1:]), default=None)
        sign = indices.polynomial(gap).get((latest,)) if latest is not None else None
        if latest is not None and latest.op == "size" and sign in (1, -1):
            solution = latest - gap * sign
            if latest not in symbols_of(solution) and solution.bounds[0] >= 0:
                self.equalities[latest] = solution
        return b if isinstance(b, int) else as_size(self.resolve(index(a)))

    def add(self, value: ir.Value, position: int, shape: Sequence[Size] | None = None) -> Node:
        """A new, opaque node. `shape` has the extents where its op determines them."""
        kind = value.type
        if kind.encoding is not None:
            raise Unsupported("a tensor has an encoding")
        dtype = dtype_of(kind.element_type)
        extents: list[Size] = []
        for dimension, static in enumerate(kind.shape):
            if shape is not None:
                extents.append(
                    shape[dimension] if static == DYNAMIC else self.unify(shape[dimension], static)
                )
            elif static == DYNAMIC:
                extents.append(as_size(self.symbol(Origin(value, dimension), "size")))
            else:
                extents.append(static)
        tensor = Tensor(f"v{len(self.by_tensor)}", tuple(extents), dtype, self.is_constant(value))
        node = self.nodes[value] = self.by_tensor[tensor] = Node(value, tensor, position)
        return node

    def node(self, value: ir.Value) -> Node:
        if (node := self.nodes.get(value)) is not None:
            return node
        if not is_tensor(value):
            raise Unsupported(f"an operand has the type {value.type}")
        return self.add(value, -1)

    def shape(self, value: ir.Value) -> tuple[Size, ...]:
        return self.node(value).tensor.shape

    def read(self, value: ir.Value, subscripts: Sequence[Term]) -> Term:
        """An element of a tensor, which becomes one of the current op's `reads`."""
        node = self.node(value)
        if node.uninitialized:
            raise Unsupported("it reads a tensor that was never written")
        if node.tensor.dtype is DType.F64 and not self.whole:
            raise Unsupported("it computes in f64")
        self.reads[node] = None
        if node.term is not None and node.term.op == "const":
            return node.term
        shape = node.tensor.shape
        return load(node.tensor, (0 if n == 1 else i for i, n in zip(subscripts, shape, strict=True)))

    def through_views(self, element: Term) -> Term:
        """A load, from the tensor that its own is a view of."""
        while element.op == "load" and (node := self.by_tensor[element.attr]).is_view:
            element = node.at(element.args)
        return element

    def host(self, value: ir.Value) -> Term:
        """The value of a scalar that is computed outside any tensor op."""
        if value not in self.hosts:
            op = producer(value)
            if op is not None and op.name == "arith.constant":
                self.hosts[value] = scalar_result(op, ())
            else:
                self.hosts[value] = self.symbol(Origin(value), "scalar", dtype_of(value.type))
        return self.hosts[value]

    def operand(self, value: ir.Value) -> Term:
        """A scalar that a tensor op computes with. A tensor's element is loaded, not sent by the host."""
        if value in self.derived:
            op = value.owner.operation
            self.extracts[op] = None
            return rewrite(
                scalar_result(op, [self.operand(operand) for operand in op.operands]), as_index_arithmetic
            )
        if value not in self.elements:
            return self.host(value)
        node, subscripts = self.elements[value]
        self.extracts[producer(value)] = None
        return self.read(node.value, subscripts)

    def behind(self, value: ir.Value) -> list[Node]:
        """The tensors that a value is, or is computed from without the host."""
        if value in self.elements:
            return [self.elements[value][0]]
        return self.derived.get(value) or ([self.nodes[value]] if value in self.nodes else [])

    def extent(self, value: ir.Value) -> Size:
        """A host scalar that is used as a tensor's extent, and so is not negative."""
        term = as_index_arithmetic(index(self.host(value)))
        plain = all(node.op in _INDEX_EXPRESSION and node.op != "scalar" for node in walk(term))
        if plain or self.whole:
            return as_size(term)
        if self.host(value).dtype is not DType.INDEX:
            raise Unsupported("an extent is computed on the host")
        if term not in self._extents:
            origin = self.origins[term] if term.op == "scalar" else Origin(value)
            self._extents[term] = self.symbol(origin, "size")
        return as_size(self._extents[term])

    def mixed(self, static: ir.Attribute, dynamic: list[ir.Value], extents: bool = False) -> list[Size]:
        """A list of numbers whose gaps are filled from the front of `dynamic`, which loses those values."""
        read = self.extent if extents else self.operand
        return [as_size(read(dynamic.pop(0))) if entry == DYNAMIC else entry for entry in static]

    def read_host(self, op: ir.Operation) -> None:
        """Learn the scalar results of an op. Raises Unsupported where they stay symbols."""
        operands = list(op.operands)
        if op.name == "util.assume.int":
            self.hosts.update(zip(op.results, map(self.host, operands), strict=True))
            return
        if op.name == "tensor.extract" and not self.whole and _only_device_uses(op):
            subscripts = [self.host(operand) for operand in operands[1:]]
            if all(subscript.op == "const" for subscript in subscripts):
                self.elements[op.results[0]] = self.node(operands[0]), subscripts
                return
        if any(operand in self.elements or operand in self.derived for operand in operands):
            self.derived[op.results[0]] = [node for operand in operands for node in self.behind(operand)]
            return
        if op.name == "hal.buffer_view.dim":
            term = self.symbol(Origin(op.results[0]), "size")
        elif op.name == "tensor.dim" and (dimension := self.host(operands[1])).op == "const":
            shape = self.shape(operands[0])
            if not 0 <= dimension.attr < len(shape):
                raise Unsupported("tensor.dim asks for a dimension that the tensor lacks")
            term = index(shape[dimension.attr])
        elif op.name == "tensor.extract" and self.whole:
            term = self.read(operands[0], [self.host(operand) for operand in operands[1:]])
        elif any(map(is_tensor, operands)):
            raise Unsupported(f"{op.name} is not supported")
        elif op.name == "arith.divui" and (quotient := divide_sizes(*map(self.host, operands))) is not None:
            term = quotient
        else:
            term = rewrite(
                scalar_result(op, [self.host(operand) for operand in operands]), as_index_arithmetic
            )
        if not self.whole and not _is_index_expression(term):
            raise Unsupported("the scalar is computed on the host")
        self.hosts[op.results[0]] = term
        if op.name == "tensor.dim":
            self.dimension_ops.append(op)
            self.dimensions.setdefault(op, term)


def _only_device_uses(op: ir.Operation, depth: int = 0) -> bool:
    """Whether a scalar reaches only linalg ops and the offsets of insertions, through some arithmetic."""

    def on_device(user: ir.Operation) -> bool:
        if user.block == op.block and user.name == "tensor.insert_slice":
            return DYNAMIC not in (*user.attributes["static_sizes"], *user.attributes["static_strides"])
        if user.block == op.block and user.name.startswith("arith.") and len(user.results) == 1:
            return (
                not is_tensor(user.results[0])
                and depth < _LONGEST_CHAIN
                and _only_device_uses(user, depth + 1)
            )
        structured = user if user.name in ("linalg.fill", "linalg.generic") else user.parent
        return structured.name.startswith("linalg.") and structured.block == op.block

    return all(on_device(use.owner.operation) for use in op.results[0].uses)


def _is_index_expression(term: Term) -> bool:
    if term.op == "cast" and term.dtype is DType.I64:
        term = term.args[0]
    return not term.args or all(
        node.op in _INDEX_EXPRESSION and node.dtype is DType.INDEX for node in walk(term)
    )
