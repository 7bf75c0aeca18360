"""Where a tensor's elements lie. Kernels take dense tensors, with the dimensions in any one order."""

from collections.abc import Sequence
from typing import Any

import torch

# IREE compiles for buffers that start on a cache line, as PyTorch's allocators make them.
CACHE_LINE = 64

# For reading: asking for a writable address would count as a write, see `weights`. An older PyTorch has no
# other.
address_of = getattr(torch.Tensor, "const_data_ptr", torch.Tensor.data_ptr)


def memory_order(example: torch.Tensor) -> list[int]:
    """The dimensions from the outermost in memory to the innermost. Those of size 1 keep their places."""
    long = [dim for dim, size in enumerate(example.shape) if typical(size) != 1]
    strides = [typical(stride) for stride in example.stride()]
    # A broadcast is copied, and then the plain order is the best.
    is_broadcast = any(strides[dim] == 0 for dim in long)
    moved = {} if is_broadcast else dict(zip(long, sorted(long, key=lambda dim: -strides[dim])))
    return [moved.get(dim, dim) for dim in range(example.dim())]


def typical(size: Any) -> int:
    return size.node.hint if isinstance(size, torch.SymInt) else size


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim], step = step, step * max(shape[dim], 1)
    return tuple(strides)


def lie_alike(shape: Sequence[int], first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two sets of strides put each element in the same place."""
    return 0 in shape or all(size == 1 or one == other for size, one, other in zip(shape, first, second))
