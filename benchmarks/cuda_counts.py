"""Counts what the CUDA kernels do, with no GPU: ptxas assembles them, and the PTX interpreter runs them.

    python benchmarks/cuda_counts.py [WORKLOAD ...] [--target sm_80|sm_90] [--sample BLOCKS]

It prints one Markdown row a workload, and exits with 1 if a value is wrong, the sanitizer finds a fault, a
kernel spills or is serialized, or a memory-bound kernel misses one of its limits. Nothing here is timed.
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symfuse.bench.builds import build_ours
from symfuse.bench.reference import expect, outline
from symfuse.bench.workloads import Workload, find_workloads
from symfuse.errors import SymfuseError
from symfuse.ptx.plan import Dispatch, run_plan
from symfuse.ptx.profile import SECTOR_BYTES
from symfuse.runner import calls
from symfuse.runner.accuracy import relative_error
from symfuse.runtime.hal import plan_of
from symfuse.toolkit import assemble
from symfuse.tune import devices

SUITES = [str(Path(__file__).with_name(name)) for name in ("workloads", "bf16")]
# Code for plain sm_80 should fill the largest sm_80 device.
DEVICES = {"sm_80": "a100", "sm_90": "h100"}
LARGE_BYTES = 1_000_000
MEMORY_BOUND_FLOPS_PER_BYTE = 40
MOST_READS, LEAST_FILLED = 1.15, 0.9
# For the models that read through an index: the part of each large operand that their arguments ask for.
NEEDED: dict[str, Callable[..., float]] = {
    "paged": lambda q, k, v, table, unused: 1 - unused.mean() / (table.shape[1] * k.shape[1]),
    "experts": lambda x, chosen, shares, *weights: len(np.unique(chosen)) / len(weights[0]),
}
COLUMNS = [
    "Workload", "Kernels", "Bound by", "Layout", "Most registers", "Spills", "Fewest blocks", "Most reads",
    "Loop bank conflicts", "mma", "Error", "Modelled µs",
]  # fmt: skip


@dataclass(frozen=True)
class Counts:
    """`blocks`, `reads` and `conflicts` are over the kernels that read a large operand."""

    name: str
    kernels: int
    is_memory_bound: bool
    layouts: str
    registers: int
    spilled_bytes: int
    blocks: int | None
    reads: float
    conflicts: int
    mma: int
    error: float | None
    modelled_seconds: float
    misses: list[str]

    def row(self) -> list[object]:
        return [
            self.name, self.kernels, "memory" if self.is_memory_bound else "arithmetic", self.layouts,
            self.registers, self.spilled_bytes, self.blocks or "",
            f"{self.reads:.2f}" if self.reads else "", self.conflicts,
            f"{self.mma:,}", "" if self.error is None else f"{self.error:.0e}",
            f"{self.modelled_seconds * 1e6:.1f}",
        ]  # fmt: skip


def _error(outputs: list[np.ndarray], wanted: list[np.ndarray], is_partial: bool) -> float:
    """Over what was written. In a partial run, the rest is still all ones."""
    errors = []
    for got, right in zip(outputs, wanted, strict=True):
        written = (got.view(f"i{got.itemsize}") != -1) | (not is_partial)
        errors.append(relative_error(got[written], right[written]) if written.any() else math.inf)
    return max(errors)


def count(workload: Workload, target: str, sample: int | None = None) -> Counts:
    """With a `sample`, so many blocks of each kernel run. Counts are scaled up, and their values checked."""

    def chosen(dispatch: Dispatch) -> list[int]:
        total = math.prod(dispatch.grid)
        return np.linspace(0, total - 1, min(total, sample or total)).round().astype(int).tolist()

    build = build_ours(workload.path, target, strict=True)
    # After a sample of one kernel, the next reads what no block has written.
    expected = outline(workload) if sample and build.dispatches > 1 else expect(workload)
    arrays, parameters = calls.inputs_of(expected.problem)
    plan = plan_of(build.hal, arrays, expected.problem.function)
    weights = {key: array for (_, key), array in parameters.items()}
    result = run_plan(plan, arrays, weights, chosen if sample else None, profile=True)
    built = [assemble(ptx, target) for ptx in plan.ptx]
    spilled = sum(assembly.spilled_bytes for assembly in built)
    error = _error(result.outputs, expected.outputs, bool(sample)) if expected.outputs else None

    # IREE puts all temporaries, large and small, behind one binding.
    pools = {at for at, buffer in enumerate(plan.buffers) if buffer.name.startswith("allocation")}
    pools -= {view.range.buffer for view in plan.outputs}
    model = workload.source[1] if workload.source else ""
    wanted = NEEDED[model](*arrays) if model in NEEDED else 1
    blocks, reads, conflicts, mma = [], [], 0, 0
    for dispatch, run in zip(plan.dispatches, result.runs):
        # A sample brings the other blocks of its clusters with it.
        ran = run.profile.warps * 32 / math.prod(dispatch.block)
        scale, sectors = math.prod(dispatch.grid) / ran, run.profile.sectors_read
        read = [sectors[f"binding {at}"] * SECTOR_BYTES * scale for at in range(len(dispatch.bindings))]
        large = [
            (total, it) for total, it in zip(read, dispatch.bindings) if min(total, it.size) >= LARGE_BYTES
        ]
        mma += round(run.profile.tensor_core_instructions * scale)
        if large:
            blocks.append(math.prod(dispatch.grid))
            reads += (total / (wanted * it.size) for total, it in large if it.buffer not in pools)
            conflicts += run.profile.loop_bank_conflicts

    is_memory_bound = expected.flops < MEMORY_BOUND_FLOPS_PER_BYTE * expected.bytes
    needed = LEAST_FILLED * devices.load(DEVICES[target]).processors
    limits = {
        "wrong values": error is not None and not error <= expected.problem.tolerance,
        "spills": spilled > 0,
        "serialized wgmma": any(assembly.complaints for assembly in built),
        "too few blocks": is_memory_bound and min(blocks, default=needed) < needed,
        "operands read again": is_memory_bound and max(reads, default=0) > MOST_READS,
        "bank conflicts": is_memory_bound and conflicts > 0,
    }
    return Counts(
        workload.name,
        build.dispatches,
        is_memory_bound,
        "+".join(dict.fromkeys(kernel["schedule"]["layout"] for kernel in build.kernels)),
        max(assembly.registers for assembly in built),
        spilled,
        min(blocks, default=None),
        max(reads, default=0),
        conflicts,
        mma,
        error,
        sum(kernel["schedule"]["predicted_seconds"] for kernel in build.kernels),
        [name for name, is_missed in limits.items() if is_missed],
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=SUITES, help="files, folders or names of workloads")
    parser.add_argument("--target", choices=DEVICES, default="sm_90")
    parser.add_argument("--sample", type=int, metavar="BLOCKS", help="run only so many blocks of each kernel")
    arguments = parser.parse_args()
    if arguments.sample is not None and arguments.sample < 1:
        parser.error("--sample must be at least 1")
    try:
        workloads = find_workloads(arguments.workloads)
    except SymfuseError as error:
        parser.error(str(error))
    print("| " + " | ".join(COLUMNS) + " |\n|" + "---|" * len(COLUMNS))
    misses = []
    for workload in workloads:
        try:
            counts = count(workload, arguments.target, arguments.sample)
        except SymfuseError as error:
            misses.append(f"{workload.name}: {error}")
            continue
        print("| " + " | ".join(map(str, counts.row())) + " |", flush=True)
        misses += (f"{workload.name}: {miss}" for miss in counts.misses)
    print(*misses, sep="\n", file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
