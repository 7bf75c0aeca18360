"""One launch of a kernel: its grid, its arguments and its memory, for any value domain."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from symfuse.errors import Unsupported, UsageError
from symfuse.ptx.addresses import REMOTE_SHIFT, WIDEST_ACCESS, Region, variable_origin, window_of
from symfuse.ptx.domain import Domain
from symfuse.ptx.findings import Finding
from symfuse.ptx.hazards import Hazards
from symfuse.ptx.profile import Profile
from symfuse.ptx.syntax import BITS, FLOATS, MOST_SHARED_BYTES, WARP, Immediate, Kernel, Variable, encode

Dimensions = tuple[int, int, int]
_BATCH_LANES = 1 << 15
_BATCH_BYTES = 1 << 24
# ptxas rounds the static shared memory up to this, whatever the dynamic array's declaration says.
_DYNAMIC_ALIGNMENT = 16
# The period of the widest swizzle. On Hopper, a block's shared memory starts at a multiple of it.
_SWIZZLE_PERIOD = 1024
_MOST_CLUSTER = 8


def _is_size(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) > 0


def dimensions(sizes: int | Sequence[int], what: str) -> Dimensions:
    given = [sizes] if isinstance(sizes, int) else list(sizes)
    if not 1 <= len(given) <= 3 or not all(map(_is_size, given)):
        raise UsageError(f"the {what} must be one to three positive integers, not {sizes}")
    x, y, z = (*map(int, given), 1, 1)[:3]
    return x, y, z


def check_geometry(kernel: Kernel, grid: Dimensions, block: Dimensions) -> None:
    """Refuse a launch that a device would refuse."""
    if math.prod(block) > 1024 or block[2] > 64:
        raise UsageError(f"a block has at most 1024 threads, and 64 along z; {block} cannot be launched")
    if grid[0] >= 2**31 or max(grid[1:]) > 65535:
        raise UsageError(f"a grid has at most 65535 blocks along y and z, and 2^31 - 1 along x, not {grid}")
    cluster = dimensions(kernel.cluster, "cluster")
    if math.prod(cluster) > _MOST_CLUSTER or any(size % part for size, part in zip(grid, cluster)):
        raise UsageError(
            f"clusters of {cluster} must divide the grid {grid}, and have at most {_MOST_CLUSTER} blocks"
        )
    if kernel.block is None:
        return
    declared = dimensions(kernel.block, "declared block")
    if block != declared if kernel.block_is_required else math.prod(block) > math.prod(declared):
        raise UsageError(f"{kernel.name} was compiled for blocks of {declared} threads, not {block}")


def argument_bytes(parameter: Variable, value: int | float | bytes | np.generic) -> bytes:
    """A Python float fills a float parameter; a NumPy scalar or bytes gives the exact bits."""
    if isinstance(value, bytes | np.generic):
        data = value if isinstance(value, bytes) else value.tobytes()
    elif parameter.count != 1 or (
        isinstance(value, float) and (parameter.type[0] in "su" or parameter.size < 2)
    ):
        raise UsageError(f"the parameter {parameter.name} (.{parameter.type}) cannot take {value!r}")
    elif isinstance(value, int) and not -(1 << BITS[parameter.type] - 1) <= value < 1 << BITS[parameter.type]:
        raise UsageError(f"{value} does not fit the parameter {parameter.name} (.{parameter.type})")
    else:
        data = encode(
            Immediate(float(value) if parameter.type in FLOATS else value), parameter.type
        ).tobytes()
    if len(data) != parameter.size:
        raise UsageError(f"the parameter {parameter.name} has {parameter.size} bytes, not {len(data)}")
    return data


@dataclass(frozen=True)
class Inspection:
    """The kernel has looked at the address of a variable modulo `period`, which is over its alignment."""

    name: str
    alignment: int
    period: int


@dataclass
class Launch:
    """`buffers` are the global regions, and `arguments` the bytes of each parameter.

    With `shared_bytes` None, dynamic shared memory is as large as any device allows. `started` lists the
    blocks that have begun, in order. A kernel's `findings` hold the first of each kind at each instruction.

    A variable starts as far past a round address as its alignment, unless `skews` has another distance for
    its window. `inspections` has, by window, the variables whose address the kernel has looked at.
    """

    kernel: Kernel
    domain: Domain
    grid: Dimensions
    block: Dimensions
    buffers: Sequence[Region]
    arguments: Sequence[bytes]
    shared_bytes: int | None = None
    sanitize: bool = True
    allow_early_exit: bool = False
    profile: Profile | None = None
    max_steps: int = 20_000_000
    deadline: float = math.inf
    findings: list[Finding] = field(default_factory=list)
    started: list[int] = field(default_factory=list)
    skews: Mapping[int, int] = field(default_factory=dict)
    inspections: dict[int, Inspection] = field(default_factory=dict)

    def __post_init__(self) -> None:
        kernel = self.kernel
        check_geometry(kernel, self.grid, self.block)
        self.stride = -(-math.prod(self.block) // WARP) * WARP
        self.cluster = dimensions(kernel.cluster, "cluster")
        self.cluster_size = math.prod(self.cluster)
        if (
            self.cluster_size > 1
            and variable_origin(len(kernel.parameters) + len(kernel.variables), "shared") >> REMOTE_SHIFT
        ):
            raise Unsupported("a kernel with clusters and over 60 parameters and variables")
        self.argument_names = {parameter.name for parameter in kernel.parameters}
        self._common = {f"buffer {index}": region for index, region in enumerate(self.buffers)}
        self._private: dict[str, Variable] = {}
        filled = zip(kernel.parameters, self.arguments, strict=True)
        constants = {item.name: replace(item, initial=data) for item, data in filled}
        for name, variable in (constants | kernel.variables).items():
            if name in constants or variable.space in ("global", "const"):
                base = self._base(len(self._common) - len(self.buffers), variable)
                lead = base % WIDEST_ACCESS
                initial = None if variable.initial is None else bytes(lead) + variable.initial
                storage = self.domain.allocate(lead + variable.size, initial)
                self._common[name] = Region(
                    name, variable.space, variable.size, storage, base, alignment=variable.alignment
                )
            else:
                self._private[name] = variable
        # All unsized shared arrays start at the same place, which suits each of them.
        dynamic = {name: variable for name, variable in self._private.items() if variable.count is None}
        alignment = max([_DYNAMIC_ALIGNMENT, *(variable.alignment for variable in dynamic.values())])
        static = [
            name
            for name, variable in self._private.items()
            if variable.space == "shared" and name not in dynamic
        ]
        if not static and any(item.opcode == "wgmma" or item.is_bulk_copy for item in kernel.instructions):
            alignment = max(alignment, _SWIZZLE_PERIOD)
        self._private |= {name: replace(variable, alignment=alignment) for name, variable in dynamic.items()}

    def _base(self, number: int, variable: Variable) -> int:
        origin = variable_origin(number, variable.space)
        return origin + self.skews.get(window_of(origin), variable.alignment)

    def alignment_of(self, region: Region) -> int:
        """The widest access that the kernel may know to be aligned, by a promise or by having looked."""
        inspection = self.inspections.get(window_of(region.base))
        return inspection.period if inspection else region.alignment

    def inspect(self, region: Region, period: int) -> None:
        self.inspections[window_of(region.base)] = Inspection(region.name, region.alignment, period)

    def describe_skews(self) -> str:
        places = [
            f"{seen.name} starts {self.skews[window]} bytes past a multiple of {seen.period}"
            for window, seen in self.inspections.items()
            if window in self.skews
        ]
        return f", if {' and '.join(places)}" if places else ""

    def report(self, finding: Finding) -> None:
        if not any((known.kind, known.line) == (finding.kind, finding.line) for known in self.findings):
            self.findings.append(finding)

    def _size(self, variable: Variable) -> int:
        if variable.count is not None:
            return variable.size
        return MOST_SHARED_BYTES if self.shared_bytes is None else self.shared_bytes

    def batches(self, blocks: np.ndarray) -> list[np.ndarray]:
        """Blocks in groups that are large enough to hide Python's overhead, and small enough for the
        cache."""
        private = sum(
            self._size(v) * (1 if v.space == "shared" else self.stride) for v in self._private.values()
        )
        private += self.kernel.has_signals * 8 * self.stride**2 * self.cluster_size
        size = min(_BATCH_LANES // self.stride, _BATCH_BYTES // max(private, 1))
        size = max(1, size // self.cluster_size) * self.cluster_size
        blocks = self._whole_clusters(blocks) if self.cluster_size > 1 else blocks
        return [blocks[start : start + size] for start in range(0, len(blocks), size)]

    def _whole_clusters(self, blocks: np.ndarray) -> np.ndarray:
        """All the blocks of the clusters that these are in, each cluster's by rank."""
        cluster = np.array(self.cluster)[:, None]
        corners = np.unique(
            np.array(np.unravel_index(blocks, self.grid, order="F")) // cluster * cluster, axis=1
        )
        ranks = np.array(np.unravel_index(np.arange(self.cluster_size), self.cluster, order="F"))
        return np.ravel(
            np.ravel_multi_index(tuple(corners[:, :, None] + ranks[:, None]), self.grid, order="F")
        )

    def _in_order(self) -> list[tuple[str, Variable]]:
        """Dynamic shared memory lies behind the static."""
        return sorted(self._private.items(), key=lambda entry: entry[1].count is None)

    def regions_for(self, blocks: int) -> dict[str, Region]:
        """Every region by its name in the PTX, with fresh shared and local memory for a batch."""
        regions, dynamic, taken = dict(self._common), None, 0
        for name, variable in self._in_order():
            if variable.count is None and dynamic:
                regions[name] = dynamic
                continue
            size, is_shared = self._size(variable), variable.space == "shared"
            base = self._base(len(regions) - len(self.buffers), variable)
            if is_shared and self.kernel.has_signals:
                # A matrix descriptor keeps only the low bits of an address, which must tell variables apart.
                step = max(_SWIZZLE_PERIOD, variable.alignment)
                base += (taken := -(-taken // step) * step)
                taken += step + (variable.size if variable.count is not None else 0)
            stride = -(-(base % WIDEST_ACCESS + max(size, 1)) // WIDEST_ACCESS) * WIDEST_ACCESS
            total = stride * blocks * (1 if is_shared else self.stride)
            hazards = Hazards(total, is_shared=True) if is_shared and self.sanitize else None
            label = f"{variable.space} {_source_name(variable.name)}"
            regions[name] = Region(
                label,
                variable.space,
                size,
                self.domain.allocate(total),
                base,
                stride,
                hazards,
                variable.alignment,
            )
            dynamic = regions[name] if variable.count is None else dynamic
        return regions


def _source_name(name: str) -> str:
    """The variable's own name out of a mangled function-local one, such as `_ZZ7row_sumE4part`."""
    for match in re.finditer(r"E(\d+)", name if name.startswith("_ZZ") else ""):
        if len(name) - match.end() == int(match[1]):
            return name[match.end() :]
    return name
