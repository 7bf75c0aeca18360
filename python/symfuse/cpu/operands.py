"""Prepares the factors of a contraction: read in place, packed into panels, or made into words."""

from dataclasses import replace as changed

from symfuse.algebra import (
    Axis,
    Term,
    ordered,
    sliding,
)
from symfuse.cpu import dots, joints
from symfuse.cpu.access import cost, length
from symfuse.cpu.joints import Joint
from symfuse.cpu.orientation import SHORT_AXIS, Form
from symfuse.cpu.plan import Buffer, Sweep, Words
from symfuse.cpu.scopes import WORTH_KEEPING
from symfuse.cpu.staging import Staging
from symfuse.tile.program import (
    Load,
    is_leaf,
    leaves,
)


class Operands(Staging):
    def operands(self, form: Form, wide: Term, other: Term) -> tuple[Term, Term, Sweep | None]:
        """A contraction's operands as its inner loop reads them, and what prepares each panel of rows."""
        horizontal, reused = form.lane in form.depths, form.row is not None
        if reused and not horizontal and self.strategy.pack and wide not in self.program.reductions:
            wide = self.keep(wide, form.lane, panels=wide not in self.shared)
        elif reused and cost(wide) >= 2 * WORTH_KEEPING:
            wide = self.keep(wide, form.lane)
        else:
            wide = self.in_line(wide, wide.free, form.lane)
        if horizontal:
            return wide, self.keep(other, form.lane), None
        if other.op == "load" and not Load.of(other).checks:
            return wide, other, None
        fresh = self.home(other) == len(self.scopes) - 1 and not (self.copies(other) or other in self.shared)
        lane = self.orientation.lane(other)
        fresh = fresh and not is_leaf(other) and not sliding.windows(other)
        if fresh and reused and wide.op == "state" and lane in form.depths:
            leaf = self.allocate(other, Buffer(self.laid_out(other.free, lane), narrow=form.row))
            panel = self.sweep(self.buffers[leaf].axes, [(leaf, other)], kept=other)
            # A transpose takes a whole square, and a panel has fewer rows than that.
            if panel.across is None:
                return wide, leaf, panel
            del self.buffers[leaf]
        return wide, self.keep(other, None), None

    def word_operands(
        self, words: Words, form: Form, wide: Term, other: Term
    ) -> tuple[Term, Term, Sweep | None]:
        """As `operands`, for an atom."""
        horizontal, reused = form.lane in form.depths, form.row is not None
        if reused and ((self.strategy.pack and not horizontal) or cost(wide) >= 2 * WORTH_KEEPING):
            vectors = self.keep_words(wide, words, form.lane, panels=not horizontal)
        elif sliding.windows(wide) or self.crossings(self.staged(wide, wide.free, form.lane), form.lane):
            vectors = self.keep_words(wide, words, form.lane)
        else:
            vectors = self.packed(wide, words, form.lane)
        if horizontal:
            return vectors, self.keep_words(other, words, form.lane), None
        if dots.lies_in_words(other, words):
            return vectors, dots.packed(other, words), None
        lane = self.orientation.lane(other) or words.axis
        fresh = self.home(other) == len(self.scopes) - 1 and not self.copies(dots.packed(other, words))
        fresh = fresh and not sliding.windows(other) and not joints.run(other, None, self.is_whole)
        if fresh and reused and vectors.op == "state" and lane == words.axis and self.is_sole_factor(other):
            leaf = self.allocate(
                dots.packed(other, words), Buffer(self.laid_out(other.free, lane), False, form.row, words)
            )
            return vectors, leaf, Sweep(self.buffers[leaf].axes, ((leaf, self.packed(other, words, lane)),))
        return vectors, self.keep_words(other, words, lane), None

    def is_sole_factor(self, factor: Term) -> bool:
        """Whether only one contraction reads what the factor does."""
        read = set(leaves(factor))
        return sum(read <= set(leaves(*node.factors)) for node in self.program.contractions) < 2

    def packed(self, factor: Term, words: Words, lane: Axis) -> Term:
        factor = self.in_line(factor, factor.free, lane)
        for leaf in leaves(factor):
            if leaf in self.buffers:
                self.buffers[leaf] = changed(self.buffers[leaf], overread=True)
        return dots.packed(factor, words)

    def keep_words(self, factor: Term, words: Words, lane: Axis, panels: bool = False) -> Term:
        """As `keep`. The words are made along the factor's own rows, and then transposed if they must be."""
        term = dots.packed(factor, words)
        for leaf in self.copies(term):
            if self.buffers[leaf].step(lane) and (panels or not self.buffers[leaf].panels):
                return leaf
        everything, self.scopes = self.scopes, self.scopes[: self.home(factor) + 1]
        axes = ordered(factor.free)
        if (found := joints.halo(factor)) and words.axis in found[0].free:
            factor, within = found[0], [joint for joint in found[1] if lane in dict(joint.parts)]
            lane, panels = (within[0], False) if within else (lane, panels)
        elif joints.run(factor, lane, self.is_whole):
            factor = self.keep(factor, lane)
        own = lane if factor in self.buffers else self.orientation.lane(factor)
        along = own if own is not None and length(own) >= SHORT_AXIS else lane
        made = self.packed(factor, words, along)
        leaf = self.allocate(
            term,
            Buffer(self.laid_out(factor.free, lane), panels, words=words, overread=isinstance(lane, Joint)),
            axes,
        )
        crossing = () if along == lane else (along, (made,))
        self.scopes[-1].steps.append(Sweep(self.buffers[leaf].axes, ((leaf, made),), *crossing))
        self.scopes[-1].kept.setdefault(term, []).append(leaf)
        self.scopes = everything
        return leaf
