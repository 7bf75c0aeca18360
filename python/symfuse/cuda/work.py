"""What a tile program moves and computes, in terms of its axes: all that the model needs of it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from symfuse.algebra import Axis, Size, Term, index, indices, reduce, walk
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.sliding import overlaps, steps, windows
from symfuse.cuda import access, operands, orders
from symfuse.cuda.access import Access
from symfuse.cuda.arrange import is_product, is_stencil
from symfuse.cuda.atoms import WIDE_ATOMS, Atom
from symfuse.tile.program import Load, Loop, Rank, Recurrence, Reduce, TileProgram, is_ready, leaves, surface

Axes = frozenset[Axis]
_TYPICAL_SIZE = 512
# The part of its axis that the average window is taken to leave, if it ends where a tensor says.
_TYPICAL_FILL = 0.75

# Windows that do not overlap look like heads, but are narrower.
_WIDEST_PATCH = 16


@dataclass(frozen=True)
class Transfer:
    """A load or a store. One that a second walk of an axis reads `again` is free if one tile covers it.

    `chunks` are the whole axes of the product that it feeds, and `each_step` says that the loop repeats that.
    Several points may read one element if it `slides` a window, or `gathers` through an index. One
    that is `by_group` reads another part of its tensor for each group of rows.
    """

    access: Access
    axes: Axes
    streams: bool
    is_store: bool = False
    again: Axis | None = None
    chunks: Axes = frozenset()
    each_step: bool = False
    slides: bool = False
    gathers: bool = False
    by_group: bool = False
    is_ready: bool = True


@dataclass(frozen=True)
class OrderWork:
    """A scan of a tile of `axes`, or a top-k that keeps so many `ranks`. A recurrence `is_serial`."""

    axes: Axes
    along: Axis
    varies: bool
    ranks: int = 0
    is_serial: bool = False


@dataclass(frozen=True)
class ReductionWork:
    """`left` and `right` are the axes that only one factor has. An `atom` may take the factors,
    and so may a `wide` one of warpgroups.
    """

    result: Axes
    depth: Axes
    left: Axes
    right: Axes
    atom: Atom | None
    wide: Atom | None
    varies: bool
    accumulates: bool
    feeds: bool
    is_fed: bool
    operand_work: tuple[float, float]


@dataclass
class PhaseWork:
    """A loop or the final stores. `share` is the part of the loop's axis that the average window leaves.

    A window whose ends are data leaves less only if the axes `by_data` have tiles of one.
    """

    loop: Loop | None
    share: float = 1.0
    longest_share: float = 1.0
    by_data: Axes = frozenset()
    orders: list[OrderWork] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    reductions: list[ReductionWork] = field(default_factory=list)
    work: dict[tuple[Axes, bool], float] = field(default_factory=lambda: defaultdict(float))

    @property
    def axis(self) -> Axis | None:
        return self.loop.axis if self.loop else None


class WorkSummary:
    def __init__(self, program: TileProgram, sizes: Mapping[str, int], atoms: tuple[Atom, ...]) -> None:
        self.program, self.atoms = program, atoms
        typical = defaultdict(lambda: _TYPICAL_SIZE, sizes)
        self._evaluator = Evaluator(lambda tensor, at: np.zeros(()), typical)
        self._extents: dict[Size, int] = {}
        self._feeding = operands.feeding(program)
        self._walkers: dict[Term, set[object]] = defaultdict(set)
        self._done: set[Term] = set()
        self.phases = [*map(self._phase, program.loops), self._phase(None)]
        self.reductions = [reduction for phase in self.phases for reduction in phase.reductions]
        self.transfers = [transfer for phase in self.phases for transfer in phase.transfers]
        self.loads = [transfer for transfer in self.transfers if not transfer.is_store]
        self.orders = [order for phase in self.phases for order in phase.orders]
        # A scan in linear time has no use for the axes that spell it.
        used = {axis for fold in self.reductions for axis in fold.result | fold.depth}
        used |= {axis for order in self.orders for axis in order.axes}
        used |= {axis for transfer in self.transfers for axis in transfer.axes} | orders.slots(program)
        self.whole = [axis for axis in program.whole if axis in used or not orders.scans(program)]
        subscripts = {at for term in program.terms if term.op == "load" for at in term.args}
        shifting = {
            axis
            for at in subscripts
            for axis, _ in steps(at)
            if overlaps(at) or (len(steps(at)) > 1 and self.extent(axis.extent) <= _WIDEST_PATCH)
        }
        depths = {axis for fold in self.reductions for axis in fold.depth}
        self.taps = [axis for axis in self.whole if axis in shifting & depths]

    def extent(self, size: Size) -> int:
        if size not in self._extents:
            self._extents[size] = max(1, self._evaluator.extent(size))
        return self._extents[size]

    @cached_property
    def groups(self) -> tuple[float, float, float]:
        """With keys at random: how many groups have rows, the rows of an average one, and of a large one."""
        if not (grouping := self.program.grouping):
            return 1, 1, 1
        rows = self.extent(grouping.rows.extent)
        usual = rows / (count := grouping.count * (1 - (1 - 1 / grouping.count) ** rows))
        return count, usual, min(usual + 2 * math.sqrt(usual), rows)

    def tensor_bytes(self, transfer: Transfer) -> float:
        tensor = transfer.access.tensor
        return tensor.dtype.bytes * self.extent(indices.volume(tensor.shape))

    def density(self, transfer: Transfer) -> float:
        """Distinct elements for each point: below one where neighbours share them, such as a scale."""
        points = math.prod(self.extent(axis.extent) for axis in transfer.axes)
        return min(1.0, self.tensor_bytes(transfer) / (points * transfer.access.tensor.dtype.bytes))

    def _shares(self, loop: Loop) -> tuple[float, float, Axes]:
        """A window that hangs on one run-time number counts as full."""
        looked_up = [frozenset().union(*(load.free for load in leaves(end))) for end in loop.window or ()]
        if any(looked_up):
            # Two such ends cut the axis into runs, one for each row.
            rows = math.prod(self.extent(axis.extent) for axis in looked_up[0])
            share, longest = (1 / rows, min(1.0, 4 / rows)) if all(looked_up) else (_TYPICAL_FILL, 1.0)
            return share, longest, looked_up[0] | looked_up[1]
        if not loop.window or any(node.op in ("scalar", "load") for node in walk(*loop.window)):
            return 1.0, 1.0, frozenset()
        axes, extent = tuple(loop.window[0].free | loop.window[1].free), self.extent(loop.axis.extent)
        points = {axis: np.linspace(0, self.extent(axis.extent) - 1, 9).astype(int) for axis in axes}
        start, stop = (self._evaluator(index(end), points).along(axes).clip(0, extent) for end in loop.window)
        lengths = np.maximum(stop - start, 1) / extent
        return float(lengths.mean()), float(lengths.max()), frozenset()

    def _phase(self, loop: Loop | None) -> PhaseWork:
        phase = PhaseWork(loop, *self._shares(loop)) if loop else PhaseWork(None)
        stores, carries = (loop.stores, loop.carries) if loop else (self.program.stores, ())
        # An accumulation's addition is part of its reduction.
        additions = {carry.update for carry in carries if carry.update.op == "add"}
        seen: set[Term] = set()

        def visit(root: Term, walkers: Mapping[Axis, object]) -> None:
            for term in surface(root):
                if term.op == "load":
                    self._load(phase, term, [(axis, by) for axis, by in walkers.items() if axis in term.free])
                    for index_tile in (leaf for leaf in leaves(*term.args) if leaf.op == "state"):
                        visit(index_tile, walkers)
                if term in seen or term in self._done:
                    continue
                varies = loop is not None and loop.changes(term)
                (seen if varies else self._done).add(term)
                node = self.program.reductions.get(term)
                if orders.is_running(node, self.program):
                    is_serial = isinstance(node, Recurrence)
                    phase.orders.append(OrderWork(term.free, node.along, varies, is_serial=is_serial))
                    for operand in orders.inputs(node):
                        visit(operand, walkers)
                elif isinstance(node, Rank):
                    # The values and the positions are found together.
                    if (ranking := reduce("nth", node.axes[0], node.element)) not in self._done:
                        self._done.add(ranking)
                        phase.orders.append(self._ranking(node, varies))
                        visit(node.ranked, {**walkers, node.axes[0]: node})
                elif node:
                    accumulates = loop is not None and node in loop.deferrable
                    phase.reductions.append(self._reduction(node, varies, accumulates))
                    own = {axis: node for axis in node.axes if axis != phase.axis}
                    for operand in operands.factors(node) or node.terms:
                        visit(operand, {**walkers, **own})
                elif term not in additions and not _widens_halves(term):
                    phase.work[term.free, varies] += operands.instructions(term)

        outer: dict[Axis, object] = {loop.axis: loop} if loop else {}
        for carry in carries:
            visit(carry.update, outer)
        for store in stores:
            streams = phase.axis in store.axes
            phase.transfers.append(Transfer(access.of_store(store), frozenset(store.axes), streams, True))
            visit(store.term, {axis: store for axis in store.axes if axis not in self.program.grid} | outer)
        return phase

    def _load(self, phase: PhaseWork, load: Term, walked: list[tuple[Axis, object]]) -> None:
        earlier, key = self._walkers[load], tuple(walked)
        if key not in earlier:
            axes = [axis for axis, _ in walked if earlier]
            again = max(axes, key=lambda axis: self.extent(axis.extent), default=None)
            streams = phase.axis in load.free
            found = Transfer(access.of_load(load), load.free, streams, again=again, is_ready=is_ready(load))
            owner = walked[-1][1] if walked else None
            if isinstance(owner, Reduce) and is_product(owner):
                each_step = phase.loop is not None and phase.loop.changes(owner.value)
                found = replace(found, chunks=frozenset(it.axis for it in owner.chunks), each_step=each_step)
            found = replace(found, slides=bool(windows(load)), gathers=Load.of(load).is_indirect)
            if grouping := self.program.grouping:
                by_group = grouping.rows not in load.free and grouping.number in walk(load)
                found = replace(found, gathers=found.gathers or grouping.rows in load.free, by_group=by_group)
            phase.transfers.append(found)
            earlier.add(key)

    def _ranking(self, node: Rank, varies: bool) -> OrderWork:
        (axis,), (element, slot, _) = node.axes, node.order
        return OrderWork(element.free | {axis}, axis, varies, self.extent(slot.extent) if slot else 1)

    def _reduction(self, node: Reduce, varies: bool, accumulates: bool) -> ReductionWork:
        (a, b), later = operands.factors(node) or [node.element] * 2, self._feeding[node.value]

        def is_result(factor: Term) -> bool:
            return any(leaf.free == factor.free for leaf in self.program.reductions.keys() & leaves(factor))

        def work(factor: Term) -> float:
            own = (term for term in surface(factor) if term.op != "cast" and term.free == factor.free)
            return sum(map(operands.instructions, own))

        if is_result(b) or (a.free - b.free) & later:
            a, b = b, a
        left, right, fed = a.free - b.free, b.free - a.free, is_result(a)
        atom, wide = (
            None if not found or is_stencil(node) else found[0]
            for found in (operands.on_atom(node, table) for table in (self.atoms, WIDE_ATOMS))
        )
        facts = varies, accumulates, bool(right & later) and not accumulates, fed
        operand_work = 0 if fed else work(a), work(b)
        return ReductionWork(
            node.value.free, frozenset(node.axes), left, right, atom, wide, *facts, operand_work
        )


def _widens_halves(term: Term) -> bool:
    """Tensor cores take 16-bit operands as they are, and bytes beside others of their kind."""
    if term.op != "cast" or term.dtype.bits <= (source := term.args[0].dtype).bits:
        return False
    return source.bits == 16 or (source.bits == 8 and source.is_float == term.dtype.is_float)
