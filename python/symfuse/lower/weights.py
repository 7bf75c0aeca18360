"""Constant weights that are laid out anew once, when the module loads.

A weight stored as [depth, columns] is read in short, scattered runs. Turned to [columns, depth], each
block's share of it is one stream. A convolution's [filters, channels, taps] becomes panels of
[taps, channels, 16 filters], which its inner loop reads as they lie. A schedule asks for both with `turn`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import linalg, tensor

from symfuse.algebra import DType, Tensor, Term, indices, load, rewrite, sliding, walk
from symfuse.lower import once
from symfuse.sgraph.ir import Kernel
from symfuse.sgraph.once import runs_once

OPTION = "turn"
# Smaller weights stay in the caches, where their layout hardly matters.
_LEAST_BYTES = 1 << 17
_LEAST_PANEL_BYTES = 1 << 15
_PANEL = 16


def turnable(kernel: Kernel) -> dict[Tensor, Tensor]:
    """The constants that the kernel reads better in their other layout, each with that."""
    nodes = [] if runs_once(kernel) else list(walk(*kernel.terms))
    reduced = {node.attr for node in nodes if node.is_reduction}
    taps = {axis for subscript in sliding.windows(*nodes) for axis in subscript.free} & reduced
    suits: dict[Tensor, bool] = {}
    for node in (node for node in nodes if node.op == "load" and node.attr.constant and len(node.args) >= 2):
        rows, *columns = (bool(arg.free & reduced) for arg in node.args)
        count = indices.volume(node.attr.shape)
        size = count * node.dtype.bytes if isinstance(count, int) and indices.in_bounds(node) else 0
        if len(columns) == 1:
            is_better = rows and not columns[0] and node.dtype.bits >= 8 and size >= _LEAST_BYTES
        else:
            # Bytes are widened or packed in words, which takes work for each of them.
            has_panels = (
                4 * size >= _LEAST_PANEL_BYTES * node.dtype.bytes and node.attr.shape[0] % _PANEL == 0
            )
            is_better = (
                has_panels
                and not rows
                and bool(node.args[-1].free & taps)
                and node.dtype in (DType.F32, DType.I8)
            )
        suits[node.attr] = suits.get(node.attr, True) and is_better
    return {
        weight: replace(weight, name=f"{weight.name}_turned", shape=_turned(weight.shape, _PANEL))
        for weight, suited in suits.items()
        if suited
    }


def _turned(items: Sequence[Any], within: Any) -> tuple[Any, ...]:
    """A shape or some subscripts in the other layout. `within` is what goes with a panel's filters."""
    first, second, *taps = items
    return (first // _PANEL, *taps, second, within) if taps else (second, first)


def turn(kernel: Kernel) -> Kernel:
    """The kernel reading its `turnable` weights in their other layout."""
    turned = turnable(kernel)

    def node(old: Term) -> Term:
        if old.op != "load" or old.attr not in turned:
            return old
        return load(turned[old.attr], _turned(old.args, old.args[0] % _PANEL))

    return kernel.mapped(lambda term: rewrite(term, node))


def as_run(kernel: Kernel) -> Kernel:
    """The kernel with its weights turned, if its schedule asks for that."""
    return turn(kernel) if kernel.schedule and kernel.schedule.options.get(OPTION) else kernel


def transposed(value: Any) -> Any:
    """A weight in its other layout, which all its uses share."""
    (rows, *others), element = value.type.shape, value.type.element_type
    turned = ir.RankedTensorType.get(list(_turned(value.type.shape, _PANEL)), element)

    def transpose(weights: Sequence[Any]) -> list[Any]:
        source, order = weights[0], [1, 0]
        if len(others) > 1:
            shape = [rows // _PANEL, _PANEL, *others]
            groups = [[0, 1], *([dim] for dim in range(2, len(shape)))]
            source = tensor.expand_shape(ir.RankedTensorType.get(shape, element), source, groups, [], shape)
            order = [0, *range(3, len(shape)), 2, 1]
        return list(
            linalg.transpose(source, outs=[tensor.empty(turned.shape, element)], permutation=order).results
        )

    return once.computed(OPTION, [value], [turned], transpose)[0]
