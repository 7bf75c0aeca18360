"""Rolls up the first-order linear recurrences of a loop that tracing has unrolled:

    for t in range(T):
        h = a[:, t] * h + b[:, t]

What the steps compute point by point, before and after the recurrence, is done for all of them at once.
"""

import contextlib
import operator
from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from symfuse.frontend.lowering import example, fake_mode
from symfuse.frontend.recorder import rule
from symfuse.frontend.sizes import same

aten = torch.ops.aten

_FEWEST_STEPS = 8


@torch.library.custom_op("symfuse::recurrence", mutates_args=())
def recurrence(decay: torch.Tensor, added: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
    """The state after each step, along the first dimension of the operands as they are broadcast."""
    steps = zip(*torch.broadcast_tensors(decay, added, start)[:2])
    return torch.stack([start := factor * start + more for factor, more in steps]).contiguous()


@recurrence.register_fake
def _(decay: torch.Tensor, added: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
    return start.new_empty(torch.broadcast_shapes(decay.shape, added.shape, start.shape))


@rule(torch.ops.symfuse.recurrence.default)
def _closed_form(decay: torch.Tensor, added: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
    """As `symfuse.algebra.scans` spells it."""
    shape = torch.broadcast_shapes(decay.shape, added.shape, start.shape)
    decay, steps = decay.expand(shape), torch.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1))
    added, now = torch.where(steps == 0, decay * start + added, added), steps.unsqueeze(1)
    weights = torch.where(steps < now, decay.unsqueeze(1), 1).cumprod(0)
    return torch.where(steps <= now, weights * added, 0).sum(1)


class _Irregular(Exception):
    """The steps do not all do the same."""


def roll_up(module: GraphModule) -> None:
    graph, rolled = module.graph, set[Node]()
    for last, form in product(reversed(list(graph.nodes)), product((0, 1), repeat=2)):
        steps, node = list[tuple[Any, ...]](), last
        while last not in rolled and (step := _step(node, form)) and _is_alike(node, last):
            steps.insert(0, (node, *step))
            node = step[0]
        if len(steps) >= _FEWEST_STEPS:
            nodes, (start, *_), decays, addends = zip(*steps)
            rolled.update(nodes)
            # If only its end is read, as in Horner's rule, the chain is best left in registers.
            if any(map(_has_other_users, nodes[:-1])):
                with contextlib.suppress(_Irregular):
                    _Batcher(module).recur(nodes, start, decays, addends)
    for node in list(graph.nodes) if rolled else ():
        with contextlib.suppress(_Irregular):
            if found := _stacked(node):
                _Batcher(module).stack(node, *found)
    if rolled:
        graph.eliminate_dead_code()
        module.recompile()


def _has_other_users(state: Node) -> bool:
    return len(state.users) > 1 or any(
        _plain(user) is not user and _has_other_users(user) for user in state.users
    )


def _is_alike(a: Node, b: Node) -> bool:
    return example(a).dtype == example(b).dtype and _has_shape(example(a), example(b).shape)


def _has_shape(tensor: torch.Tensor, shape: Sequence[Any]) -> bool:
    return tensor.dim() == len(shape) and all(map(same, tensor.shape, shape))


def _plain(value: Any) -> Any:
    """The node that this one is only a copy of."""
    while isinstance(value, Node) and value.target in _COPIES:
        source = value.args[_COPIES[value.target]]
        if not _is_alike(source, value):
            break
        value = source
    return value


_COPIES = {aten.clone.default: 0, aten.slice.Tensor: 0, aten.copy.default: 1, aten.slice_scatter.default: 1}


def _step(node: Any, form: Sequence[int]) -> tuple[Node, Any, Any] | None:
    """The old state, its factor and the addend. `form` has the places of the product and of its state."""
    if node.target is not aten.add.Tensor or node.kwargs or example(node).dtype != torch.float32:
        return None
    scaled = node.args[form[0]]
    if getattr(scaled, "target", None) is not aten.mul.Tensor or not isinstance(scaled.args[form[1]], Node):
        return None
    return _plain(scaled.args[form[1]]), scaled.args[1 - form[1]], node.args[1 - form[0]]


def _stacked(node: Node) -> tuple[list[Node], int] | None:
    """The parts and the dimension, if a node stacks many tensors or fills a whole tensor slice by slice."""
    if node.target is aten.stack.default:
        parts, dim = list(node.args[0]), (*node.args, 0)[1]
    elif node.target is aten.cat.default and all(
        part.target is aten.unsqueeze.default for part in node.args[0]
    ):
        dim = (*node.args, 0)[1]
        parts = [part.args[0] for part in node.args[0] if (part.args[1] - dim) % example(node).dim() == 0]
    elif node.target is aten.select_scatter.default:
        parts, dim, filled = [], node.args[2], node
        while filled.target is node.target and filled.args[2:] == (dim, node.args[3] - len(parts)):
            parts.insert(0, filled.args[1])
            filled = _plain(filled.args[0])
        if node.args[3] not in (-1, len(parts) - 1):
            return None
    else:
        return None
    is_whole = same(example(node).shape[dim], len(parts))
    return (parts, dim) if is_whole and len(parts) >= _FEWEST_STEPS else None


class _Batcher:
    """Adds nodes that have the values of all the steps along their first dimension."""

    def __init__(self, module: GraphModule) -> None:
        self.graph, self.mode = module.graph, fake_mode(module)
        self.done: dict[tuple[Any, ...], Any] = {}
        self.place: dict[str, Any] = {}

    def call(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        node = self.graph.call_function(op, args, kwargs)
        with self.mode:
            node.meta.update(self.place, val=op(*map_arg(args, example), **kwargs))
        return node

    def recur(self, states: Sequence[Node], start: Node, *operands: Sequence[Any]) -> None:
        state, self.place = example(states[0]), states[0].meta
        with self.graph.inserting_before(states[0]):
            parts = [self.batched(values, state.dim()) for values in operands]
            if not any(isinstance(part, Node) and example(part).dim() > state.dim() for part in parts):
                raise _Irregular
            options = {"dtype": state.dtype, "device": state.device}
            parts = [
                self.call(aten.full.default, [], n, **options) if isinstance(n, int | float) else n
                for n in parts
            ]
            if any(getattr(example(part), "dtype", None) != state.dtype for part in (*parts, start)):
                raise _Irregular
            rolled = self.call(torch.ops.symfuse.recurrence.default, *parts, start)
            if not _has_shape(example(rolled), (len(states), *state.shape)):
                raise _Irregular
            steps = [self.call(aten.select.int, rolled, 0, number) for number in range(len(states))]
        for old, step in zip(states, steps):
            self.replace(old, step)

    def stack(self, node: Node, parts: Sequence[Node], dim: int) -> None:
        self.place = node.meta
        with self.graph.inserting_before(node):
            whole = self.batched(parts, example(node).dim() - 1)
            if example(whole).dim() == example(node).dim():
                order = list(range(1, example(node).dim()))
                order.insert(dim % example(node).dim(), 0)
                if _is_alike(moved := self.call(aten.permute.default, whole, order), node):
                    self.replace(node, moved)

    def replace(self, old: Node, view: Node) -> None:
        """By a copy that claims the old strides, which a compiled piece gives its results."""
        is_dense = example(old).is_contiguous()
        options = {"memory_format": torch.contiguous_format} if is_dense else {}
        with self.graph.inserting_before(old):
            new = self.graph.call_function(aten.clone.default, (view,), options)
        new.meta.update(old.meta)
        old.replace_all_uses_with(new)

    def batched(self, values: Sequence[Any], rank: int) -> Any:
        """With the steps before `rank` other dimensions. A value that all steps share stays as it is."""
        first, *others = plain = tuple(map(_plain, values))
        if all(type(other) is type(first) and other == first for other in others):
            return first
        if not all(isinstance(value, Node) and value.op == "call_function" for value in plain):
            raise _Irregular
        if any(
            (other.target, other.kwargs, len(other.args)) != (first.target, first.kwargs, len(first.args))
            for other in others
        ):
            raise _Irregular
        if plain not in self.done:
            self.done[plain] = self._batched(plain)
        whole = self.done[plain]
        if not isinstance(example(first), torch.Tensor) or example(whole).dtype != example(first).dtype:
            raise _Irregular
        if all(_is_alike(whole, value) for value in plain):
            # Each step made the same value anew.
            return whole
        if not all(_has_shape(example(whole), (len(plain), *example(value).shape)) for value in plain):
            raise _Irregular
        for _ in range(rank - example(first).dim()):
            whole = self.call(aten.unsqueeze.default, whole, 1)
        return whole

    def _batched(self, nodes: Sequence[Node]) -> Node:
        first, columns = nodes[0], list(zip(*(node.args for node in nodes)))
        if first.target is operator.getitem and first.args[0].target is aten.unbind.int:
            source, dim = (*first.args[0].args, 0)[:2]
            return self._run(source, dim, columns[1], len(set(columns[0])) == 1)
        if first.target is aten.select.int:
            source, dim = _plain(first.args[0]), first.args[1]
            return self._run(source, dim, columns[2], len({*zip(map(_plain, columns[0]), columns[1])}) == 1)
        if first.target is aten.unsqueeze.default and len(set(columns[1])) == 1:
            if example(inner := self.batched(columns[0], 0)).dim() < example(first).dim():
                return self.call(first.target, inner, first.args[1])
            return self.call(first.target, inner, first.args[1] % example(first).dim() + 1)
        tags = getattr(first.target, "tags", ())
        if torch.Tag.pointwise not in tags or torch.Tag.nondeterministic_seeded in tags:
            raise _Irregular
        if first.target._schema.is_mutable:
            raise _Irregular
        operands = (self.batched(column, example(first).dim()) for column in columns)
        return self.call(first.target, *operands, **first.kwargs)

    def _run(self, source: Node, dim: int, positions: Sequence[Any], is_one_source: bool) -> Node:
        """Consecutive slices of one tensor."""
        start = positions[0]
        if not (is_one_source and isinstance(start, int) and start >= 0):
            raise _Irregular
        if list(positions) != list(range(start, start + len(positions))):
            raise _Irregular
        order = sorted(range(rank := example(source).dim()), key=lambda other: other != dim % rank)
        return self.call(
            aten.slice.Tensor,
            self.call(aten.permute.default, source, order),
            0,
            start,
            start + len(positions),
        )
