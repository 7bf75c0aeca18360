"""Decides which parts of a term go through scratch, so that a loop can read the rest as vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from symfuse.algebra import (
    Axis,
    DType,
    Term,
    ordered,
    rebuild,
    replace,
    sliding,
)
from symfuse.cpu import joints
from symfuse.cpu.access import cost, length, longest, needs_gather, volume
from symfuse.cpu.joints import Joint
from symfuse.cpu.orientation import SHORT_AXIS
from symfuse.cpu.plan import Buffer, Sweep
from symfuse.cpu.scopes import WORTH_KEEPING, Scopes
from symfuse.tile.program import (
    Load,
    Reduce,
    Store,
    is_leaf,
    leaves,
)


class Staging(Scopes, ABC):
    @abstractmethod
    def compute(self, node: Reduce, leaf: Term, lane: Axis | None) -> None:
        """Fill a buffer with a reduction's tile."""

    def keep(self, term: Term, lane: Axis | None, panels: bool = False, copy: bool = False) -> Term:
        """A buffer with the term's tile, contiguous along `lane` if the term has it."""
        wanted = lane if lane in term.free else None
        lane = wanted or self.orientation.lane(term) or longest(term.free)
        for leaf in self.copies(term) + ([term] if term in self.buffers and not copy else []):
            if self.buffers[leaf].step(lane) and (panels or not self.buffers[leaf].panels):
                return leaf
        everything, self.scopes = self.scopes, self.scopes[: self.home(term) + 1]
        node = self.program.reductions.get(term)
        if not copy and (found := joints.halo(term) or joints.run(term, wanted, self.is_whole)):
            leaf = self.keep_joined(term, *found, wanted, panels)
        else:
            leaf = self.allocate(term, Buffer(self.laid_out(term.free, lane), panels))
            if node:
                self.compute(node, leaf, lane)
            else:
                self.fill(leaf, term, kept=term)
        self.scopes[-1].kept.setdefault(term, []).append(leaf)
        self.scopes = everything
        return leaf

    def keep_joined(
        self, term: Term, joined: Term, own: list[Joint], lane: Axis | None, panels: bool
    ) -> Term:
        """A buffer that is filled along joint axes, and read along the term's own."""
        within = next((joint for joint in own if lane in dict(joint.parts)), None)
        lane = within or lane or self.orientation.lane(joined)
        buffer = Buffer(self.laid_out(joined.free, lane), panels and not within, overread=lane in own)
        leaf = self.allocate(term, buffer, ordered(term.free))
        step = self.sweep(buffer.axes, [(leaf, joined)], kept=joined)
        self.scopes[-1].steps.append(step)
        return leaf

    def fill(self, target: Term, term: Term, kept: Term | None = None) -> None:
        step = self.sweep(self.buffers[target].axes, [(target, term)], kept)
        self.scopes[-1].steps.append(step)

    def sweep(
        self, axes: tuple[Axis, ...], writes: Sequence[tuple[Term | Store, Term]], kept: Term | None = None
    ) -> Sweep:
        lane = axes[-1] if axes else None
        terms = [self.staged(term, frozenset(axes), lane, kept) for _, term in writes]
        done = tuple((target, term) for (target, _), term in zip(writes, terms))
        crossings = [(part, axis) for term in terms for part, axis in self.crossings(term, lane)]
        if not crossings:
            return Sweep(axes, done)
        across = max(crossings, key=lambda crossing: volume(crossing[0].free))[1]
        crossed = dict.fromkeys(part for part, axis in crossings if axis == across)
        return Sweep(axes, done, across, tuple(crossed))

    def staged(self, root: Term, axes: frozenset[Axis], lane: Axis | None, kept: Term | None = None) -> Term:
        """The term with buffers in place of its reductions, and of what a loop over `axes` would repeat."""
        done: dict[Term, Term] = {}

        def visit(term: Term) -> Term:
            if term not in done:
                plain = [leaf for leaf in self.copies(term) if not self.buffers[leaf].panels]
                if plain:
                    done[term] = max(plain, key=lambda leaf: self.buffers[leaf].step(lane) > 0)
                elif term in self.program.reductions:
                    done[term] = self.keep(term, None)
                elif term.op == "state":
                    done[term] = term
                elif term is not kept and term.dtype is DType.F32 and self.is_repeated(term, axes, lane):
                    done[term] = self.keep(term, lane if term.free != axes else None)
                else:
                    done[term] = rebuild(term, map(visit, term.args))
            return done[term]

        return visit(root)

    def is_repeated(self, term: Term, axes: frozenset[Axis], lane: Axis | None) -> bool:
        if is_leaf(term) or cost(term) < (WORTH_KEEPING if lane in term.free else 2):
            return False
        # No loop has a joint for its axis, so `home` cannot tell where such a term belongs.
        if any(isinstance(axis, Joint) for axis in term.free):
            return False
        return term in self.shared or volume(axes - term.free) > 1 or self.home(term) < len(self.scopes) - 1

    def direction(self, leaf: Term, lane: Axis) -> Axis | None:
        """The axis along which a leaf can be read as a vector: `lane` if possible."""
        if leaf.op == "state":
            buffer = self.buffers[leaf]
            return (
                lane if buffer.step(lane) else longest(axis for axis in leaf.free if buffer.step(axis) == 1)
            )
        return self.orientation.lane(leaf) if needs_gather(leaf, lane) else lane

    def crossings(self, root: Term, lane: Axis | None) -> list[tuple[Term, Axis]]:
        """The largest subterms that move with `lane` but lie along one other axis, each with that axis."""
        found, seen, stack = [], set(), [root]
        while stack and lane is not None:
            if (term := stack.pop()) in seen or lane not in term.free:
                continue
            seen.add(term)
            directions = {self.direction(leaf, lane) for leaf in leaves(term) if lane in leaf.free}
            axis = directions.pop() if len(directions) == 1 else None
            if axis is not None and axis != lane and length(axis) >= SHORT_AXIS and term.dtype.bits <= 32:
                found.append((term, axis))
            elif not is_leaf(term):
                stack += term.args
        return found

    def in_line(self, term: Term, axes: frozenset[Axis], lane: Axis) -> Term:
        """A term for a fold's inner loop, which has no room to transpose anything."""
        term = self.staged(
            replace(term, {part: self.keep(part, lane) for part in self.halos(term, lane)}), axes, lane
        )
        term = replace(term, {part: self.keep(part, lane) for part, _ in self.crossings(term, lane)})
        strided = (leaf for leaf in leaves(term) if leaf.op == "load" and needs_gather(leaf, lane))
        return replace(
            term, {leaf: self.keep(leaf, lane) for leaf in strided if volume(axes - leaf.free) > 1}
        )

    def halos(self, term: Term, lane: Axis) -> list[Term]:
        """The largest parts of a term that slide, unless a tensor has them ready to be read."""
        if not sliding.windows(term):
            return []
        if term.dtype.bits > 32 or not joints.halo(term):
            return [] if is_leaf(term) else [part for arg in term.args for part in self.halos(arg, lane)]
        return (
            [] if term.op == "load" and not Load.of(term).checks and not needs_gather(term, lane) else [term]
        )
