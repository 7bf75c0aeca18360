"""A loop in which one product feeds another, with the second a step behind.

Step n starts its first product and step n - 1's second. It waits only for the first, and makes the next A
from it, such as softmax weights, while the second runs. So a step carries on A, and totals that lack its
product.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from symfuse.cuda import hopper, nodes, rings, warpgroups
from symfuse.cuda.code import Registers
from symfuse.cuda.threads import Frame
from symfuse.cuda.unroll import Unroller
from symfuse.cuda.warpgroups import Totals


@dataclass
class Overlapped:
    """`words` are those of A, from the step before. The first step finds none."""

    unroller: Unroller
    phase: nodes.Phase
    products: nodes.Chain
    words: Registers = field(default_factory=list)

    def step(self, frame: Frame) -> Mapping[nodes.Carried, Registers]:
        """The step's new states. `frame` knows the old ones."""
        unroller, (first, second, lagging) = self.unroller, self.products
        is_first = not self.words
        if not is_first:
            fed = warpgroups.start(
                unroller, frame, first, None, warpgroups.words_of_a(unroller, frame, first)
            )
            behind, sums = self._start_second(frame)
            frame.known[first] = dict(warpgroups.finish(unroller.code, fed, newer=1))
        states = {
            carry: self._elements(frame, carry.update) for carry in self.phase.carried if carry is not lagging
        }
        if not is_first:
            # Within one basic block ptxas moves a wait ahead of all arithmetic. To poll the slot that is
            # already taken costs two instructions, and ends the block.
            hopper.pinning(unroller.code, "", [], [value for state in states.values() for value in state])
            rings.take(unroller.thread, self.phase.rings[1], frame)
            self._finish_second(frame, behind, sums)
        self.words = warpgroups.words_of_a(unroller, frame, second)
        assert second.initial is not None
        totals = [unroller.element(frame, second.initial, point) for point in unroller.held_points(second)]
        return {**states, lagging: totals}

    def drain(self, frame: Frame) -> Registers:
        """The last totals. `frame` is that of the step after the last."""
        self._finish_second(frame, *self._start_second(frame))
        return self._elements(frame, self.products.lagging.during, self.products.second)

    def _elements(
        self, frame: Frame, node: nodes.Distributed, like: nodes.Distributed | None = None
    ) -> Registers:
        return [
            self.unroller.element(frame, node, point) for point in self.unroller.held_points(like or node)
        ]

    def _start_second(self, frame: Frame) -> tuple[Frame, Totals]:
        unroller, (_, second, lagging) = self.unroller, self.products
        behind = rings.previous(unroller.thread, self.phase.rings[1], frame)
        totals = dict(zip(unroller.held_points(second), self._elements(frame, lagging.during, second)))
        return behind, warpgroups.start(unroller, behind, second, totals, self.words)

    def _finish_second(self, frame: Frame, behind: Frame, sums: Totals) -> None:
        done = warpgroups.finish(self.unroller.code, sums, kept=self.words)
        frame.known[self.products.lagging.during] = dict(done)
        rings.release(self.unroller.thread, self.phase.rings[1], behind)
