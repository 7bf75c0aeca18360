"""What a schedule means to this back end, checked."""

import math
from dataclasses import dataclass, replace

from symfuse.algebra import Axis, Term
from symfuse.cuda import atoms, operands, orders
from symfuse.cuda.atoms import Atom
from symfuse.cuda.boxes import MAP_BYTES
from symfuse.cuda.layout import next_power_of_two
from symfuse.errors import TooLarge, Unsupported
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Schedule
from symfuse.tile import grouping
from symfuse.tile.program import Grouping, Sizes, TileProgram, covers, is_ready

LAYOUTS = ("mma", "simt", "wgmma")
CHUNK_PREFIX = "chunk_"
# A whole axis up to this long is unrolled, unless the schedule gives it a chunk; a longer one is walked.
LONGEST_UNROLLED = 256
MOST_STAGES = 8
_MOST_PERSISTENT = 4096
_LONGEST_HELD = 1 << 16
_DEFAULTS = {"warps": 4, "stages": 0, "slices": 1, "group": 1}
_OWN_OPTIONS = {"wgmma": ("blocks", "cluster", "overlap"), "simt": ("cluster",), "mma": ()}
MOST_CLUSTER = 8
# What a thread loads in one step of the search for a group's rows.
KEYS_AT_ONCE = 8
_FIRST_WITH_CLUSTERS = 90


@dataclass(frozen=True)
class Settings:
    """`sizes` has every axis's tile. The options are described in docs/cuda.md.

    Only the `wgmma` layout has `wide_atoms` and persistent `blocks`. There the two blocks of a cluster take
    neighbouring tiles of the axis `paired`. With `simt`, so many blocks `sharing` one tile are a cluster.
    """

    sizes: Sizes
    atoms: tuple[Atom, ...]
    warps: int
    stages: int
    slices: int
    group: int
    wide_atoms: tuple[Atom, ...] = ()
    blocks: int = 0
    paired: Axis | None = None
    sharing: int = 1
    overlap: bool = False

    @property
    def cluster(self) -> int:
        return 2 if self.paired else self.sharing

    @property
    def threads(self) -> int:
        """With those of the producer's warpgroup."""
        return 32 * (self.warps + 4 * bool(self.blocks))

    def scratch_bytes(self, program: TileProgram) -> int:
        """Room for each block's tensor maps, and to align them. A load may have one in each ring."""
        loads = sum(term.op == "load" for term in program.terms)
        return self.blocks and MAP_BYTES * (self.blocks * loads * 2 * len(program.loops) + 1)


def held(program: TileProgram) -> frozenset[Axis]:
    """The axes of which a block keeps all: those of carried states, and the ranks of a top-k."""
    return program.held | orders.slots(program)


def searched(found: Grouping) -> Axis:
    """The rows in their own order."""
    return Axis(f"all {found.rows.name}", found.rows.extent)


def held_size(axis: Axis) -> int:
    if not isinstance(axis.extent, int) or axis.extent > _LONGEST_HELD:
        raise TooLarge(f"a loop carries all of the axis {axis}, whose extent {axis.extent} no block can hold")
    return next_power_of_two(axis.extent)


def _power_of_two(number: object, what: str, most: int = 1 << 20) -> int:
    if not isinstance(number, int) or not 1 <= number <= most or number & number - 1:
        raise Unsupported(f"{what} must be a power of two from 1 to {most} for CUDA, not {number}")
    return number


def _tile(axis: Axis, size: object, what: str) -> int:
    if isinstance(axis.extent, int) and isinstance(size, int) and size >= max(1, axis.extent):
        return next_power_of_two(axis.extent)
    return _power_of_two(size, f"the {what} of {axis}")


