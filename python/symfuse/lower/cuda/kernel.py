"""A kernel's function: its block's place in the grid, its pipelined loops and its stores."""

import functools
import math
from collections.abc import Mapping, Sequence

from iree.compiler import ir

from symfuse.algebra import Axis, DType, indices
from symfuse.errors import Unsupported
from symfuse.lower import builder
from symfuse.lower.builder import Index
from symfuse.lower.cuda import instructions, linear, nodes
from symfuse.lower.cuda.code import Code, Register
from symfuse.lower.cuda.evaluate import Evaluator
from symfuse.lower.cuda.linear import Linear
from symfuse.lower.cuda.plan import Plan, plan
from symfuse.lower.cuda.threads import Frame, Thread
from symfuse.lower.executable import executable
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel

MOST_BLOCKS = (1 << 31) - 1
_STORAGE = {16: DType.U16, 32: DType.U32, 64: DType.U64}


def emit(kernel: Kernel, name: str, device: Device) -> None:
    """Build the kernel's `stream.executable` at the current insertion point."""
    planned = plan(kernel, device)
    sizes = planned.space.sizes

    def blocks(extents: Mapping[Axis, Index]) -> list[Index]:
        # CUDA refuses an empty grid. The block that takes its place finds all its elements masked.
        count = math.prod(
            builder.maximum(builder.ceil_div(extents[axis], sizes[axis]), 1) for axis in kernel.grid
        )
        if isinstance(count, int) and count > MOST_BLOCKS:
            raise Unsupported(f"the grid has {count} blocks, more than CUDA launches; use larger tiles")
        return [count]

    blocks({axis: axis.extent if isinstance(axis.extent, int) else 1 for axis in kernel.grid})
    configuration = f"workgroup_size = [{32 * planned.settings.warps}, 1, 1] subgroup_size = 32"
    space = "#gpu.address_space<global>"
    with executable(
        kernel, name, blocks, configuration, space, lambda dtype: _STORAGE.get(dtype.bits, DType.U8)
    ) as entry:
        # Without this, ptxas may spill a few registers to fit one more block on a multiprocessor.
        entry.function.attributes["nvvm.minctasm"] = ir.Attribute.parse("1 : i32")
        code = Code()
        _Block(planned, Evaluator(planned, Thread(code, planned.space, entry, planned.shared_bytes))).run()
        code.build()


def launch_order(kernel: Kernel) -> list[tuple[Axis, bool]]:
    """The grid's axes from the fastest to the slowest, and whether each runs backward.

    Where windows grow along an axis, the longest blocks start first, and the short ones fill the last wave.
    """
    growth = {}
    for loop in kernel.loops:
        for axis in kernel.grid:
            step = indices.stride(loop.window[1] - loop.window[0], axis) if loop.window else 0
            if isinstance(step, int) and step:
                growth[axis] = step
    return [
        (axis, growth.get(axis, 0) > 0)
        for axis in sorted(reversed(kernel.grid), key=lambda axis: axis not in growth)
    ]


