"""Divides a block's warps. Those that compute come first; of the last warpgroup, one warp feeds them."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from iree.compiler import ir

from symfuse.cuda import hopper, instructions, producer, registers
from symfuse.cuda.layout import LANE_BITS
from symfuse.cuda.plan import ThreadPlan
from symfuse.cuda.threads import thread_number
from symfuse.cuda.unroll import Unroller
from symfuse.lower import builder
from symfuse.lower.builder import Value
from symfuse.lower.executable import Entry


def emit(
    planned: ThreadPlan,
    entry: Entry,
    piece: Callable[[], AbstractContextManager[Unroller]],
    consume: Callable[[Unroller], None],
) -> None:
    """Each `piece` is code of its own. `consume` writes that of the warps that compute."""
    settings, attributes = planned.settings, entry.function.attributes
    meeting = hopper.CLUSTER_BARRIER if settings.paired else "bar.sync 0;"
    at_start, feeding, computing = registers.by_role(settings)
    attributes["nvvm.maxnreg"] = ir.Attribute.parse(f"{at_start} : i32")

    def say(text: str) -> None:
        instructions.assembly(text, [], pinned=True)()

    def compute() -> list[Value]:
        if computing > at_start:
            say(f"setmaxnreg.inc.sync.aligned.u32 {computing};")
        with piece() as unroller:
            consume(unroller)
        return []

    def feed() -> list[Value]:
        if computing > at_start:
            say(f"setmaxnreg.dec.sync.aligned.u32 {feeding};")
        with builder.when(builder.apply("eq", warp, settings.warps)):
            with piece() as unroller:
                producer.build_maps(planned, unroller)
            with builder.when(hopper.elected()), piece() as unroller:
                producer.produce(planned, unroller)
        return []

    with piece() as unroller:
        producer.initialize_barriers(planned, unroller.thread)
    say(meeting)
    warp = hopper.uniform(thread_number(settings.threads) >> LANE_BITS)
    builder.choose(builder.apply("lt", warp, settings.warps), compute, feed)
    if settings.paired:  # No block may end while the other can still reach its barriers.
        say(meeting)