def read(program: TileProgram, schedule: Schedule, device: Device) -> Settings:
    if schedule.layout not in LAYOUTS:
        raise Unsupported(f"unknown CUDA layout '{schedule.layout}'; choose one of {', '.join(LAYOUTS)}")
    options: dict[str, object] = {**_DEFAULTS, **schedule.options}
    names = [*_DEFAULTS, *_OWN_OPTIONS[schedule.layout], *[grouping.OPTION] * (schedule.layout != "wgmma")]
    for name in options:
        if name not in names and not name.startswith(CHUNK_PREFIX):
            known = ", ".join([*names, CHUNK_PREFIX + "AXIS"])
            raise Unsupported(f"unknown CUDA schedule option '{name}'; choose among {known}")
    stages = options["stages"]
    if not isinstance(stages, int) or not 0 <= stages <= MOST_STAGES:
        raise Unsupported(f"stages must be from 0 to {MOST_STAGES}, not {stages}")

    sizes = {axis: _tile(axis, schedule.tiles.get(axis.name), "tile") for axis in program.tiled}
    for axis in program.whole:
        chunk = options.get(CHUNK_PREFIX + axis.name, LONGEST_UNROLLED)
        sizes[axis] = held_size(axis) if axis in held(program) else _tile(axis, chunk, "chunk")
    for axis in held(program):
        if sizes[axis] < held_size(axis):
            raise Unsupported(f"a block keeps all of the axis {axis}, so its tile must cover it")
    usable = atoms.available(device) if schedule.layout != "simt" else ()
    wide = atoms.of_warpgroups(device) if schedule.layout == "wgmma" else ()
    for node in program.contractions if usable else ():
        # A short depth is padded to an atom's, unless the padding would be three quarters of it.
        if covers(sizes, depth := node.axes[-1]) and sizes[depth] > 4:
            taken = operands.on_atom(node, (*wide, *usable))
            others = math.prod(sizes[axis] for axis in node.axes[:-1])
            sizes[depth] = max(sizes[depth], (taken[0].least_depth if taken else atoms.LEAST_DEPTH) // others)
    warps = _power_of_two(options["warps"], "warps", 32)
    if program.grouping:
        sizes[searched(program.grouping)] = 32 * warps * KEYS_AT_ONCE
    slices = _power_of_two(options["slices"], "slices", 1024)
    found = Settings(sizes, usable, warps, stages, slices, _power_of_two(options["group"], "group"))
    if schedule.layout == "wgmma":
        return _with_warpgroups(found, program, options, device)
    sharing = _power_of_two(options.get("cluster", 1), "cluster", MOST_CLUSTER)
    if sharing > 1 and (stages or program.grouping or not has_clusters(device)):
        raise Unsupported("blocks that share a tile need sm_90 or later, no stages and no groups of rows")
    return replace(found, sharing=sharing)


def has_clusters(device: Device) -> bool:
    return int(device.details["architecture"]) >= _FIRST_WITH_CLUSTERS


def _with_warpgroups(
    base: Settings, program: TileProgram, options: dict[str, object], device: Device
) -> Settings:
    if not (wide := atoms.of_warpgroups(device)):
        raise Unsupported("the wgmma layout needs sm_90 itself, without the option `portable`; choose mma")
    if base.warps not in (4, 8) or not base.stages or base.slices > 1:
        raise Unsupported("the wgmma layout needs 4 or 8 warps, at least one stage, and one slice")
    if not all(is_ready(end) for loop in program.loops for end in loop.window or ()):
        raise Unsupported("the producer cannot follow a loop whose window is reduced from data; choose mma")
    cluster = _power_of_two(options.get("cluster", 1), "cluster", 2)
    blocks = options.get("blocks", device.processors // cluster * cluster)
    if not isinstance(blocks, int) or not 0 < blocks <= _MOST_PERSISTENT or blocks % cluster:
        raise Unsupported(
            f"blocks must be a multiple of the cluster from 1 to {_MOST_PERSISTENT}, not {blocks}"
        )
    if (overlap := options.get("overlap", 0)) not in (0, 1) or (overlap and base.stages < 2):
        raise Unsupported("overlap must be 0 or 1, and needs two stages or more")
    taken = (operands.on_atom(node, wide) for node in program.contractions)
    if overlap and any(found and found[0].coarse for found in taken):
        raise Unsupported("products of 8-bit floats cannot overlap")
    paired = pairable(program, base.sizes)[0] if cluster > 1 else None
    if cluster > 1 and paired is None:
        raise Unsupported("a cluster needs a grid axis with an even number of tiles that stream one operand")
    return replace(base, wide_atoms=wide, blocks=blocks, paired=paired, overlap=bool(overlap))


def pairable(program: TileProgram, sizes: Sizes) -> tuple[Axis | None, frozenset[Term]]:
    """The grid axis whose neighbouring tiles take the same steps and share most of what they stream; and
    the loads that they share."""
    steering = {axis for loop in program.loops for end in loop.window or () for axis in end.free}
    steering |= {loop.part for loop in program.loops if loop.part}
    streams = [
        term
        for term in program.terms
        if term.op == "load" and not term.free <= {*program.grid, *program.held}
    ]
    shared = {
        axis: frozenset(load for load in streams if axis not in load.free)
        for axis in program.grid
        if axis not in steering and isinstance(axis.extent, int) and -(-axis.extent // sizes[axis]) % 2 == 0
    }

    def saving(axis: Axis) -> float:
        return sum(load.dtype.bytes * math.prod(sizes[own] for own in load.free) for load in shared[axis])

    best = max(filter(saving, shared), key=saving, default=None)
    return best, shared[best] if best else frozenset()
