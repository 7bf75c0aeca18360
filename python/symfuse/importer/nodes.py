"""The importer's graph: one node for each tensor value of a block."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from iree.compiler import ir

from symfuse.algebra import Axis, DType, Size, Tensor, Term, canonical, index, indices, substitute, walk


def own_subscripts(shape: Sequence[Size]) -> tuple[Term, ...]:
    """The axes i0, i1, ... of a shape, with 0 in place of each dimension of extent 1."""
    subscripts, count = [], 0
    for extent in shape:
        subscripts.append(index(0 if extent == 1 else Axis(f"i{count}", extent)))
        count += extent != 1
    return tuple(subscripts)


def slides(subscript: Term, parallel: Collection[Axis]) -> bool:
    """Whether it moves with both a parallel axis and a reduced one, as under a convolution's window."""
    steps = {axis for axis in subscript.free if isinstance(indices.stride(subscript, axis), int)}
    return not steps.isdisjoint(parallel) and not steps.issubset(parallel)


def is_indirect(*subscripts: Term) -> bool:
    return any(term.op == "load" for term in walk(*subscripts))


@dataclass(eq=False)
class Node:
    """A tensor value. `term` gives the element at `subscripts` from loads of other nodes' tensors.

    A node without a term is opaque. `reads` are the operands whose data its op uses, and
    `position` is its op's place in the block. `extracts` are the ops that fetch single elements for it.
    Its term computes those of `reads` that are `recomputed` itself.
    """

    value: ir.Value
    tensor: Tensor
    position: int
    op: ir.Operation | None = None
    term: Term | None = None
    reads: tuple[Node, ...] = ()
    extracts: tuple[ir.Operation, ...] = ()
    recomputed: tuple[Node, ...] = ()
    uninitialized: bool = False

    @cached_property
    def subscripts(self) -> tuple[Term, ...]:
        return own_subscripts(self.tensor.shape)

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(subscript.attr for subscript in self.subscripts if subscript.op == "axis")

    @cached_property
    def volume(self) -> Size:
        return indices.volume(self.tensor.shape)

    @cached_property
    def subterms(self) -> tuple[Term, ...]:
        return () if self.term is None else tuple(walk(self.term))

    @cached_property
    def loads(self) -> tuple[Term, ...]:
        return tuple(term for term in self.subterms if term.op == "load")

    @cached_property
    def data_loads(self) -> tuple[Term, ...]:
        """Those that are not only there to give a subscript."""
        inner = set(walk(*(subscript for load in self.loads for subscript in load.args)))
        return tuple(load for load in self.loads if load not in inner)

    @cached_property
    def sliding_loads(self) -> tuple[Term, ...]:
        return tuple(load for load in self.loads if any(slides(at, self.axes) for at in load.args))

    @cached_property
    def gathers(self) -> bool:
        return any(is_indirect(*load.args) for load in self.loads)

    @cached_property
    def only_moves(self) -> bool:
        """Whether it at most converts, pads or joins the elements that it reads."""
        data = (term for term in self.subterms if term.dtype is not DType.INDEX and term.args)
        return (
            all(
                term.op in ("load", "cast") or not is_indirect(term.args[0] if term.op == "select" else term)
                for term in data
            )
            and not self.reduces
        )

    @cached_property
    def height(self) -> int:
        """The operations on the longest path from a load to its value."""
        heights: dict[Term, int] = {}
        for term in self.subterms:
            counts = term.args and term.op != "load" and term.dtype is not DType.INDEX
            heights[term] = 1 + max(heights[arg] for arg in term.args) if counts else 0
        return max(heights.values(), default=0)

    @cached_property
    def reduces(self) -> bool:
        return any(term.is_reduction for term in self.subterms)

    @cached_property
    def contracts(self) -> bool:
        """Whether it sums over operands with different axes, so that it does more work than it reads."""
        for total in (term for term in self.subterms if term.op == "sum"):
            summed = (term for term in walk(total) if term.op == "load" and total.attr in term.free)
            if len({load.free for load in summed}) > 1:
                return True
        return False

    @cached_property
    def is_view(self) -> bool:
        """Whether it only rearranges, repeats or picks the elements of one tensor."""
        return self.term is not None and self.term.op == "load" and len(self.loads) == 1

    @cached_property
    def is_reshape(self) -> bool:
        """Whether it is one tensor's data, in the same order."""
        return (
            self.is_view
            and indices.volume(self.loads[0].attr.shape) == self.volume
            and indices.address(self.loads[0]) is indices.flatten(self.subscripts, self.tensor.shape)
        )

    def at(self, subscripts: tuple[Term, ...]) -> Term:
        """The element at other subscripts, with canonical bound axes."""
        assert self.term is not None
        point = {own.attr: new for own, new in zip(self.subscripts, subscripts, strict=True) if own.free}
        term = substitute(self.term, point)
        return canonical(term) if self.reduces else term

    def make_opaque(self) -> None:
        """Leave the value to IREE, so that regions load it."""
        self.term = None
        for name, member in vars(Node).items():
            if isinstance(member, cached_property):
                self.__dict__.pop(name, None)
