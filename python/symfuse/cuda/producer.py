"""The warp that feeds a block's rings. It builds the tensor maps, which IREE cannot pass; then one of its
threads walks the same tiles and steps as the warps that compute, as far ahead as the rings allow."""

from collections.abc import Callable

from symfuse.algebra import DType
from symfuse.cuda import grid, hopper, instructions, linear, rings
from symfuse.cuda.boxes import MAP_BYTES
from symfuse.cuda.code import Register, Registers
from symfuse.cuda.linear import Linear
from symfuse.cuda.nodes import Phase
from symfuse.cuda.plan import ThreadPlan
from symfuse.cuda.threads import Frame, Thread
from symfuse.cuda.unroll import Unroller


def initialize_barriers(plan: ThreadPlan, thread: Thread) -> None:
    code, settings = thread.code, plan.settings
    is_first = code.apply("eq", thread.number, 0)
    for ring in plan.rings:
        counts = 1, settings.warps * (settings.cluster if ring.is_shared else 1)
        for slot in range(ring.slots):
            for barrier, count in zip(rings.barriers(thread, ring, Linear.of(slot)), counts):
                hopper.initialize(code, barrier, count, is_first)
    instructions.statement(code, "fence.mbarrier_init.release.cluster;")
    instructions.statement(code, "fence.proxy.async.shared::cta;")


def build_maps(plan: ThreadPlan, unroller: Unroller) -> None:
    """For a whole warp."""
    code, thread, space = unroller.code, unroller.thread, plan.space
    fetches, always = [fetch for ring in plan.rings for fetch in ring.fetches], code.constant(1, DType.BOOL)
    staging = {fetch: thread.shared + (plan.staging + fetch.number * MAP_BYTES) for fetch in fetches}
    targets = {fetch: thread.tensor_maps() + fetch.number * MAP_BYTES for fetch in fetches}
    zero, own = code.constant(0, instructions.WORD), thread.weighted([4, 8, 16, 32, 64])
    for fetch in fetches:
        instructions.store(code, "shared", staging[fetch] + own, 4, [zero], always)
    instructions.statement(code, "bar.warp.sync 0xffffffff;")
    for fetch in fetches:
        found, tensor = fetch.boxed, fetch.boxed.load.attr
        # A map cannot be empty. No box is fetched along an axis that is.
        extents = [linear.extreme("maximum", code, unroller.size(it), Linear.of(1)) for it in found.extents]
        box = [space.coordinate(fetch.box, axis) + 1 if axis else 1 for axis in found.sides]
        strides, start = [int(tensor.dtype.bytes), *found.strides], thread.pointer(tensor) + found.start
        hopper.fill_map(
            code, staging[fetch], start, extents, strides, box, fetch.tile.row_bytes, thread.lacks(31)
        )
    instructions.statement(code, "bar.warp.sync 0xffffffff;")
    for fetch in fetches:
        hopper.publish_map(code, targets[fetch], staging[fetch])
    for fetch in fetches:
        hopper.acquire_map(code, targets[fetch])


def produce(plan: ThreadPlan, unroller: Unroller) -> None:
    """For one thread."""
    code = unroller.code

    def run(frame: Frame, phase: Phase, done: Register) -> Register:
        def fill(level: int) -> Callable[[Frame, Registers], Registers]:
            def action(inner: Frame, carried: Registers) -> Registers:
                if level in phase.rings:
                    rings.fill(unroller, phase.rings[level], inner)
                return carried

            return action

        fill(0)(frame, [])
        if phase.axis is None or phase.rings.keys() <= {0}:
            return done
        start, stop = unroller.steps(frame, phase)
        low, high = (linear.value(code, end, DType.I32) for end in (start, stop))
        with code.loop(low, high, []) as loop:
            number = Linear.of(loop.index, (max(0, start.bounds[0]), stop.bounds[1] - 1))
            step = frame.step(code, phase.axis, number * plan.space.sizes[phase.axis])
            step.turn = Linear.of(done) + number - start
            fill(1)(step, [])
            if 2 in phase.rings:
                unroller.walk(step, phase.rings[2].axes[1:], [], fill(2))
        return unroller.turns_after(done, start, stop)

    def tile(frame: Frame, turns: Registers) -> Registers:
        return [run(frame, phase, done) for phase, done in zip(plan.phases, turns, strict=True)]

    grid.for_each_tile(plan, unroller, [code.constant(0)] * len(plan.phases), tile)
