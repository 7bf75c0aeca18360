"""Reads bytes that hold two 4-bit values as a tensor of such values, which the back ends load as vectors.

Sources unpack with shifts, masks and choices in many spellings. So a candidate is not matched, but tried on
every byte.
"""

from functools import lru_cache, partial

import numpy as np

from symfuse.algebra import Axis, DType, Tensor, Term, cast, index, indices, replace, tensors_of, walk
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.integers import wraps
from symfuse.sgraph.ir import Kernel
from symfuse.tile.program import leaves, surface

_BYTE, _HALF = Axis("!byte", 256), Axis("!half", 2)
_HALVES = np.arange(256)[:, None] >> np.array([0, 4]) & 15
_VALUES = {DType.U4: _HALVES, DType.I4: (_HALVES ^ 8) - 8}


def unpacked(kernel: Kernel) -> tuple[Kernel, dict[Tensor, Tensor]]:
    """The kernel with such loads, and the tensor that stands for each one of bytes, in the same memory."""
    found: dict[Tensor, dict[Term, Term]] = {}
    for node in walk(*kernel.terms):
        if wraps(node.dtype) and (value := _as_nibble(node)) is not None:
            found.setdefault(leaves(node)[0].attr, {})[node] = value
    views = {}
    for tensor, values in found.items():
        changed = kernel.mapped(partial(replace, replacements=values))
        own = set(changed.inputs) & set(tensors_of(*values.values()))
        # One binding has one type.
        if tensor not in changed.inputs and len(own) == 1:
            kernel, views[tensor] = changed, own.pop()
    return kernel, views


@lru_cache(maxsize=4096)
def _as_nibble(term: Term) -> Term | None:
    """A load of 4 bits plus a constant, if that is what the term makes of one byte and one index's parity."""
    parts = list(surface(term))
    parities = [part for part in parts if part.op == "mod" and part.args[1] is index(2)]
    if len(parities) != 1 or len(leaves(term)) != 1 or any(part.is_reduction for part in parts):
        return None
    (byte,), (parity,) = leaves(term), parities
    if byte.op != "load" or byte.dtype not in (DType.I8, DType.U8) or not indices.in_bounds(byte):
        return None
    position, count = 2 * indices.address(byte) + parity, indices.volume(byte.attr.shape)
    general = replace(term, {byte: cast(index(_BYTE), byte.dtype), parity: index(_HALF)})
    is_closed = general.free == {_BYTE, _HALF} and all(
        part.op not in ("size", "scalar") for part in walk(general)
    )
    is_in_order = any(indices.stride(position, axis) == 1 for axis in parity.free)
    if not (is_closed and is_in_order and isinstance(count, int) and not leaves(*byte.args)):
        return None
    points = {_BYTE: np.arange(256), _HALF: np.arange(2)}
    table = Evaluator(lambda tensor, at: np.zeros(()))(general, points).along((_BYTE, _HALF)).astype(np.int64)
    for dtype, values in _VALUES.items():
        if (table - values == (offset := int(table[0, 0]))).all():
            view = Tensor(f"{byte.attr.name}_halves", (2 * count,), dtype, byte.attr.constant)
            value = cast(view[position], term.dtype)
            return value - -offset if offset else value
    return None
