"""A region's program, variants and families as the text of their ops."""

from collections.abc import Iterable, Mapping
from numbers import Integral

from symfuse.algebra import Definition, DType, Program
from symfuse.sgraph.dialect.syntax import VERSION
from symfuse.sgraph.dialect.write_terms import (
    Block,
    Scope,
    array,
    container,
    number,
    quoted,
    scalar_attribute,
)
from symfuse.sgraph.ir import Carry, Family, Kernel, Loop, Proof, Region


def region_attributes(region: Region) -> dict[str, str]:
    funnel = (f"#sgraph.count<{quoted(stage)}, {_value(count)}>" for stage, count in region.funnel.items())
    return {"version": str(VERSION), "funnel": array(funnel)}


def region_body(region: Region) -> str:
    scope = Scope()
    ops = [_program(region.program, scope)]
    ops += [_variant(variant, Scope(scope)) for variant in region.variants]
    ops += [_family(family, Scope(scope)) for family in region.families]
    return "\n".join(ops)


def _program(program: Program, scope: Scope) -> str:
    attributes = {
        "inputs": scope.labels(program.inputs),
        "scalars": array(map(scalar_attribute, program.scalars)),
        "outputs": scope.labels(program.outputs),
    }
    body = Block(scope)
    for definition in program.definitions:
        body.add_definition("define", definition)
    return container("program", attributes, scope.declarations.lines + body.lines)


def _variant(variant: Definition, scope: Scope) -> str:
    body = Block(scope)
    body.add_definition("define", variant)
    return container("variant", {}, scope.declarations.lines + body.lines)


def _family(family: Family, scope: Scope) -> str:
    attributes = {"results": scope.labels(family.results)}
    body = Block(scope)
    if family.when is not None:
        body.add("when", [family.when])
    body.lines += [_kernel(kernel, scope) for kernel in family.kernels]
    if family.proof:
        body.lines.append(_proof(family.proof, scope))
    return container("family", attributes, scope.declarations.lines + body.lines)


def _kernel(kernel: Kernel, scope: Scope) -> str:
    attributes = {"grid": scope.labels(kernel.grid)} | _sizes(kernel)
    if split := kernel.split:
        attributes["split"] = f"#sgraph.split<{scope.label(split.axis)}, {scope.label(split.part)}>"
    layout = quoted(kernel.schedule.layout) if kernel.schedule else _symbol("layout")
    loops = [_loop(loop, layout, scope) for loop in kernel.loops]
    return container("kernel", attributes, loops + _step((), kernel.stores, layout, scope))


def _sizes(kernel: Kernel) -> dict[str, str]:
    """A kernel's schedule, or the symbols that stand for it."""
    schedule = kernel.schedule
    if schedule is None:
        axes = (*kernel.grid, *(loop.axis for loop in kernel.loops))
        symbols = {"tiles": _table({axis.name: _symbol(f"tile_{axis.name}") for axis in axes})}
        return symbols | ({"parts": _symbol("parts")} if kernel.split else {})
    sizes = {"tiles": _table({name: _value(tile) for name, tile in schedule.tiles.items()})}
    if schedule.options:
        sizes["options"] = _table({name: _value(value) for name, value in schedule.options.items()})
    if kernel.split or schedule.parts != 1:
        sizes["parts"] = _value(schedule.parts)
    for name in ("predicted_seconds", "measured_seconds"):
        if (seconds := getattr(schedule, name)) is not None:
            sizes[name] = number(seconds, DType.F64)
    return sizes


def _loop(loop: Loop, layout: str, scope: Scope) -> str:
    body = Block(scope)
    if loop.window:
        ends, computed = body.indices(loop.window)
        body.add("window", computed, {"range": array(ends)})
    step = _step(loop.carries, loop.stores, layout, scope)
    return container("loop", {"axis": scope.label(loop.axis)}, body.lines + step)


def _step(carries: Iterable[Carry], stores: Iterable[Definition], layout: str, scope: Scope) -> list[str]:
    """The tiles that a block loads, then what its threads make of them."""
    loads: list[str] = []
    thread = Block(scope, loads)
    for carry in carries:
        thread.add("carry", [carry.state, carry.initial, carry.update, carry.meaning])
    for store in stores:
        thread.add_definition("store", store)
    return [*loads, container("thread", {"layout": layout}, thread.lines)]


def _proof(proof: Proof, scope: Scope) -> str:
    body = Block(scope)
    for obligation in proof.obligations:
        body.add("obligation", (), {"claim": quoted(obligation.claim), "method": quoted(obligation.method)})
    attributes = {
        "rules": array(map(quoted, proof.rules)),
        "assumptions": array(map(quoted, proof.assumptions)),
        "error": number(proof.error, DType.F64),
    }
    return container("proof", attributes, body.lines)


def _symbol(name: str) -> str:
    return f"#sgraph.symbol<{quoted(name)}>"


def _table(entries: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{quoted(name)} = {value}" for name, value in entries.items()) + "}"


def _value(value: int | str) -> str:
    if isinstance(value, str):
        return quoted(value)
    if not isinstance(value, Integral):
        raise TypeError(f"{value!r} is neither an integer nor a string")
    # The number of programs that a family stands for can pass 64 bits.
    return f"{int(value)} : i{max(64, int(value).bit_length() + 1)}"