class _Block:
    def __init__(self, planned: Plan, evaluator: Evaluator) -> None:
        self.plan, self.evaluator, self.code, self.space = planned, evaluator, evaluator.code, planned.space
        origins = {axis: number * self.space.sizes[axis] for axis, number in self._position().items()}
        self.frame = Frame(None, None, origins, self.code.root, self.code.register(DType.BOOL))

    def run(self) -> None:
        occupied = False
        for phase in self.plan.phases:
            if occupied and phase.shared_bytes:
                instructions.barrier(self.code)
            occupied |= phase.shared_bytes > 0
            if phase.axis is None:
                self._store(self.frame, phase)
            else:
                self._loop(phase, phase.axis)

    def _position(self) -> dict[Axis, Linear]:
        """The block's tile of each grid axis.

        With a `group`, consecutive blocks go through that many tiles of the slower axes before they move along
        the fastest, so that the blocks which run together share their operands in L2.
        """
        code, one = self.code, Linear.of(1)
        order = dict(launch_order(self.plan.kernel))
        counts = {axis: linear.extreme(code, "maximum", self.evaluator.tiles(axis), one) for axis in order}
        moving = [axis for axis in order if counts[axis].bounds[1] > 1]
        numbers, rest = dict.fromkeys(order, Linear.of(0)), self.evaluator.thread.block_number()
        for axis in moving[:-1]:
            rest, numbers[axis] = linear.divide(code, rest, counts[axis])
            if axis == moving[0] and (group := self.plan.settings.group) > 1:
                rows = functools.reduce(
                    functools.partial(linear.multiply, code), (counts[it] for it in moving[1:])
                )
                band, row = linear.divide(code, rest, Linear.of(group))
                height = Linear.of(group)
                if rows.terms or rows.constant % group:
                    height = linear.extreme(code, "minimum", rows - band * group, height)
                    height = linear.count(code, linear.extreme(code, "maximum", height, one))
                within = linear.count(code, linear.multiply(code, row, counts[axis]) + numbers[axis])
                numbers[axis], row = linear.divide(code, within, height)
                rest = linear.count(code, band * group + row)
        numbers |= dict.fromkeys(moving[-1:], rest)
        for axis in moving:
            number = counts[axis] - numbers[axis] - 1 if order[axis] else numbers[axis]
            numbers[axis] = Linear.of(linear.value(code, number, DType.I32), (0, counts[axis].bounds[1] - 1))
        return numbers

    def _steps(self, phase: nodes.Phase, axis: Axis) -> tuple[Linear, Linear, float]:
        """The first tile that the block visits, the one past its last, and the most that any block visits."""
        code, size, split = self.code, Linear.of(self.space.sizes[axis]), self.plan.kernel.split
        start, stop = Linear.of(0), self.evaluator.tiles(axis)
        longest = stop
        if split and split.axis == axis:
            longest = linear.ceiling(code, stop, self.plan.settings.parts)
            start = linear.multiply(code, self.frame.origins[split.part], longest)
            stop = linear.extreme(code, "minimum", start + longest, stop)
        first, end = (each and self.evaluator.index(self.frame, *each) for each in phase.window)
        if end:
            last = linear.ceiling(code, linear.extreme(code, "maximum", end, Linear.of(0)), size.constant)
            stop = linear.extreme(code, "minimum", stop, last)
        if first:
            skipped = linear.divide(code, linear.extreme(code, "maximum", first, Linear.of(0)), size)[0]
            start = linear.extreme(code, "maximum", start, linear.extreme(code, "minimum", skipped, stop))
        return linear.count(code, start), linear.count(code, stop), longest.bounds[1]

    def _fetch(self, phase: nodes.Phase, axis: Axis, number: Linear, stop: Linear, slot: Linear) -> None:
        """Start the copies of one tile, as one group; past the end the group is empty."""
        ahead = self.frame.step(self.code, axis, number * self.space.sizes[axis])
        wanted = linear.compare(self.code, "lt", number, stop)
        for write in phase.staged:
            self.evaluator.stage(ahead, write, slot, wanted)

    def _loop(self, phase: nodes.Phase, axis: Axis) -> None:
        code, evaluator = self.code, self.evaluator
        start, stop, most_steps = self._steps(phase, axis)
        # The ring: while a step reads one slot, the copies of the next steps fill the others. If the ring has room
        # for every step, they all start at once.
        slots = phase.staged[0].tile.copies if phase.staged else 0
        refills = most_steps > slots
        ahead = slots - refills
        for slot in range(ahead):
            self._fetch(phase, axis, start + slot, stop, Linear.of(slot))
            instructions.commit_copies(code)
        held = [
            (each, point) for each in phase.carried for point in self.space.live_points(each.during.registers)
        ]
        initial = [evaluator.element(self.frame, each.initial, point) for each, point in held]

        def step(number: Linear, slot: Linear, carried: Sequence[Register]) -> tuple[Frame, list[Register]]:
            frame = self.frame.step(code, axis, number * self.space.sizes[axis])
            frame.slot = slot
            frame.known |= {each.during: {} for each in phase.carried}
            for (each, point), value in zip(held, carried):
                frame.known[each.during][point] = value
            if slots:
                frame.tokens |= dict.fromkeys(
                    phase.staged, self._advance(phase, axis, number, stop, slot, ahead, refills)
                )
            kept = [evaluator.element(frame, each.update, point) for each, point in held]
            self._store(frame, phase)
            return frame, kept

        if (stop - start).bounds == (1, 1):
            results: Sequence[Register] = step(start, Linear.of(0), initial)[1]
        else:
            ends = (linear.value(code, end, DType.I32) for end in (start, stop))
            with code.loop(*ends, [*initial, code.constant(0)]) as loop:  # type: ignore[call-arg]
                number = Linear.of(loop.index, (max(0, start.bounds[0]), stop.bounds[1] - 1))
                slot_number = loop.carried[-1]
                frame, kept = step(
                    number,
                    Linear.of(slot_number, (0, slots - 1)) if slots > 1 else Linear.of(0),
                    loop.carried,
                )
                if frame.tokens and not slots:
                    instructions.barrier(code)  # The next step writes where this one has read.
                following = code.apply("add", slot_number, 1)
                loop.kept = [
                    *kept,
                    code.select(code.apply("eq", following, slots), code.constant(0), following),
                ]
            results = loop.results
        self.frame.known |= {each.after: {} for each in phase.carried}
        for (each, point), value in zip(held, results):
            self.frame.known[each.after][point] = value

    def _advance(
        self,
        phase: nodes.Phase,
        axis: Axis,
        number: Linear,
        stop: Linear,
        slot: Linear,
        ahead: int,
        refills: bool,
    ) -> Register:
        """Wait for a step's tile, and refill the slot that the step before it read. One barrier serves both."""
        code = self.code
        if not ahead:
            instructions.barrier(code)
            self._fetch(phase, axis, number, stop, slot)
            instructions.commit_copies(code)
        instructions.wait_for_copies(code, max(0, ahead - 1))
        token = instructions.barrier(code)
        if ahead and refills:
            current = linear.value(code, slot, DType.I32)
            previous = code.select(
                code.apply("eq", current, 0), code.constant(ahead), code.apply("sub", current, 1)
            )
            self._fetch(phase, axis, number + ahead, stop, Linear.of(previous, (0, ahead)))
        if ahead:
            instructions.commit_copies(code)
        return token

    def _store(self, frame: Frame, phase: nodes.Phase) -> None:
        for store in phase.stores:

            def step(
                inner: Frame, carried: Sequence[Register], store: nodes.Store = store
            ) -> Sequence[Register]:
                self.evaluator.store(inner, store)
                return carried

            self.evaluator.walk(frame, store.chunks, [], step)
