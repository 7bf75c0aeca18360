"""Emits the pipeline of a contraction that walks its depth in chunks, such as a head's or a convolution's.

The chunks of all the steps of the loop around it are one sequence, so the ring stays full between steps.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from symfuse.cuda import instructions, linear, nodes
from symfuse.cuda.linear import Linear
from symfuse.cuda.memory import Memory
from symfuse.cuda.threads import Frame

_ZERO, _ONE = Linear.of(0), Linear.of(1)


class Streamer:
    """A *turn* numbers a chunk in the sequence. `outside` is the frame around all the stream's axes."""

    def __init__(self, memory: Memory, outside: Frame, stream: nodes.Stream) -> None:
        self.memory, self.code, self.outside, self.stream = memory, memory.code, outside, stream
        self.counts = {axis: memory.tiles(axis) for axis in stream.axes}
        self.firsts = dict.fromkeys(stream.axes, _ZERO)
        if stream.steps:
            start, stop = (linear.count(self.code, memory.index(outside, end, 0)) for end in stream.steps)
            self.firsts[stream.axes[0]], self.counts[stream.axes[0]] = start, stop - start

    def prime(self) -> None:
        for turn in range(self.stream.ahead):
            for land in self._fetch(Linear.of(turn)):
                land()

    @contextmanager
    def reading(self, frame: Frame) -> Iterator[None]:
        """Within it, the frame's tiles have arrived, and those of a later turn are on their way."""
        code, stream, turn = self.code, self.stream, _ZERO
        for axis, count in self.counts.items():
            number, _ = linear.divide(code, frame.origins[axis], Linear.of(self.memory.space.sizes[axis]))
            turn = linear.count(code, linear.multiply(code, turn, count) + number - self.firsts[axis])
        # Groups that another ring commits in between only make this wait stricter.
        instructions.statement(code, f"cp.async.wait_group {stream.ahead - 1};")
        frame.tokens |= dict.fromkeys(stream.staged.values(), self.memory.thread.barrier())
        frame.slot, pending = self._split(turn, Linear.of(stream.slots))[1], self._fetch(turn + stream.ahead)
        yield
        for land in pending:
            land()
        # The next turn's barrier comes before its copies, so these need none at the end of the step.
        for write in stream.staged.values():
            del frame.tokens[write]

    def _split(self, turn: Linear, count: Linear) -> tuple[Linear, Linear]:
        """A turn is never negative, though the ranges of a window's ends do not show it."""
        if turn.bounds[0] < 0:
            turn = Linear.of(linear.value(self.code, turn), (0, turn.bounds[1]))
        return linear.divide(self.code, turn, linear.extreme("maximum", self.code, count, _ONE))

    def _fetch(self, turn: Linear) -> list[Callable[[], None]]:
        code, memory, stream = self.code, self.memory, self.stream
        total = linear.count(code, reduce(partial(linear.multiply, code), self.counts.values()))
        exists, rest, numbers = linear.compare("lt", code, turn, total), turn, {}
        for axis in stream.axes[:0:-1]:
            rest, numbers[axis] = self._split(rest, self.counts[axis])
        numbers[stream.axes[0]], later = rest + self.firsts[stream.axes[0]], self.outside
        for axis in stream.axes:
            later = later.step(code, axis, numbers[axis] * memory.space.sizes[axis], exists)
        slot, pending = self._split(turn, Linear.of(stream.slots))[1], []
        for write in stream.staged.values():
            when = code.all_of([exists, memory.thread.lacks(write.layout.repeats)])
            pending += memory.stage(later, write, slot, when)
        instructions.statement(code, "cp.async.commit_group;")
        return pending
