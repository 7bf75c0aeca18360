"""An estimate of the registers that ptxas gives a planned kernel, without emitting it."""

from symfuse.algebra import Term, indices
from symfuse.algebra.sliding import windows
from symfuse.cuda import nodes
from symfuse.cuda.layout import BitSpace
from symfuse.cuda.nodes import Distributed, Phase
from symfuse.cuda.plan import ThreadPlan
from symfuse.cuda.settings import Settings
from symfuse.cuda.target import RESERVED_SHARED_BYTES
from symfuse.errors import TooLarge
from symfuse.sgraph.device import Device
from symfuse.tile.program import covers, is_ready

REGISTER_FILE = 65536
# What a thread needs for addresses and counters, whatever its tiles are.
_BASE = 20
EARLY_WORDS = 16
_CROWDED = 160
_PRODUCER = 24


class Spills(TooLarge):
    """A schedule that needs more registers than a thread has."""


def estimate(plan: ThreadPlan) -> int:
    first = [load.place.access for load in _direct_loads(plan.phases[0])]
    waiting = (load.words for load in early_loads(plan) if load.place.access not in first)
    return _without_early_loads(plan) + sum(waiting)


def by_role(settings: Settings) -> tuple[int, int, int]:
    """The registers of each thread when a block with a producer starts; then those of the producer's
    warpgroup, and of the others."""
    at_start = min(255, REGISTER_FILE // settings.threads) // 8 * 8
    computing = (at_start * settings.threads - _PRODUCER * 128) // (32 * settings.warps)
    return at_start, _PRODUCER, min(255, computing) // 8 * 8


def assured_blocks(plan: ThreadPlan, device: Device) -> int:
    """How many blocks ptxas should leave room for on a multiprocessor.

    Told nothing, it may spill to fit one more; told one, it spends registers freely on unrolling. So this is
    as many as can fit with a wide margin over the estimate.
    """
    if plan.settings.blocks:
        return 1
    threads, needed = 32 * plan.settings.warps, estimate(plan)
    limits = [
        REGISTER_FILE // (threads * max(needed * 3 // 2, needed + 32)),
        int(device.details["shared_bytes"]) // (plan.shared_bytes + RESERVED_SHARED_BYTES),
        int(device.details["threads"]) // threads,
        int(device.details["blocks"]),
    ]
    return max(1, min(limits))


def early_loads(plan: ThreadPlan) -> list[nodes.GlobalLoad]:
    """Small loads that can start with the block, so that their latency is over when they are needed."""
    # The threads of a block share the register file, so more warps leave each thread fewer.
    room = min(EARLY_WORDS, min(_CROWDED, 1536 // plan.settings.warps) - _without_early_loads(plan))
    sizes, found = plan.space.sizes, []
    fixed = {axis for axis in sizes if axis in plan.program.grid or covers(sizes, axis)}
    for phase in plan.phases:
        for load in _direct_loads(phase):
            if load.depends <= fixed and is_ready(load.place.access.address) and load.words <= room:
                found.append(load)
                room -= load.words
    return found


def _without_early_loads(plan: ThreadPlan) -> int:
    kept, most = 0, 0
    for phase in plan.phases:
        kept += sum(_unpacked(carry.during) for carry in phase.carried)
        most = max(most, kept + _working(phase, plan.space))
        # A loop of one step is no loop, so a later phase finds its loads still in registers.
        if phase.axis and covers(plan.space.sizes, phase.axis):
            kept += sum(load.words for load in _direct_loads(phase)) // 2
    return _BASE + most


def _unpacked(node: Distributed) -> int:
    return max(node.words, 1 << node.registers.bit_count())


def _direct_loads(phase: Phase) -> list[nodes.GlobalLoad]:
    staged = [write.source for write in phase.copies]
    return [node for node in phase.nodes if isinstance(node, nodes.GlobalLoad) and node not in staged]


def _in_transit(load: nodes.GlobalLoad, space: BitSpace, is_copy: bool) -> int:
    """The loaded words, the conditions, and a pointer for each vector that no immediate offset reaches."""
    access, counting = load.place.access, load.registers & ~sum(load.place.vector)
    strides = {axis: indices.stride(access.address, axis) for axis in access.axes}
    # Neighbours along an axis that is divided, as for a group's scale, mostly share one element.
    divided = (space.mask([axis]) for axis, stride in strides.items() if stride is None)
    shared = sum(min(4, (counting & bits).bit_count()) for bits in divided)
    vectors = 1 << counting.bit_count() - shared * (not access.contiguous)
    dynamic = counting & space.mask(axis for axis, stride in strides.items() if isinstance(stride, Term))
    size = load.dtype.bytes * (1 << len(load.place.vector))
    words = 0 if is_copy and size >= 4 else vectors * max(1, int(size / 4))
    return 2 * min(16, 1 << dynamic.bit_count()) + words + vectors * bool(load.place.conditions) // 2


def _fragments(fold: nodes.Fold, phase: Phase) -> int:
    """The operands of one step along the depth that are not in registers already."""
    total, is_mma = 0.0, fold.fragments is not None
    if fold.is_wide:
        # All of A must be in registers before the first instruction.
        return sum(operand.words for operand in fold.operands if not _is_resident(operand, fold, phase))
    results = [(node.mask, node.layout) for node in phase.nodes if isinstance(node, nodes.Fold)]
    for operand in fold.operands:
        if not _is_resident(operand, fold, phase) and (operand.mask, operand.layout) not in results:
            across = 1 << (operand.registers & ~fold.reduced).bit_count()
            along = min(4, 1 << (operand.registers & fold.reduced).bit_count())
            total += across * along * (operand.dtype.bytes / 4 if is_mma else 1)
    is_outer = len({operand.mask for operand in fold.operands}) > 1
    return int(min(total, 32) if is_mma else min(total, 64 if is_outer else 16) * 1.25)


def _ordering(node: Distributed) -> int:
    """A scan keeps a tree of totals. A top-k keeps pairs: those that wait, and two lists while they merge."""
    if isinstance(node, nodes.Selection):
        return 2 * _unpacked(node.source) + 5 * _unpacked(node) + 8
    return _unpacked(node) * -(-node.working.bits // 32) if isinstance(node, nodes.Prefix) else 0


def _streaming(stream: nodes.Stream) -> int:
    """Its counters; and for each vector of a window, a pointer and the coordinates that its padding tests."""
    loads = (write.source for term, write in stream.staged.items() if windows(term))
    counting = (it.registers & ~sum(it.place.vector) for it in loads if isinstance(it, nodes.GlobalLoad))
    return 4 * len(stream.axes) + sum(4 * min(8, 1 << bits.bit_count()) for bits in counting)


def _is_resident(operand: Distributed, fold: nodes.Fold, phase: Phase) -> bool:
    return phase.axis in fold.depends and phase.axis not in operand.depends


def _working(phase: Phase, space: BitSpace) -> int:
    updates = [carry.update for carry in phase.carried]
    folds = [node for node in phase.nodes if isinstance(node, nodes.Fold)]
    results = sum(_unpacked(fold) * len(fold.reduce.empty) for fold in folds if fold not in updates)
    results += sum(map(_ordering, phase.nodes))
    resident = {node for fold in folds for node in fold.operands if _is_resident(node, fold, phase)}
    # What passes through registers before a loop has left them when its steps begin.
    direct = _direct_loads(phase)
    before = [load for load in direct if phase.axis and phase.axis not in load.depends and load.words > 4]
    loads = sum(_in_transit(load, space, False) for load in direct if load not in before)
    staged = (write.source for write in phase.copies)
    copies = sum(_in_transit(load, space, True) + 6 for load in staged if isinstance(load, nodes.GlobalLoad))
    copies += sum(map(_streaming, phase.streams))
    # Words that lanes exchange leave as they come.
    held = (store.value.words for store in phase.stores if not isinstance(store.value, nodes.Exchange))
    stores = max(held, default=0)
    operands = max([stores // 2, *(_fragments(fold, phase) for fold in folds)])
    step = results + sum(node.words for node in resident) + loads + copies + operands
    return max(step, sum(load.words for load in before))
