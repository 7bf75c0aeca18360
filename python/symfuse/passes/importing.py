"""sgraph-import."""

from dataclasses import dataclass, replace

from iree.compiler import ir

from symfuse import importer
from symfuse.algebra import Program, indices, walk
from symfuse.errors import Unsupported
from symfuse.importer.attributes import weight_position
from symfuse.passes.base import Pass, option, remark
from symfuse.passes.setting import is_for
from symfuse.search.boundaries import Settled, settled
from symfuse.search.work import is_contraction

_SHORT_ROW = 6
_MANY_POINTS = 1 << 15


@dataclass(frozen=True)
class Import(Pass):
    """Cut regions out of linalg, and write what they compute in index notation.

    Before: linalg and tensor ops.  After: `sgraph.region` ops that hold those ops and their term, and a
    remark on each op that stays with IREE.
    """

    name = "sgraph-import"
    as_written: bool = option(False, help="move no boundary to save arithmetic; to compare with the search")

    def apply(self, module: ir.Operation) -> None:
        for location, reason in outline_regions(module, self.as_written)[1]:
            remark(location, f"left to IREE: {reason}")


def outline_regions(
    module: ir.Operation, as_written: bool = False
) -> tuple[list[Program], list[tuple[ir.Location, str]]]:
    """Make the regions. The result has their programs as written, and where and why ops were left alone."""
    importer.narrow_converted(module)
    importer.choose_layouts(module)
    settle = Settled if as_written else settled
    cuts, left_alone = importer.find_regions(module, lambda program: settle(program).changed)
    on_cpu, written = is_for("llvm-cpu", module), []
    for cut in cuts:
        if reason := _reason_to_leave(cut, on_cpu):
            left_alone.append((cut.location, reason))
            continue
        try:
            importer.outline(replace(cut, program=settle(cut.program).program))
            written.append(cut.program)
        except Unsupported as refusal:
            left_alone.append((cut.location, refusal.message))
    return written, left_alone


def _reason_to_leave(cut: importer.Cut, on_cpu: bool) -> str | None:
    program, held = cut.program, all(weight_position(value) is None for value in cut.inputs)
    if held and not program.scalars and all(tensor.constant for tensor in program.inputs):
        return "its inputs are constant, so IREE can compute it once"
    if on_cpu and _has_only_short_rows(program):
        return "its rows are too short for vectors, and need no fusion"
    return None


def _has_only_short_rows(program: Program) -> bool:
    """Whether it is one large dispatch for IREE too, over rows that IREE unrolls and we would loop over."""
    definition, *others = program.definitions
    folds = [node for node in walk(definition.term) if node.is_reduction]
    lengths = [*definition.extents[-1:], *(fold.attr.extent for fold in folds)]
    points = indices.volume(definition.extents)
    return (
        not others
        and len({fold.attr.extent for fold in folds}) == 1
        and sum(map(is_contraction, folds)) <= 1
        and all(isinstance(length, int) and length <= _SHORT_ROW for length in lengths)
        and isinstance(points, int)
        and points >= _MANY_POINTS
    )
