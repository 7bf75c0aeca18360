"""sgraph-lower."""

from collections.abc import Mapping
from dataclasses import dataclass

from iree.compiler import ir

from symfuse.backends import backend
from symfuse.errors import CompileError, Unsupported
from symfuse.lower import aliasing, libm, results, signatures, sorts, splice
from symfuse.passes import trial
from symfuse.passes.base import option, remark
from symfuse.passes.regional import reason_for
from symfuse.passes.setting import TargetedPass, is_for, target_attribute
from symfuse.sgraph import dialect
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Kernel, Region


@dataclass(frozen=True)
class Lower(TargetedPass):
    """Emit each kernel as a scheduled `stream.executable`, and call it in place of the region.

    Before: tuned regions.  After: dispatches; a region that cannot be lowered has its source back,
    with a remark.
    """

    name = "sgraph-lower"
    strict: bool = option(False, help="make it an error when a region falls back to IREE")

    def apply(self, module: ir.Operation) -> None:
        self.lower(module, [(op, dialect.read(op)) for op in dialect.find(module)], {})
        mend_the_rest(module)

    def lower(
        self, module: ir.Operation, uses: list[tuple[ir.Operation, Region]], given_up: Mapping[int, str]
    ) -> dict[int, str]:
        """Lower these regions, but for those given up. The result has each fallback's reason, by position."""
        if not uses:
            return {}
        reasons = dict(given_up)
        kernels: dict[int, dict[str, Kernel]] = {}
        for place, (_, region) in enumerate(uses):
            try:
                kernels[place] = {} if place in reasons else splice.kernels_of(region)
            except Unsupported as refusal:
                reasons[place] = refusal.message
        try:
            device = self.setting(module).device
        except Unsupported as refusal:
            for op, region in uses:
                self._fall_back(op, region, refusal.message)
            return dict.fromkeys(range(len(uses)), refusal.message)
        wanted = {name: kernel for own in kernels.values() for name, kernel in own.items()}
        holders, failures = _executables(wanted, device, module)
        first, *_ = members = list(module.regions[0].blocks[0])
        symbols = {op.attributes["sym_name"].value for op in members if "sym_name" in op.attributes}
        for place, (op, region) in enumerate(uses):
            if failed := [failures[name] for name in kernels.get(place, ()) if name in failures]:
                reasons.setdefault(place, failed[0])
            if place in reasons:
                self._fall_back(op, region, reasons[place])
                continue
            for name in kernels[place]:
                if name not in symbols:
                    # IREE's conversion to HAL crashes on a dispatch that comes before its executable.
                    holders[name].body.operations[0].move_before(first)
                    symbols.add(name)
            splice.splice(op, region, device)
        aliasing.keep_reads_first(module, set(holders))
        for guard in backend(device.kind).guards:
            guard(module, set(holders))
        return reasons

    def _fall_back(self, op: ir.Operation, region: Region, reason: str) -> None:
        if self.strict:
            raise CompileError(
                f"the region falls back to IREE, and strict is set: {reason}", region.location or None
            )
        remark(op.location, f"left to IREE: {reason}")
        dialect.restore_source(op)


def mend_the_rest(module: ir.Operation) -> None:
    """Correct what IREE would get wrong in the ops that are left to it, on any target."""
    libm.expand(module, has_libdevice=is_for("cuda", module))
    sorts.put_nan_last(module)
    results.export_unsigned(module)
    signatures.declare_the_rest(module, "cuda" if is_for("cuda", module) else None)
    if is_for("cuda", module):
        from symfuse.cuda.target import limit_shared_memory

        limit_shared_memory(module)


def _executables(
    kernels: Mapping[str, Kernel], device: Device, module: ir.Operation
) -> tuple[dict[str, ir.Module], dict[str, str]]:
    """Each kernel's executable, and the reason for each one that we or IREE cannot compile."""
    if kernels:
        backend(device.kind).retarget(module, device)
    holders, failures = {}, {}
    for name, kernel in kernels.items():
        try:
            holders[name] = splice.build(kernel, name, device)
        except Exception as failure:
            failures[name] = reason_for(failure)
    if target := target_attribute(module):
        texts = [holder.body.operations[0].get_asm(use_local_scope=True) for holder in holders.values()]
        for place, cause in trial.failures(texts, target).items():
            failures[list(holders)[place]] = f"IREE's back end refused a kernel: {cause}"
    return holders, failures
