"""The checks of the sgraph dialect that IRDL cannot state."""

from dataclasses import dataclass

from iree.compiler import ir

from symfuse.passes.base import Pass


@dataclass(frozen=True)
class Validate(Pass):
    """Check that sgraph operations are well formed, and change nothing: not even the marker."""

    name = "sgraph-validate"
    leaves_marker = False

    def apply(self, module: ir.Operation) -> None:
        """Every pass begins with the check."""
