"""Blocks that run together, one array lane a thread: who they are, and where in the kernel."""

from math import prod

import numpy as np

from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.arithmetic import operation
from symfuse.ptx.causality import VectorClock
from symfuse.ptx.domain import Value
from symfuse.ptx.findings import Finding
from symfuse.ptx.hazards import Clock
from symfuse.ptx.launch import Launch
from symfuse.ptx.syntax import RAW, WARP, Instruction, Symbol
from symfuse.ptx.threads import Threads

CLOCKS = ("%globaltimer", "%clock", "%clock64")
"""These read as values that nothing set. A library's wait looks at one only to choose how long to sleep."""


class Batch:
    """`blocks` are the linear numbers of the blocks to run. `index` is the instruction being run."""

    def __init__(self, launch: Launch, blocks: np.ndarray, has_masked_syncs: bool) -> None:
        self.launch, self.blocks = launch, blocks
        self.domain, self.profile = launch.domain, launch.profile
        self.kernel, self.stride = launch.kernel, launch.stride
        self.width = len(blocks) * self.stride
        self.alive = np.arange(self.width) % self.stride < prod(launch.block)
        first = len(launch.started) * self.stride
        self.clock = Clock(first, len(blocks), self.stride, has_masked_syncs)
        if self.kernel.has_signals:
            self.clock = VectorClock(first, len(blocks), self.stride, launch.cluster_size)
        launch.started += blocks.tolist()
        self.regions = launch.regions_for(len(blocks))
        self.shared = [region for region in self.regions.values() if region.space == "shared"]
        self.index = 0

    @property
    def vector_clock(self) -> VectorClock:
        assert isinstance(self.clock, VectorClock)
        return self.clock

    @property
    def instruction(self) -> Instruction:
        return self.kernel.instructions[self.index]

    @property
    def location(self) -> str:
        return self.kernel.locate(self.instruction)

    def describe_thread(self, lane: int) -> str:
        launch = self.launch
        block, thread = divmod(lane + self.clock.first, self.stride)
        places = zip((thread, launch.started[block]), (launch.block, launch.grid), strict=True)
        names = [",".join(map(str, np.unravel_index(number, sizes, order="F"))) for number, sizes in places]
        return f"thread ({names[0]}) of block ({names[1]})"

    def finding(self, kind: str, lane: int, what: str) -> Finding:
        message = f"{self.describe_thread(int(lane))} {what}{self.launch.describe_skews()}"
        return Finding(kind, message, self.location, self.instruction.line)

    def report(self, kind: str, lane: int, what: str) -> None:
        self.launch.report(self.finding(kind, lane, what))

    def block_coordinate(self, axis: int, threads: Threads) -> Value:
        coordinates = np.unravel_index(self.blocks, self.launch.grid, order="F")[axis].astype(np.uint32)
        is_uniform = (coordinates == coordinates[0]).all()
        return self.domain.known(coordinates[:1] if is_uniform else coordinates[threads.lanes // self.stride])

    def symbol(self, symbol: Symbol, bits: int, threads: Threads) -> Value:
        """The address of a variable, or the value of a special register."""
        if symbol.name in self.regions:
            return self.domain.known(
                np.array([(self.regions[symbol.name].base + symbol.offset) % (1 << bits)], RAW[bits])
            )
        if symbol.name in CLOCKS:
            return self.domain.undefined(bits)
        name, _, letter = symbol.name.partition(".")
        axis, thread = "xyz".find(letter), threads.lanes % self.stride
        if name == "%ctaid":
            value = self.block_coordinate(axis, threads)
            return value if bits == 32 else self.domain.apply(operation("cvt", f"u{bits}", "u32"), value)
        lane, block = thread % WARP, self.launch.block
        cluster, rank = self.launch.cluster, threads.lanes // self.stride % self.launch.cluster_size
        values = {
            "%cluster_ctarank": lambda: rank,
            "%cluster_nctarank": lambda: prod(cluster),
            "%cluster_ctaid": lambda: rank // prod(cluster[:axis]) % cluster[axis],
            "%cluster_nctaid": lambda: cluster[axis],
            "%clusterid": lambda: (
                self.domain.resolve(self.block_coordinate(axis, threads), name) // cluster[axis]
            ),
            "%nclusterid": lambda: self.launch.grid[axis] // cluster[axis],
            "%tid": lambda: thread // prod(block[:axis]) % block[axis] if block[axis] > 1 else 0,
            "%ntid": lambda: block[axis],
            "%nctaid": lambda: self.launch.grid[axis],
            "%laneid": lambda: lane,
            "%lanemask_eq": lambda: 1 << lane,
            "%lanemask_lt": lambda: (1 << lane) - 1,
            "%lanemask_le": lambda: (2 << lane) - 1,
            "%lanemask_gt": lambda: -(2 << lane),
            "%lanemask_ge": lambda: -(1 << lane),
            "%dynamic_smem_size": lambda: self.launch.shared_bytes or 0,
            "WARP_SZ": lambda: WARP,
        }
        if name in values:
            return self.domain.known(np.atleast_1d(values[name]()).astype(RAW[bits]))
        if name.startswith("%"):
            raise Unsupported(f"the special register {symbol.name} is not modelled", self.location)
        raise UsageError(f"malformed PTX: {symbol.name} is not declared", self.location)
