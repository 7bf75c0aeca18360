"""Constant weights that are transposed once, when the module loads.

A weight stored as [depth, columns] is read in short, scattered runs. Turned to [columns, depth], each
block's share of it is one stream. A schedule asks for that with the option `turn`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import linalg, tensor

from symfuse.algebra import Tensor, Term, indices, load, rewrite, walk
from symfuse.lower import once
from symfuse.sgraph.ir import Kernel
from symfuse.sgraph.once import runs_once

OPTION = "turn"
# Smaller weights stay in the caches, where their layout hardly matters.
_LEAST_BYTES = 1 << 17


def turnable(kernel: Kernel) -> dict[Tensor, Tensor]:
    """The constant matrices that the kernel only ever reduces down their columns, with their transposes."""
    nodes = [] if runs_once(kernel) else list(walk(*kernel.terms))
    reduced = {node.attr for node in nodes if node.is_reduction}
    suits: dict[Tensor, bool] = {}
    for node in (node for node in nodes if node.op == "load" and node.attr.constant and len(node.args) == 2):
        rows, columns = (bool(arg.free & reduced) for arg in node.args)
        suits[node.attr] = suits.get(node.attr, True) and rows and not columns and indices.in_bounds(node)
    return {
        weight: replace(weight, name=f"{weight.name}_turned", shape=weight.shape[::-1])
        for weight, suited in suits.items()
        if suited and weight.dtype.bits >= 8 and isinstance(count := indices.volume(weight.shape), int)
        if count * weight.dtype.bytes >= _LEAST_BYTES
    }


def turn(kernel: Kernel) -> Kernel:
    """The kernel reading the transposes of its `turnable` weights."""
    turned = turnable(kernel)

    def node(old: Term) -> Term:
        return load(turned[old.attr], old.args[::-1]) if old.op == "load" and old.attr in turned else old

    return kernel.mapped(lambda term: rewrite(term, node))


def as_run(kernel: Kernel) -> Kernel:
    """The kernel with its weights turned, if its schedule asks for that."""
    return turn(kernel) if kernel.schedule and kernel.schedule.options.get(OPTION) else kernel


def transposed(value: Any) -> Any:
    """A weight's transpose, which all its uses share."""
    turned = ir.RankedTensorType.get(value.type.shape[::-1], value.type.element_type)

    def transpose(weights: Sequence[Any]) -> list[Any]:
        empty = tensor.empty(turned.shape, turned.element_type)
        return list(linalg.transpose(weights[0], outs=[empty], permutation=[1, 0]).results)

    return once.computed(OPTION, [value], [turned], transpose)[0]
