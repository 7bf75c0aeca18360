"""The work that no schedule avoids, as polynomials in the run-time sizes.

A bound needs only terms, so it can rule out a form or a set of cuts before any kernel is built for it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from symfuse.algebra import Axis, Definition, DType, Size, Tensor, Term, index, indices, walk
from symfuse.algebra.fixed import is_fixed
from symfuse.algebra.likeness import first_element
from symfuse.search.work import Extents, is_contraction
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel
from symfuse.sgraph.once import at_each_call


@dataclass(frozen=True)
class Bound:
    """The multiply-adds of contractions, and for each tensor the elements that must move.

    `factors` are the types that the contractions' operands have, before a float is widened.
    """

    products: Term
    elements: tuple[tuple[Tensor, Size], ...]
    factors: frozenset[DType]

    def seconds(self, device: Device, extents: Extents, narrow: bool) -> float:
        """`narrow` says whether tensor cores may take the operands."""
        rate = max(device.flops, device.tensor_flops if narrow or device.details.get("tf32") else 0)
        rate = max(rate, device.fastest_flops(*self.factors))
        touched: dict[Tensor, int] = {}
        for tensor, count in self.elements:
            reached = min(extents(count), extents(indices.volume(tensor.shape)))
            touched[tensor] = max(touched.get(tensor, 0), reached)
        moved = sum(tensor.dtype.bytes * count for tensor, count in touched.items())
        bandwidth = max(device.cache_bandwidth, device.memory_bandwidth)
        return max(2 * extents(self.products) / rate, moved / bandwidth)


def _points(axes: Iterable[Axis]) -> Size:
    return indices.volume([axis.extent for axis in axes])


def _bound(nodes: Sequence[Term], stores: Sequence[Definition]) -> Bound:
    # Copies of one sum under other names may be computed once.
    sums = {first_element(node): node for node in nodes if is_contraction(node)}.values()
    products = sum((index(_points([*node.free, node.attr])) for node in sums), index(0))
    read = [(node.attr, _points(node.free)) for node in nodes if node.op == "load"]
    written = ((store.tensor, _points(store.axes)) for store in stores)
    factors = (factor for node in sums for factor in node.args[0].args)
    widened = (f.args[0] if f.op == "cast" and f.args[0].dtype.is_float else f for f in factors)
    return Bound(products, (*read, *written), frozenset(factor.dtype for factor in widened))


@lru_cache(maxsize=1024)
def of_terms(stores: tuple[Definition, ...]) -> Bound:
    """However the terms are cut and mapped. A mask may spare most of the work, and weights may be folded."""
    nodes = list(walk(*(store.term for store in stores)))
    is_masked = any(
        node.op in ("lt", "le") and node.free and not node.args[0].dtype.is_float for node in nodes
    )
    return _bound([] if is_masked else [node for node in nodes if not is_fixed(node)], stores)


def of_kernel(kernel: Kernel) -> Bound:
    """A loop with a window may skip any share of its work."""
    is_masked = any(loop.window for loop in kernel.loops)
    return _bound([] if is_masked else list(walk(*kernel.terms)), kernel.all_stores)


def lower_bound(kernels: Sequence[Kernel], device: Device, extents: Extents) -> float:
    seconds = device.launch_seconds
    for kernel in at_each_call(kernels):
        if kernel.split:
            extents = Extents({**extents.sizes, str(kernel.split.part.extent): 1})
        narrow = any(node.dtype.bits <= 16 and node.dtype.is_float for node in walk(*kernel.terms))
        seconds += of_kernel(kernel).seconds(device, extents, narrow)
    return seconds
