"""Programmatic dependent launch, from sm_90 on: a kernel fetches its weights while the one before it ends.

Every kernel of a module, IREE's own too, gets a prologue. It asks for the start of its block's share of each
weight to be brought into the L2 cache, and then waits for the previous kernel. Since nothing but a prefetch
comes before that wait, and every kernel has it, the order of all reads and writes is that of plain launches.
"""

import math
import re
from collections.abc import Container
from dataclasses import replace

from symfuse.runtime.gpu.driver import Facts
from symfuse.runtime.tables import Export, Launch

_OLDEST_ARCHITECTURE = 90
# From CUDA 12.3 on, a captured dependent launch stays one in the graph.
_OLDEST_DRIVER = 12030
_OLDEST_PTX = (8, 0)

# A kernel has parameters for this many weights, such as those of queries, keys and values.
_WEIGHTS = 3
# Each of so many threads asks for one piece of a weight.
_PIECES, _PIECE_ALIGNMENT, _LARGEST_PIECE = 8, 16, 16 << 10
_SMALLEST_WEIGHT = 16 << 10
# With more than this for each thread, a tensor is a table of which the kernel reads a few rows.
_MOST_BYTES_PER_THREAD = 16 << 10
_BLOCKS_IN_FIRST_WAVE = 4

_ENTRY = re.compile(r"(\.entry\s+[\w$]+\s*\()([^)]*)(\)[^{]*\{)")
_LABEL = re.compile(r"^(\$L__BB\w+):", re.MULTILINE)
_BRANCH = re.compile(r"\bbra(?:\.uni)?\s+(\$L__BB\w+);")
_GO_AHEAD = "griddepcontrol.launch_dependents;"

_PARAMETERS = ", ".join(
    [
        *(f".param .u64 ahead_weight_{number}" for number in range(_WEIGHTS)),
        *(f".param .u32 ahead_{name}_{number}" for number in range(_WEIGHTS) for name in ("share", "piece")),
        ".param .u32 ahead_blocks, .param .u32 ahead_is_short",
    ]
)
_PREFETCH = """
  ld.param.u64 %ahead_address, [ahead_weight_{0}];
  ld.param.u32 %ahead_x, [ahead_share_{0}];
  ld.param.u32 %ahead_y, [ahead_piece_{0}];
  mad.wide.u32 %ahead_address, %ahead_block, %ahead_x, %ahead_address;
  mad.wide.u32 %ahead_address, %ahead_thread, %ahead_y, %ahead_address;
  setp.ne.u32 %ahead_now, %ahead_y, 0;
  and.pred %ahead_now, %ahead_now, %ahead_asks;
  @%ahead_now cp.async.bulk.prefetch.L2.global [%ahead_address], %ahead_y;"""


def _linear(target: str, place: str, extent: str) -> str:
    steps = (
        f"  mov.u32 %ahead_x, %{place}.{axis}; mov.u32 %ahead_y, %{extent}.{axis};"
        f" mad.lo.u32 {target}, {target}, %ahead_y, %ahead_x;"
        for axis in "yx"
    )
    return "\n".join([f"  mov.u32 {target}, %{place}.z;", *steps])


_PROLOGUE = f"""
{{
  .reg .pred %ahead_asks, %ahead_now;
  .reg .b32 %ahead_block, %ahead_thread, %ahead_x, %ahead_y;
  .reg .b64 %ahead_address;
{_linear("%ahead_block", "ctaid", "nctaid")}
{_linear("%ahead_thread", "tid", "ntid")}
  ld.param.u32 %ahead_x, [ahead_blocks];
  setp.lt.u32 %ahead_asks, %ahead_block, %ahead_x;
  setp.lt.u32 %ahead_now, %ahead_thread, {_PIECES};
  and.pred %ahead_asks, %ahead_asks, %ahead_now;{"".join(map(_PREFETCH.format, range(_WEIGHTS)))}
  griddepcontrol.wait;
  ld.param.u32 %ahead_x, [ahead_is_short];
  setp.ne.u32 %ahead_now, %ahead_x, 0;
  @%ahead_now {_GO_AHEAD}
}}"""


def is_possible(gpu: Facts) -> bool:
    return gpu.architecture >= _OLDEST_ARCHITECTURE and gpu.driver >= _OLDEST_DRIVER


def overlapping(ptx: str) -> str:
    """The module with the prologue in each kernel. Its parameters follow the kernel's own."""

    def version(found: re.Match[str]) -> str:
        return ".version {}.{}".format(*max(_OLDEST_PTX, (int(found[1]), int(found[2]))))

    def entry(found: re.Match[str]) -> str:
        return found[1] + ", ".join(filter(None, [found[2].strip(), _PARAMETERS])) + found[3] + _PROLOGUE

    ptx = re.sub(r"\.version (\d+)\.(\d+)", version, ptx, count=1)
    ptx = re.sub(r"\.target sm_[1-8]\d\b", f".target sm_{_OLDEST_ARCHITECTURE}", ptx, count=1)
    # The assembler may move a load of read-only data up past the wait, before its writer has ended.
    ptx = re.sub(r"\b(ld\.global(?:\.[\w:]+)*?)\.nc\b", r"\1", ptx)
    return "".join(_ENTRY.sub(entry, _with_late_start(part)) for part in re.split(r"(?=\.entry\s)", ptx))


def _with_late_start(kernel: str) -> str:
    """The next kernel may start once this one has left its last loop."""
    labels = {found[1]: found.start() for found in _LABEL.finditer(kernel)}
    ends = [
        found.end() for found in _BRANCH.finditer(kernel) if labels.get(found[1], math.inf) < found.start()
    ]
    return f"{kernel[: ends[-1]]}\n\t{_GO_AHEAD}{kernel[ends[-1] :]}" if ends else kernel


def prologue_parameters(launch: Launch, kernel: Export, unchanging: Container[int], gpu: Facts) -> Launch:
    """The launch with the prologue's bindings and constants in place of its own.

    The bases `unchanging` hold the weights. A kernel that moves little lets the next one start at once; a
    long one would push what that fetches out of the cache again.
    """
    blocks, budget = math.prod(launch.grid), gpu.cache_bytes // 4
    most = blocks * math.prod(kernel.block) * _MOST_BYTES_PER_THREAD
    read = [binding for binding in dict.fromkeys(launch.bindings) if binding[2] <= most]
    weights = [(base, at, size) for base, at, size in read if base in unchanging and size >= _SMALLEST_WEIGHT]
    weights = sorted(weights, key=lambda binding: -binding[2])[:_WEIGHTS]
    asking, total = min(blocks, _BLOCKS_IN_FIRST_WAVE * gpu.multiprocessors), sum(it[2] for it in weights)
    numbers = []
    for _, offset, size in weights:
        share = 0 if offset % _PIECE_ALIGNMENT else _rounded_down(min(size // blocks, (1 << 32) - 1))
        fetched = min(share, budget * size // total // asking)
        numbers += [share, _rounded_down(min(fetched // _PIECES, _LARGEST_PIECE))]
    unused, is_short = _WEIGHTS - len(weights), sum(size for _, _, size in read) <= budget
    return replace(
        launch,
        bindings=[*weights, *[launch.bindings[0]] * unused],
        constants=[*numbers, *[0, 0] * unused, asking, int(is_short)],
    )


def _rounded_down(size: int) -> int:
    return size // _PIECE_ALIGNMENT * _PIECE_ALIGNMENT
