"""Along which axis each tile lies in vector registers and in scratch memory."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from symfuse.algebra import Axis, DType, Term, ordered, sliding
from symfuse.cpu.access import contiguous_axis, length, longest, volume
from symfuse.tile.program import Contract, Load, Rank, Recurrence, Reduce, Scan, TileProgram, leaves

# Along a shorter axis, a vector is too empty to be worth its contiguous loads.
SHORT_AXIS = 4


@dataclass(frozen=True)
class Form:
    """How a reduction is laid over a register tile.

    Of a contraction's `factors`, the first has the column axis, and the second lacks it.
    """

    depths: tuple[Axis, ...]
    lane: Axis
    column: Axis | None
    row: Axis | None = None
    factors: tuple[Term, Term] | None = None


def largest_load(program: TileProgram) -> Term | None:
    loads = (term for term in program.terms if term.op == "load")
    return max(loads, key=lambda load: volume(load.free) * load.dtype.bytes, default=None)


def block_order(program: TileProgram) -> list[Axis]:
    """The grid's axes, slowest first. Blocks that read the same tile of the largest input run together."""
    largest = largest_load(program)
    moving = set() if largest is None else set(largest.free)
    moving.update(loop.part for loop in program.loops if loop.part and loop.axis in moving)
    return sorted(program.grid, key=lambda axis: axis not in moving)


class Orientation:
    """Chooses axes so that most data is read along its rows."""

    def __init__(self, preferred: str, program: TileProgram) -> None:
        self.preferred, self.grid, self.reductions = preferred, program.grid, program.reductions
        self.updates = {carry.state: carry.update for loop in program.loops for carry in loop.carries}
        self.forms: dict[Reduce, Form] = {}
        self.known: dict[Term, Axis | None] = {}

    def lane(self, term: Term) -> Axis | None:
        """The axis along which a term's tile is contiguous, or is best computed."""
        if term not in self.known:
            # A state's update mentions the state, which then has no say.
            self.known[term] = None
            if term.op == "load":
                self.known[term] = contiguous_axis(term)
            elif isinstance(node := self.reductions.get(term), Scan):
                self.known[term] = self.best([node.running], term.free)
            elif isinstance(node, Recurrence):
                self.known[term] = (
                    self.best([node.running, node.decay], term.free - {node.along}) or node.along
                )
            elif isinstance(node, Rank):
                self.known[term] = node.order.slot or self._default(term.free)
            elif term in self.reductions:
                self.known[term] = self.form(self.reductions[term]).column
            elif term.op == "state":
                folded = [leaf for leaf in leaves(self.updates.get(term, term)) if leaf in self.reductions]
                alike = [self.lane(leaf) for leaf in folded if leaf.free == term.free]
                self.known[term] = alike[0] if alike else self._default(term.free)
            else:
                self.known[term] = self.best([term], term.free)
        return self.known[term]

    def best(self, terms: Sequence[Term], axes: frozenset[Axis]) -> Axis | None:
        """The one of `axes` along which to compute some terms."""
        votes: Counter[Axis] = Counter()
        for leaf in leaves(*terms):
            axis = self.lane(leaf)
            if axis in axes and axis is not None and length(axis) >= SHORT_AXIS:
                # A buffer is both written and read.
                votes[axis] += volume(leaf.free) * (1 if leaf.op == "load" else 2)
        return max(ordered(votes), key=votes.__getitem__) if votes else self._default(axes)

    def _default(self, axes: frozenset[Axis]) -> Axis | None:
        return self._preferred(axes) or longest(axes)

    def _preferred(self, axes: frozenset[Axis]) -> Axis | None:
        return next((axis for axis in ordered(axes) if axis.name == self.preferred), None)

    def form(self, node: Reduce) -> Form:
        if node not in self.forms:
            self.forms[node] = self._form(node)
        return self.forms[node]

    def _form(self, node: Reduce) -> Form:
        depths, axes = frozenset(node.axes), node.value.free.union(node.axes)
        # A register tile is sized for lanes of 32 bits.
        if isinstance(node, Contract) and node.value.dtype in (DType.F32, DType.I32):
            small, large = sorted(node.factors, key=lambda factor: volume(factor.free))
            lane = self._preferred(axes) or self.best([large], large.free)
            wide, other = (small, large) if lane not in large.free else (large, small)
            column = self._column([wide], wide.free - other.free) if lane in depths else lane
            is_depthwise = other.free <= wide.free and lane == column and sliding.windows(wide)
            if lane is not None and column is not None and column not in other.free and not is_depthwise:
                row = self._row(other.free - wide.free, other)
                inward = self._inward(node, lane, [large])
                if lane not in depths and other.op == "load" and contiguous_axis(other) in depths:
                    # Elements that are broadcast straight from a tensor are taken in its order.
                    steps = dict(sliding.steps(Load.of(other).address))
                    inward = tuple(sorted(inward, key=lambda axis: -steps.get(axis, math.inf)))
                return Form(inward, lane, column, row, (wide, other))
        lane = self.best(node.terms, axes)
        assert lane is not None
        column = self._column(node.terms, node.value.free) if lane in depths else lane
        # The neighbours under a depthwise convolution share their weights.
        sharing = [
            leaf.free for leaf in leaves(*node.terms) if sliding.windows(*node.terms) and lane == column
        ]
        own = node.value.free - {lane}
        row = self._row(own - frozenset.intersection(own, *sharing), node.element)
        return Form(self._inward(node, lane, node.terms), lane, column, row)

    def _row(self, axes: frozenset[Axis], operand: Term) -> Axis | None:
        """Of two sides of an image that are as long, the one along which pixels are adjacent."""
        return max(ordered(axes)[:: -1 if sliding.windows(operand) else 1], key=length, default=None)

    def _column(self, terms: Sequence[Term], axes: frozenset[Axis]) -> Axis | None:
        """The axis along which results of horizontal sums lie: the one that moves least far in memory."""
        loads = [leaf for leaf in leaves(*terms) if leaf.op == "load"]
        loads.sort(key=lambda load: -volume(load.free))
        inward = [axis for load in loads for arg in reversed(load.args) for axis in ordered(arg.free)]
        inward += reversed(self.grid)
        near = next((axis for axis in inward if axis in axes and length(axis) >= SHORT_AXIS), None)
        return self._preferred(axes) or near or longest(axes)

    def _inward(self, node: Reduce, lane: Axis, terms: Sequence[Term]) -> tuple[Axis, ...]:
        innermost = lane if lane in node.axes else self.best(terms, frozenset(node.axes))
        return tuple(sorted(node.axes, key=lambda axis: axis == innermost))
