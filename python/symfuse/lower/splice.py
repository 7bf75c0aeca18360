"""Putting a tuned region's kernels into the module in place of the region."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from iree.compiler import ir

from symfuse.algebra import Tensor, Term
from symfuse.backends import backend
from symfuse.errors import Unsupported
from symfuse.lower import executable, once
from symfuse.lower.builder import Elementwise, Value, constant, create
from symfuse.sgraph import dialect
from symfuse.sgraph.device import Device
from symfuse.sgraph.instantiate import instantiate
from symfuse.sgraph.ir import Family, Kernel, Region
from symfuse.sgraph.once import runs_once


def executable_name(kernel: Kernel) -> str:
    """A name made from all that an instantiated kernel is, so that equal kernels share one executable."""
    schedule = kernel.schedule
    assert schedule is not None
    sizes = sorted(schedule.tiles.items()), sorted(schedule.options.items()), schedule.layout, schedule.parts
    tensors = [(tensor.shape, tensor.dtype, tensor.constant) for tensor in (*kernel.inputs, *kernel.outputs)]
    stored = (axis for store in kernel.all_stores for axis in store.axes)
    extents = [axis.extent for axis in (*kernel.grid, *(loop.axis for loop in kernel.loops), *stored)]
    facts = replace(kernel, schedule=None), sizes, tensors, extents, [term.key for term in kernel.terms]
    return "sgraph_" + hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def kernels_of(region: Region) -> dict[str, Kernel]:
    """The region's kernels by name. Raises Unsupported unless every tensor has a proved and tuned family."""
    ready = set(region.program.inputs)
    for results, families in region.groups.items():
        if any(family.proof is None for family in families):
            raise Unsupported("a family has no proof; run sgraph-verify before sgraph-lower")
        scheduled = all(kernel.schedule for family in families for kernel in family.kernels)
        if not scheduled or families[-1].when is not None:
            raise Unsupported("a family has no schedule; run sgraph-tune before sgraph-lower")
        for family in families:
            own = {tensor for kernel in family.kernels for tensor in kernel.outputs}
            if not {tensor for kernel in family.kernels for tensor in kernel.inputs} <= ready | own:
                raise Unsupported("no family computes a tensor that another one reads")
        ready |= set(results)
    if not set(region.program.outputs) <= ready:
        raise Unsupported("no family computes one of the outputs")
    return {executable_name(kernel): kernel for family in region.families for kernel in instantiate(family)}


def build(kernel: Kernel, name: str, device: Device) -> ir.Module:
    """A module that holds just the kernel's executable, so that a failure leaves nothing half built."""
    if kernel.bindings > device.most_bindings:
        raise Unsupported(f"a kernel would take more than {device.most_bindings} tensors")
    holder = ir.Module.create()
    with ir.InsertionPoint(holder.body):
        backend(device.kind).lower(kernel, name, device)
    holder.operation.verify()
    return holder


def can_build(region: Region, device: Device) -> bool:
    """Whether the back end takes every schedule of a tuned region."""
    try:
        return all(build(kernel, name, device) for name, kernel in kernels_of(region).items())
    except Unsupported:
        return False


def splice(op: ir.Operation, region: Region, device: Device) -> None:
    """Replace the region's op by dispatches of executables that the module already has."""
    values: dict[Any, Any] = dict(dialect.operands_of(op))
    with ir.InsertionPoint(op), op.location:
        for families in region.groups.values():
            orders = {tuple(kernel.outputs for kernel in family.kernels) for family in families}
            values |= _choose(
                families, values, device, apart=len(orders) > 1 and len(families[0].results) > 1
            )
    dialect.replace(op, {tensor: values[tensor] for tensor in region.program.outputs})


def _choose(
    families: Sequence[Family], values: Mapping[Any, Any], device: Device, apart: bool
) -> dict[Tensor, Any]:
    """The results of the first family whose condition holds.

    IREE packs a branch's results into one buffer, and mixes up their offsets if the branches make them in
    different orders. With `apart`, each leaves its branch as a buffer of its own.
    """
    family, *others = families
    if family.when is None:
        return _run(family, values, device)
    scalars = {term: Value(value, term.dtype) for term, value in values.items() if isinstance(term, Term)}
    types = [executable.tensor_type(tensor) for tensor in family.results]
    choice = ir.Operation.create("scf.if", types, [Elementwise(scalars)(family.when).ir], regions=2)
    for region, branch in zip(choice.regions, ([replace(family, when=None)], others), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            results = _choose(branch, values, device, apart)
            if apart and branch[0].when is None:
                results = {key: _opaque(key, value, Elementwise(scalars)) for key, value in results.items()}
            create("scf.yield", list(results.values()))
    return dict(zip(family.results, choice.results, strict=True))


def _opaque(tensor: Tensor, value: Any, emit: Elementwise) -> Any:
    hidden = create("util.optimization_barrier", [value], [value.type]).result
    sizes = [emit.extent(size) for at, size in enumerate(tensor.shape) if value.type.is_dynamic_dim(at)]
    operands = [hidden, *(constant(size) if isinstance(size, int) else size for size in sizes)]
    return create("flow.tensor.tie_shape", operands, [value.type]).result


def _run(family: Family, values: Mapping[Any, Any], device: Device) -> dict[Tensor, Any]:
    known = dict(values)
    for kernel in instantiate(family):
        run = _run_once if runs_once(kernel) and not kernel.scalars else _dispatch
        known |= run(kernel, known, device)
    return {tensor: known[tensor] for tensor in family.results}


def _dispatch(kernel: Kernel, values: Mapping[Any, Any], device: Device) -> dict[Tensor, Any]:
    scratch = backend(device.kind).scratch_bytes(kernel, device)
    return executable.dispatch(kernel, executable_name(kernel), values, values, scratch)


def _run_once(kernel: Kernel, values: Mapping[Any, Any], device: Device) -> dict[Tensor, Any]:
    """Each class of sizes has a name of its own for what the kernel stores, and may have a schedule too."""

    def compute(weights: Sequence[Any]) -> list[Any]:
        return list(_dispatch(kernel, dict(zip(kernel.inputs, weights, strict=True)), device).values())

    types = [executable.tensor_type(tensor) for tensor in kernel.outputs]
    stored = [(store.axes, store.extents) for store in kernel.all_stores]
    recipe = repr((stored, list(map(str, types)), kernel.terms, [term.key for term in kernel.terms]))
    results = once.computed(recipe, [values[tensor] for tensor in kernel.inputs], types, compute)
    return dict(zip(kernel.outputs, results, strict=True))
