"""Kernels that read weights alone. They run when the module loads, so they cost memory and no time."""

from collections.abc import Sequence

from symfuse.algebra.fixed import bytes_of
from symfuse.sgraph.ir import Kernel

# The share of a family's time that each such kernel must save, and that a second copy of its weights must.
_PRICE_OF_A_KERNEL = 0.01
_PRICE_OF_A_COPY = 0.1
# The same for a temporary that is so many times as large as the results, as a head's logits are.
_SWOLLEN, _PRICE_OF_A_SWOLLEN_TEMPORARY = 256, 0.05


def runs_once(kernel: Kernel) -> bool:
    return all(tensor.constant for tensor in kernel.outputs)


def at_each_call(kernels: Sequence[Kernel]) -> list[Kernel]:
    """The kernels whose time counts. In a family that only makes weights, all do, so that it loads fast."""
    return [kernel for kernel in kernels if not runs_once(kernel)] or list(kernels)


def added_bytes(kernels: Sequence[Kernel]) -> float:
    return bytes_of(*(tensor for kernel in kernels if runs_once(kernel) for tensor in kernel.outputs))


def memory_handicap(kernels: Sequence[Kernel]) -> float:
    """The factor by which a family must be faster than one that keeps nothing."""
    sizes = [bytes_of(*kernel.outputs) for kernel in at_each_call(kernels) if not kernel.split]
    swollen = _PRICE_OF_A_SWOLLEN_TEMPORARY * (
        max(sizes, default=0) > _SWOLLEN * bytes_of(*kernels[-1].outputs)
    )
    if not (count := len(kernels) - len(at_each_call(kernels))):
        return 1.0 + swollen
    made = {tensor for kernel in kernels for tensor in kernel.outputs}
    weights = {tensor for kernel in kernels for tensor in kernel.inputs if tensor.constant} - made
    copies = added_bytes(kernels) / max(bytes_of(*weights), 1)
    return 1 + count * _PRICE_OF_A_KERNEL + copies * _PRICE_OF_A_COPY + swollen
