"""Marks the roundings of the source that must stay, by wrapping their values in `rounded`.

No proof sees through that operator, so no rewrite can merge a marked value with its users, and the back ends
round it as the source does. It marks

- what leads to a jump, such as a comparison or a floor;
- a conversion to 16 bits that is written to quantize;
- a value that several terms compute, where they could otherwise round it differently.

The analysis covers a whole block, because the value and its use may end up in different regions.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from iree.compiler import ir

from symfuse.algebra import DType, Term, apply, rebuild, replace, walk
from symfuse.algebra.flow import Flow, factors_of
from symfuse.algebra.integers import as_integer
from symfuse.algebra.jumps import jumps
from symfuse.algebra.likeness import first_element
from symfuse.algebra.operators import Accuracy
from symfuse.importer.attributes import nested
from symfuse.importer.graph import Graph, used_values
from symfuse.importer.nodes import Node

# In f32, nothing merges or approximates the other operators differently from one use to the next.
_MERGEABLE = ("mul", "div", "rsqrt", "exp", "sum", "prod")
_JUMPS = (
    "arith.cmpf", "arith.fptosi", "arith.fptoui", "arith.remf", "arith.bitcast", "math.floor", "math.ceil",
    "math.round", "math.roundeven", "math.trunc",
)  # fmt: skip


def with_roundings(terms: Mapping[Node, Term], graph: Graph) -> dict[Node, Term]:
    """The terms of a block's stored nodes, in order, with the marks."""
    flow = _Block(terms, graph)
    quantizing = list(flow.quantizing())
    marked = {*flow.decisive(quantizing), *quantizing, *flow.shared_products()}
    done: dict[Term, Term] = {}
    for node in walk(*terms.values()):
        value = rebuild(node, (done[arg] for arg in node.args))
        if factors := factors_of(value):
            value = replace(value, {factor: _with_free_scale(factor) for factor in factors})
        if flow.like(node) in marked:
            logarithm = _logarithm(node)
            value = apply("rounded", apply(logarithm, done[node.args[0].args[0]]) if logarithm else value)
        done[node] = value
    return {root: done[term] for root, term in terms.items()}


def _with_free_scale(factor: Term) -> Term:
    """A dequantized factor without its mark. Its scale may leave the sum, whose order is open anyway."""
    match factor:
        case Term("rounded", (Term("mul", args) as product,)):
            is_quantized = any(arg.free == product.free and as_integer(arg) is not None for arg in args)
            return product if is_quantized else factor
        case Term("cast" | "select", args) if factor.dtype.is_float:
            return rebuild(factor, map(_with_free_scale, args))
    return factor


def _logarithm(value: Term) -> str | None:
    """The operator that a quotient of logarithms stands for. Only that is exact at the powers of its base."""
    match value:
        case Term("div", (Term("log"), Term("log", (Term("const", attr=base),)))):
            return {2: "log2", 10: "log10"}.get(base)
    return None


class _Block(Flow):
    """The flow of values through a block, and through the ops in it that stay with IREE."""

    def __init__(self, terms: Mapping[Node, Term], graph: Graph) -> None:
        super().__init__({root.tensor: term for root, term in terms.items()})
        self.terms, self.graph = terms, graph
        self.homes: dict[int, set[Node]] = defaultdict(set)
        for root, term in terms.items():
            for node in walk(term):
                self.homes[self.like(node)].add(root)

    def decisive(self, quantizing: list[int]) -> Iterator[int]:
        """What leads to a jump, back to the operands of one contraction.

        The source leaves the order of a sum open, so it does not fix the last place of anything earlier.
        """
        starts = [self.like(jump) for term in self.terms.values() for jump in jumps(term)]
        seen: set[Node] = set()
        left_to_iree = (node.op for node in self.graph.nodes if node.term is None and node.op is not None)
        for op in (*(op for _, op, _ in self.graph.unread), *left_to_iree):
            if _has_jump(op):
                starts += self._behind(op, seen)
        round_trips = (number for number in quantizing if self.like.users[number] or self.loads[number])
        crossings = dict.fromkeys([*self._repeated_under_extremes(), *round_trips], 0) | dict.fromkeys(
            starts, 1
        )
        for number in reversed(range(len(self.values))):
            if number not in crossings:
                continue
            value, sources, left = self.values[number], self.sources(number), crossings[number]
            if (
                _is_inexact(value)
                and not self._is_partial_sum(number)
                and (value.dtype.bits == 16 or value.op in _MERGEABLE)
            ):
                yield number
            if factors := factors_of(value):
                sources, left = [self.like(f) for f in factors if not _is_softmax(f)], left - 1
            elif value.op == "load" and value.attr not in self.stored:
                producer = self.graph.scope.by_tensor[value.attr].op
                sources += self._behind(producer, seen) if producer and not _multiplies(producer) else ()
            for source in sources if left >= 0 else ():
                crossings[source] = max(left, crossings.get(source, 0))

    def _is_partial_sum(self, number: int) -> bool:
        """Whether it is the inner part of a sum over several axes, whose order is open as a whole."""
        users = [self.values[user] for user in self.like.users[number]]
        is_inner = bool(users) and all(user.op == "sum" for user in users) and not self.loads[number]
        return self.values[number].op == "sum" and self.values[number].dtype is DType.F32 and is_inner

    def _behind(self, op: ir.Operation, seen: set[Node]) -> Iterator[int]:
        """The stored values that reach one of IREE's ops, directly or through any but its contractions."""
        ops = [op]
        while ops:
            for node in (node for value in used_values(ops.pop()) for node in self.graph.scope.behind(value)):
                if node.tensor in self.stored:
                    yield self.stored[node.tensor]
                elif node not in seen and node.op is not None and not _multiplies(node.op):
                    seen.add(node)
                    ops.append(node.op)

    def _repeated_under_extremes(self) -> Iterator[int]:
        """Values that one term takes the extreme of, and that another computes again."""
        for term in self.terms.values():
            reached = {node.args[0] for node in walk(term) if node.op in ("max", "min")}
            for node in reversed(list(walk(term))):
                if node in reached and len(self.homes[self.like(node)]) > 1:
                    yield from () if node.op == "load" else (self.like(node),)
                elif node in reached and node.op != "sum":
                    reached.update(node.args)

    def shared_products(self) -> Iterator[int]:
        """Products that several terms compute, and that one of them could fuse into an addition."""
        for number, value in enumerate(self.values):
            if value.op == "mul" and value.dtype is DType.F32 and len(self.homes[number]) > 1:
                users = [self.values[user] for user in self.like.users[number]]
                if any(user.op in ("add", "sub") for user in users):
                    yield number


def _is_softmax(factor: Term) -> bool:
    """Whether it is exponentials over their sum, in f32. No source fixes the last place of those."""
    match factor:
        case Term("div", (Term("exp") as weight, Term("sum", (addend,))), dtype=DType.F32):
            return first_element(weight) is first_element(addend)
    return False


def _has_jump(op: ir.Operation) -> bool:
    """Whether an op that stays with IREE may have one."""
    return any(inner.name in _JUMPS for inner in (op, *nested(op)))


def _multiplies(op: ir.Operation) -> bool:
    return any(word in op.name for word in ("matmul", "conv", "contract", "attention"))


def _is_inexact(value: Term) -> bool:
    if value.op == "cast":
        return value.dtype.is_float and value.dtype.bits == 16
    return value.dtype.is_float and value.accuracy > Accuracy.EXACT
