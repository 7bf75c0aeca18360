"""ATen's gathers, scatters and scans, written straight as terms.

Each is cut out of the graph that IREE converts: its operands become more results there, and its result one
more argument. The two ends are joined again in the algebra.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import torch
from torch.fx import GraphModule, Node

from symfuse.algebra import (
    Axis,
    Definition,
    Program,
    Tensor,
    Term,
    apply,
    cast,
    identity,
    index,
    inline,
    reduce,
    select,
    tensors_of,
    walk,
)
from symfuse.algebra.terms import Size
from symfuse.errors import Unsupported
from symfuse.frontend.lowering import Lowering
from symfuse.frontend.recorder import emit

aten = torch.ops.aten
Point = tuple[Term, ...]


def _with(point: Sequence[Term], dim: int, subscript: Term) -> Point:
    dim %= len(point)
    return (*point[:dim], subscript, *point[dim + 1 :])


def _embedding(at: Point, table: Tensor, rows: Tensor) -> Term:
    return table[rows[at[:-1]], at[-1]]


def _index_select(at: Point, tensor: Tensor, dim: int, chosen: Tensor) -> Term:
    return tensor[_with(at, dim, chosen[at[dim]])]


def _gather(at: Point, tensor: Tensor, dim: int, chosen: Tensor) -> Term:
    return tensor[_with(at, dim, chosen[at])]


def _scan(reduction: str, at: Point, tensor: Tensor, dim: int) -> Term:
    earlier = Axis("earlier", tensor.shape[dim])
    element = tensor[_with(at, dim, index(earlier))]
    return reduce(
        reduction, earlier, select(index(earlier) <= at[dim], element, identity(reduction, tensor.dtype))
    )


def _sent_to(target: Term, place: Term, value: Term, axes: Sequence[Axis]) -> Term:
    total = select(apply("eq", target, cast(place, target.dtype)), value, 0)
    for axis in axes:
        total = reduce("sum", axis, total)
    return total


def _scatter_add(at: Point, tensor: Tensor, dim: int, targets: Tensor, values: Tensor) -> Term:
    source = Axis("source", targets.shape[dim])
    point = _with(at, dim, index(source))
    total = _sent_to(targets[point], at[dim], values[point], [source])
    for subscript, extent, whole in zip(point, targets.shape, tensor.shape, strict=True):
        if subscript is not point[dim] and extent != whole:
            total = select(subscript < extent, total, 0)
    return tensor[at] + total


def _index_add(
    at: Point, tensor: Tensor, dim: int, targets: Tensor, values: Tensor, alpha: float = 1
) -> Term:
    source = Axis("source", values.shape[dim])
    value = values[_with(at, dim, index(source))]
    return tensor[at] + _sent_to(targets[source], at[dim], value if alpha == 1 else value * alpha, [source])


def _accumulate(at: Point, tensor: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Term:
    targets, rest = indices[0], tensor.shape[1:]
    if (
        not accumulate
        or len(indices) > 1
        or not targets.dtype.is_integer
        or values.shape != (*targets.shape, *rest)
    ):
        raise Unsupported("a write through indices is modelled only where it adds whole rows")
    sources = tuple(Axis(f"source{n}", extent) for n, extent in enumerate(targets.shape))
    return tensor[at] + _sent_to(targets[sources], at[0], values[(*sources, *at[1:])], sources)


MEANINGS: dict[Any, Callable[..., Term]] = {
    aten.embedding.default: _embedding,
    aten.index_select.default: _index_select,
    aten.gather.default: _gather,
    aten.cumsum.default: partial(_scan, "sum"),
    aten.cumprod.default: partial(_scan, "prod"),
    aten.cummax.default: partial(_scan, "max"),
    aten.cummin.default: partial(_scan, "min"),
    aten.scatter_add.default: _scatter_add,
    aten.index_add.default: _index_add,
    aten.index_put.default: _accumulate,
}
_SCATTERS = {aten.scatter_add.default: 1, aten.index_add.default: 1, aten.index_put.default: None}
"""With the place of the dimension among their arguments."""


@dataclass(frozen=True)
class Cut:
    """A call that was taken out. Each node among its `args` and `kwargs` is now a result of the graph."""

    target: Any
    args: Any
    kwargs: Any


def lowered(traced: GraphModule) -> GraphModule:
    """A whole graph in its textbook form."""
    traced.graph.eliminate_dead_code()
    lowering = Lowering(traced, trusting=True, guarded=False)
    for node in traced.graph.find_nodes(op="placeholder"):
        lowering.add_argument(node)
    for node in traced.graph.nodes:
        if node.target is aten.index_add.default:  # Its decomposition would lose the dimension.
            with lowering.recording():
                args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), lowering.value)
                lowering.values[node] = emit(node.target, *args, **kwargs)
        else:
            lowering.add_nodes([node])
    return lowering.finish(list(map(lowering.value, filter(None, traced.graph.output_node().args[0]))))


def cut_out(module: GraphModule) -> tuple[list[Cut], list[Node]]:
    """Change the graph. Returns the calls, in the order of the new arguments, and the new results."""
    graph, cuts = module.graph, list[Cut]()
    output, operands = graph.output_node(), list[Node]()
    for node in [node for node in graph.nodes if node.target in MEANINGS]:
        results = [node]
        if isinstance(node.meta["val"], tuple | list):
            results = list(node.users)
            if any(user.target is not operator.getitem or user.args[1] for user in results):
                raise Unsupported(f"the positions that {node.target} finds are not modelled")
        with graph.inserting_before(next(other for other in graph.nodes if other.op != "placeholder")):
            argument = graph.placeholder(f"cut{len(cuts)}")
        argument.meta.update(results[0].meta)
        cuts.append(Cut(node.target, node.args, {k: v for k, v in node.kwargs.items() if k != "dtype"}))
        operands += [operand for operand in node.all_input_nodes if operand not in operands]
        for result in results:
            result.replace_all_uses_with(argument)
        for erased in dict.fromkeys([*results, node]):
            graph.erase_node(erased)
    output.args = ((*output.args[0], *operands),)
    return cuts, operands


def joined(
    program: Program, arguments: int, cuts: Sequence[Cut], operands: Sequence[Node]
) -> tuple[Program, list[tuple[Term, Size]]]:
    """The program that the graph was before. `arguments` counts the inputs that it had.

    Also gives the indices that are written through, each with the extent that it must stay under.
    """
    kept = len(program.outputs) - len(operands)
    results = dict(zip(operands, program.outputs[kept:], strict=True))
    definitions, written = {item.tensor: item for item in program.definitions}, []
    for tensor, cut in zip(program.inputs[arguments:], cuts):
        args, kwargs = torch.fx.node.map_arg((cut.args, cut.kwargs), results.__getitem__)
        axes = tuple(Axis(f"i{n}", extent) for n, extent in enumerate(tensor.shape))
        term = cast(MEANINGS[cut.target](tuple(map(index, axes)), *args, **kwargs), tensor.dtype)
        # A copy of an input, or an index that is only arithmetic, is best seen where it is read.
        simple = [
            item for item in program.definitions if item.tensor in results.values() and _is_simple(item.term)
        ]
        definitions[tensor] = Definition(tensor, axes, inline(term, simple))
        if cut.target in _SCATTERS:
            targets, dim = (args[2], args[1]) if _SCATTERS[cut.target] else (args[1][0], 0)
            written.append((inline(targets[(0,) * len(targets.shape)], simple), tensor.shape[dim]))
    reads = {
        tensor: [other for other in tensors_of(item.term) if other in definitions]
        for tensor, item in definitions.items()
    }
    order, needed = list(TopologicalSorter(reads).static_order()), set(program.outputs[:kept])
    for tensor in reversed(order):
        needed.update(reads[tensor] if tensor in needed else ())
    inputs = (*program.inputs[:arguments], *program.inputs[arguments + len(cuts) :])
    ordered = tuple(definitions[tensor] for tensor in order if tensor in needed)
    return Program(inputs, ordered, program.outputs[:kept], program.scalars), written


def _is_simple(term: Term) -> bool:
    return not any(node.is_reduction for node in walk(term)) and (
        term.op == "load" or not term.dtype.is_float
    )
