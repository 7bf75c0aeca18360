"""sgraph-import."""

from dataclasses import dataclass

from iree.compiler import ir

from symfuse import importer
from symfuse.errors import Unsupported
from symfuse.passes.base import Pass, remark


@dataclass(frozen=True)
class Import(Pass):
    """Cut regions out of linalg, and write what they compute in index notation.

    Before: linalg and tensor ops.  After: `sgraph.region` ops that hold those ops and their term, and a
    remark on each op that stays with IREE.
    """

    name = "sgraph-import"

    def apply(self, module: ir.Operation) -> None:
        for location, reason in outline_regions(module):
            remark(location, f"left to IREE: {reason}")


def outline_regions(module: ir.Operation) -> list[tuple[ir.Location, str]]:
    """Make the regions, and say where and why anything was left alone."""
    cuts, left_alone = importer.find_regions(module)
    for cut in cuts:
        try:
            importer.outline(cut)
        except Unsupported as refusal:
            left_alone.append((cut.location, refusal.message))
    return left_alone
