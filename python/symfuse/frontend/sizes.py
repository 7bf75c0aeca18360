"""Sizes that are known only at run time, as nodes of a graph."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy import functions

from symfuse.errors import Unsupported

aten, prim = torch.ops.aten, torch.ops.prim

Size = Any  # An int or a torch.SymInt.

_FOLDS = (
    (sympy.Add, aten.add.int),
    (sympy.Mul, aten.mul.int),
    (functions.FloorDiv, aten.floordiv.int),
    ((functions.Mod, functions.PythonMod, sympy.Mod), aten.remainder.int),
    ((functions.Max, sympy.Max), prim.max.int),
    ((functions.Min, sympy.Min), prim.min.int),
)


def expression(size: Size) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)


def same(first: Size, second: Size) -> bool:
    """Whether two sizes are equal in every call. Unlike `==`, it does not narrow the calls to make it so."""
    return statically_known_true(first == second)


def is_empty(tensor: torch.Tensor) -> bool:
    return any(same(size, 0) for size in tensor.shape)


def regrouping(old: Sequence[Size], new: Sequence[Size]) -> Iterator[tuple[int, Sequence[Size]]]:
    """A reshape in parts: how many of the old dimensions each takes, and the sizes that it makes of them."""
    while old and new:
        ends = ((taken, made) for taken in range(1, len(old)) for made in range(1, len(new)))
        taken, made = next(
            (end for end in ends if same(math.prod(old[: end[0]]), math.prod(new[: end[1]]))),
            (len(old), len(new)),
        )
        yield taken, new[:made]
        old, new = old[taken:], new[made:]


class Sizes:
    """Computes each size from the arguments that it depends on."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._dimensions: dict[Any, tuple[Node, int]] = {}
        self._numbers: dict[Any, Node] = {}
        self._computed: dict[Any, Node | int] = {}

    def learn(self, argument: Node) -> None:
        value = argument.meta["val"]
        if isinstance(value, torch.SymInt):
            self._numbers.setdefault(expression(value), argument)
        elif isinstance(value, torch.Tensor):
            for dimension, size in enumerate(value.shape):
                self._dimensions.setdefault(expression(size), (argument, dimension))

    def node(self, size: Any) -> Node | int:
        """The value of a SymPy expression."""
        if size not in self._computed:
            self._computed[size] = self._compute(size)
        return self._computed[size]

    def _compute(self, size: Any) -> Node | int:
        if size.is_Integer:
            return int(size)
        # A tensor's dimension comes first: nothing would tie a separate argument to the tensor.
        if size in self._dimensions:
            return self._call(aten.size.int, *self._dimensions[size])
        if size in self._numbers:
            return self._numbers[size]
        if size.is_Symbol:
            return self._solved(size)
        if size.is_Pow and size.exp.is_Integer and size.exp > 0:
            return self._fold(aten.mul.int, [size.base] * int(size.exp))
        for kind, op in _FOLDS:
            if isinstance(size, kind):
                return self._fold(op, size.args)
        raise Unsupported(f"the size {size} cannot be computed")

    def _solved(self, symbol: Any) -> Node | int:
        """A symbol that the arguments show only in a dimension such as `2 * symbol + 1`."""
        for size in self._dimensions:
            offset, multiple = size.as_coeff_Add()
            factor, rest = multiple.as_coeff_Mul()
            if rest == symbol:
                shifted = self._call(aten.sub.int, self.node(size), int(offset))
                return self._call(aten.floordiv.int, shifted, int(factor))
        raise Unsupported(f"no argument gives the size {symbol}")

    def _fold(self, op: Any, terms: Any) -> Node | int:
        return functools.reduce(functools.partial(self._call, op), map(self.node, terms))

    def _call(self, op: Any, *arguments: Any) -> Node:
        node = self._graph.call_function(op, arguments)
        node.meta["val"] = 0  # IREE's importer reads only its type.
        return node
