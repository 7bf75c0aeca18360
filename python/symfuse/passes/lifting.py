"""sgraph-lift."""

from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from symfuse.importer.attributes import nested, operations
from symfuse.lift import api
from symfuse.lift.backend import notes
from symfuse.lift.frontend import affine
from symfuse.passes.base import Pass, remark
from symfuse.passes.setting import is_for

# What iree-compile has done to a function by the time of its preprocessing passes.
_WRAPPING = "builtin.module(iree-import-public, iree-abi-transformation-pipeline)"


@dataclass(frozen=True)
class Lift(Pass):
    """Lift each public function of memrefs to a function of tensors, with a proof.

    Before: `affine` or `scf` loops that load and store.  After: linalg, inside the loops that stay
    sequential. A memref that is written becomes a result.
    """

    name = "sgraph-lift"

    def apply(self, module: ir.Operation) -> None:
        functions = [op for op in operations(module.regions[0].blocks[0]) if op.name in affine.FUNCTIONS]
        chosen = [op for op in functions if _is_public(op) and _has_memrefs(op)]
        # One may call another, so all are read before any is replaced.
        summaries = [api.analyze_operation(op, module) for op in chosen]
        for op, summary in zip(chosen, summaries):
            for line in filter(None, notes.sequential_loops(summary)):
                remark(op.location, line)
            is_compiling = "iree.abi.stub" in op.attributes
            on_cpu = is_compiling and is_for("llvm-cpu", module)
            lifted = ir.Module.parse(api.emit_for_cpu(summary) if on_cpu else api.emit(summary, "mlir"))
            if is_compiling:
                PassManager.parse(_WRAPPING).run(lifted.operation)
            for member in operations(lifted.body):
                member.move_before(op)
            op.erase()
        if chosen:
            _drop_helpers(module)


def _is_public(op: ir.Operation) -> bool:
    return "sym_visibility" not in op.attributes or op.attributes["sym_visibility"].value == "public"


def _has_memrefs(function: ir.Operation) -> bool:
    values = (value for op in nested(function) for value in op.operands)
    return any(isinstance(value.type, ir.MemRefType) for value in values)


def _drop_helpers(module: ir.Operation) -> None:
    """The private functions and globals that only the lifted ones used."""
    PassManager.parse("builtin.module(symbol-dce)").run(module)
