"""An estimate of the registers that ptxas gives a planned kernel, without emitting it."""

from collections.abc import Iterator

from symfuse.lower.cuda import nodes
from symfuse.lower.cuda.nodes import Node, Phase
from symfuse.lower.cuda.plan import Plan

_BASE = 24


def estimate(plan: Plan) -> int:
    kept, most = 0, 0
    for phase in plan.phases:
        kept += sum(_unpacked(each.during) for each in phase.carried)
        most = max(most, kept + _working(phase))
        # A loop of one step is no loop, so a later phase finds its loads still in registers.
        axis = phase.axis
        if axis and isinstance(axis.extent, int) and axis.extent <= plan.space.sizes[axis]:
            kept += sum(load.words for load in _direct_loads(phase)) // 2
    return _BASE + most


def _unpacked(node: Node) -> int:
    return max(node.words, 1 << node.registers.bit_count())


def _direct_loads(phase: Phase) -> Iterator[nodes.Load]:
    staged = [write.source for write in phase.staged]
    return (node for node in phase.nodes if isinstance(node, nodes.Load) and node not in staged)


def _addresses(load: nodes.Load) -> int:
    """A pointer for each vector that no immediate offset reaches, and a register for each one in transit."""
    vectors = 1 << load.registers.bit_count() - len(load.place.vector)
    static = all(isinstance(extent, int) for extent in load.place.access.tensor.shape[1:])
    narrow = load.dtype.bytes * (1 << len(load.place.vector)) < 4
    return (
        3
        + (0 if static else 2 * min(vectors, 16))
        + vectors * narrow
        + vectors * bool(load.place.conditions) // 2
    )


def _fragments(fold: nodes.Fold) -> int:
    """The operands of one step along the depth, with those of the next in flight."""
    total = 0.0
    for operand in fold.operands:
        across = 1 << (operand.registers & ~fold.reduced).bit_count()
        along = min(4, 1 << (operand.registers & fold.reduced).bit_count())
        total += across * along * (operand.dtype.bytes / 4 if isinstance(fold, nodes.MatrixProduct) else 1)
    return int(min(total, 64))


def _working(phase: Phase) -> int:
    updates = [each.update for each in phase.carried]
    folds = [node for node in phase.nodes if isinstance(node, nodes.Fold)]
    results = sum(_unpacked(fold) for fold in folds if fold not in updates)
    operands = {
        operand for fold in folds for operand in fold.operands if phase.axis and phase.axis in fold.depends
    }
    resident = sum(each.words for each in operands if phase.axis not in each.depends)
    loads = sum(load.words + _addresses(load) for load in _direct_loads(phase))
    copies = sum(_addresses(write.source) + 4 for write in phase.staged)  # type: ignore[arg-type]
    stores = max((each.value.words for each in phase.stores), default=0)
    return results + resident + loads + copies + max([stores // 2, *map(_fragments, folds)])
