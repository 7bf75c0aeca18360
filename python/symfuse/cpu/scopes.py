"""What a plan has so far: its open loops, its buffers, and the tiles that they hold."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from symfuse.algebra import (
    Axis,
    Term,
    ordered,
    state,
    walk,
)
from symfuse.cpu.access import full_size_cost, length
from symfuse.cpu.orientation import Orientation
from symfuse.cpu.plan import Buffer, Repeat, Step, Strategy
from symfuse.tile.program import (
    Loop,
    TileProgram,
    covers,
    home,
)

# Arithmetic, in fused multiply-adds, above which a trip through scratch is cheaper than doing it again.
WORTH_KEEPING = 6


@dataclass
class _Scope:
    """The block, or one step of a loop. `kept` has the buffers that hold each term's tile."""

    loop: Loop | None = None
    steps: list[Step] = field(default_factory=list)
    kept: dict[Term, list[Term]] = field(default_factory=dict)


class Scopes:
    def __init__(self, program: TileProgram, strategy: Strategy) -> None:
        self.program, self.strategy, self.grid = program, strategy, program.grid
        self.orientation = Orientation(strategy.lanes, program)
        self.chunks = {
            axis: max(1, min(axis.extent, strategy.chunk)) if isinstance(axis.extent, int) else strategy.chunk
            for axis in program.whole
        } | {axis: max(1, length(axis)) for axis in program.held}
        self.scopes = [_Scope()]
        self.buffers: dict[Term, Buffer] = {}
        # The scope that fills each buffer, out of which nothing that reads it can be hoisted.
        self.depths: dict[Term, int] = {}
        self.shared: set[Term] = set()
        self.numbers = itertools.count()

    def note_sharing(self, roots: list[Term]) -> None:
        """Find the costly subterms that several steps need."""
        users: dict[Term, set[Term | None]] = {root: {None} for root in roots}
        self.shared = set()
        for term in reversed(self.program.subterms(*roots)):
            if len(users.setdefault(term, set())) > 1 and full_size_cost(term) >= WORTH_KEEPING:
                self.shared.add(term)
            own_step = term in self.program.reductions or term in self.shared
            for operand in self.program.operands(term):
                users.setdefault(operand, set()).update({term} if own_step else users[term])

    def walked(self, chunks: Sequence[Loop]) -> list[Loop]:
        return [loop for loop in chunks if loop.axis not in self.chunks or not covers(self.chunks, loop.axis)]

    @contextmanager
    def repeating(self, loops: Sequence[Loop]) -> Iterator[None]:
        self.scopes += map(_Scope, loops)
        yield
        for loop in reversed(loops):
            steps = tuple(self.scopes.pop().steps)
            self.scopes[-1].steps.append(Repeat(loop, steps))

    def home(self, term: Term) -> int:
        """The outermost scope in which a term can be computed."""
        loops = [scope.loop for scope in self.scopes if scope.loop]
        return max(home(loops, term), *(self.depths.get(part, 0) for part in walk(term)))

    def is_whole(self, axis: Axis) -> bool:
        return axis in self.chunks and covers(self.chunks, axis)

    def laid_out(self, axes: frozenset[Axis], lane: Axis | None) -> tuple[Axis, ...]:
        inward = [*(axis for axis in self.grid if axis in axes), *ordered(axes - set(self.grid))]
        return tuple(sorted(inward, key=lambda axis: axis == lane))

    def allocate(self, term: Term, buffer: Buffer, axes: Sequence[Axis] | None = None) -> Term:
        """`axes` are those along which it is read, if they are not its own."""
        leaf = state(f"'{next(self.numbers)}", buffer.axes if axes is None else axes, term.dtype)
        self.buffers[leaf], self.depths[leaf] = buffer, len(self.scopes) - 1
        return leaf

    def copies(self, term: Term) -> list[Term]:
        return [leaf for scope in self.scopes for leaf in scope.kept.get(term, ())]
