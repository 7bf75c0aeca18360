"""A roofline for a whole family of kernels, before any size is chosen.

It orders the search; the tuner's model has the last word.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from symfuse.algebra import Axis, Term, indices, walk
from symfuse.search.work import Extents, is_contraction
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel
from symfuse.sgraph.once import at_each_call, memory_handicap
from symfuse.tile.grouping import lookup

_STATE_BYTES = 4
_SMALLEST_TILE = 8


def _sections(kernel: Kernel) -> Iterator[tuple[list[Term], float]]:
    """The nodes of each loop and of the stores, with the share of their points that a window leaves."""
    for loop in kernel.loops:
        terms = [*(carry.update for carry in loop.carries), *(store.term for store in loop.stores)]
        yield list(walk(*terms)), 0.5 if loop.window else 1.0
    yield list(walk(*(store.term for store in kernel.stores))), 1.0


def _contraction_rate(contraction: Term, device: Device) -> float:
    operands = contraction.args[0].args
    if contraction.dtype.is_integer:
        return device.fastest_flops(contraction.dtype)
    narrow = all(operand.op == "cast" and operand.args[0].dtype.bits <= 16 for operand in operands)
    return max(device.flops, device.tensor_flops if narrow or device.details.get("tf32") else 0)


def _traffic(kernel: Kernel, extents: Extents) -> float:
    """Bytes that must move at least once."""
    touched = {store.tensor: extents.volume(store.axes) for store in kernel.all_stores}
    for node in walk(*kernel.terms):
        if node.op == "load":
            elements = min(extents.volume(node.free), extents(indices.volume(node.attr.shape)))
            touched[node.attr] = max(touched.get(node.attr, 0), elements)
    return sum(tensor.dtype.bytes * elements for tensor, elements in touched.items())


def fits(kernel: Kernel, device: Device, extents: Extents) -> bool:
    """Whether some schedule of the kernel may be within the device's limits."""
    return (
        kernel.bindings <= device.most_bindings and least_block_bytes(kernel, extents) <= device.block_bytes
    )


def least_block_bytes(kernel: Kernel, extents: Extents) -> float:
    """What a block must hold even with tiles of one: its states and a row of each store, along whole axes."""
    tiled = {*kernel.grid, *(loop.axis for loop in kernel.loops)}
    held = [carry.state.free for loop in kernel.loops for carry in loop.carries]
    held += [frozenset(store.axes) for store in kernel.all_stores if store.term.op != "state"][:1]
    whole = [axes - tiled for axes in held]
    if any(not isinstance(axis.extent, int) for axes in whole for axis in axes):
        return math.inf
    return _STATE_BYTES * sum(map(extents.volume, whole))


def outline(kernels: Sequence[Kernel]) -> tuple[int, ...]:
    """How the contractions are shared among the kernels. The estimate is least sure between outlines."""
    counts = (sum(map(is_contraction, walk(*kernel.terms))) for kernel in at_each_call(kernels))
    return tuple(filter(None, counts))


def estimate(kernels: Sequence[Kernel], device: Device, extents: Extents) -> float:
    seconds = 0.0
    for kernel in at_each_call(kernels):
        if kernel.split:
            # On a GPU, the parts alone must fill the device where the rest of the grid is one tile.
            is_alone = extents.volume({*kernel.grid} - {kernel.split.part}) <= 2 * _SMALLEST_TILE
            most = device.processors if is_alone and device.kind == "cuda" else device.processors // 4
            parts = min(extents(kernel.split.axis.extent) // 64, max(most, 2))
            extents = Extents({**extents.sizes, str(kernel.split.part.extent): max(parts, 2)})
        seconds += device.launch_seconds + _tiled(kernel, device, extents)
    return seconds * memory_handicap(kernels)


def _tiled(kernel: Kernel, device: Device, extents: Extents) -> float:
    """Halve tiles for as long as that helps. What lacks a grid axis is done again for each of its tiles."""
    grid, key = kernel.grid, found[0] if (found := lookup(kernel)) else None
    arithmetic: dict[tuple[bool, ...], float] = defaultdict(float)
    reads: dict[tuple[bool, ...], float] = defaultdict(float)

    def repeats(axes: frozenset[Axis]) -> tuple[bool, ...]:
        if kernel.split and kernel.split.axis in axes:
            axes |= {kernel.split.part}
        return tuple(axis not in axes for axis in grid)

    for nodes, share in _sections(kernel):
        rates = {
            term: _contraction_rate(n, device) for n in nodes if is_contraction(n) for term in (n, n.args[0])
        }
        for node in nodes:
            if node.op == "load":
                elements = extents.volume(node.free)
                if key is not None and key in node.args:
                    elements = min(elements, extents(indices.volume(node.attr.shape)))
                reads[repeats(node.free)] += share * node.dtype.bytes * elements / device.cache_bandwidth
            elif work := extents.work(node):
                axes = node.free | {node.attr} if node.is_reduction else node.free
                arithmetic[repeats(axes)] += share * 2 * work / rates.get(node, device.flops / 2)
    traffic = _traffic(kernel, extents)
    memory = traffic / device.memory_bandwidth
    lengths = [max(1, extents(axis.extent)) for axis in grid]
    states = [
        (repeats(c.state.free), extents.volume(c.state.free)) for loop in kernel.loops for c in loop.carries
    ]
    capacity = device.block_bytes * (1 if device.kind == "cuda" else 8)

    def seconds(blocks: list[int]) -> float:
        def times(repeated: tuple[bool, ...], value: bool = True) -> int:
            return math.prod(count for count, again in zip(blocks, repeated, strict=True) if again == value)

        held = sum(_STATE_BYTES * volume / times(repeated, False) for repeated, volume in states)
        busy = sum(time * times(repeated) for repeated, time in arithmetic.items())
        moving = max(memory, sum(time * times(repeated) for repeated, time in reads.items()))
        waves = math.ceil(math.prod(blocks) / device.processors) * device.processors / math.prod(blocks)
        return (max(busy, moving) + 0.25 * min(busy, moving)) * waves * max(1.0, held / capacity)

    blocks = [
        length if kernel.split and axis == kernel.split.part else 1
        for axis, length in zip(grid, lengths, strict=True)
    ]
    best = current = seconds(blocks)
    while current <= 2 * best and math.prod(blocks) < 64 * device.processors:
        finer = [
            [*blocks[:place], min(2 * count, length), *blocks[place + 1 :]]
            for place, (count, length) in enumerate(zip(blocks, lengths, strict=True))
            if count < (length // _SMALLEST_TILE if place == len(grid) - 1 else length)
        ]
        if not finer:
            break
        current, blocks = min((seconds(option), option) for option in finer)
        best = min(best, current)
    return best
