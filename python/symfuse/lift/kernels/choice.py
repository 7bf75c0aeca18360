"""Whether a lifted function goes to the optimizer as linalg, or gets kernels of the lifter's own."""

from __future__ import annotations

from contextlib import suppress

from symfuse.algebra import DType, walk
from symfuse.errors import Unsupported
from symfuse.lift.backend.lengths import fixed_lengths
from symfuse.lift.backend.mlir import print_mlir
from symfuse.lift.backend.prepare import restricted_axes
from symfuse.lift.kernels.host import run_in_kernels
from symfuse.lift.statements import Refusal
from symfuse.lift.synthesis.facts import is_positional
from symfuse.lift.synthesis.staging import in_stages
from symfuse.lift.synthesis.summary import Summary


def suits_the_optimizer(summary: Summary) -> bool:
    """It takes closed forms over whole rectangles, and leaves f64 to IREE."""
    writes = [write for output in summary.outputs for write in output.writes]
    nodes = list(walk(*(term for write in writes for term in write.terms)))
    masks = [*(write.guard for write in writes), *(node.args[0] for node in nodes if node.op == "select")]
    is_triangular = any(is_positional(mask) and len(restricted_axes(mask)) > 1 for mask in masks)
    has_doubles = any(node.op == "load" and node.dtype is DType.F64 for node in nodes)
    return not (summary.is_staged or has_doubles or is_triangular)


def print_kernels(summary: Summary) -> str:
    """Raises Unsupported for a function that needs tensors. The interface is that of `print_mlir`."""
    fixed = fixed_lengths(summary.forked())
    # A closed form repeats what the source keeps in its arrays, so its loops are better taken one by one.
    with suppress(Refusal):
        staged = summary if summary.is_staged else in_stages(summary)
        if [update.parameter for update in staged.updates] == [
            update.parameter for update in summary.updates
        ]:
            summary = staged
    return print_mlir(summary.forked(), run_in_kernels, fixed)


def print_for_cpu(summary: Summary) -> str:
    with suppress(Unsupported):
        if not suits_the_optimizer(summary):
            return print_kernels(summary)
    return print_mlir(summary.forked())
