"""A region's program, variants and families as the text of their ops."""

import operator
from collections.abc import Mapping, Sequence

from symfuse.algebra import Axis, DType, Term, index
from symfuse.sgraph.dialect.syntax import VERSION
from symfuse.sgraph.dialect.write_terms import TermWriter, array, dictionary, number, quoted
from symfuse.sgraph.ir import Family, Kernel, Loop, Proof, Region, Schedule, Step, tile_reduction


def region_attributes(region: Region) -> dict[str, str]:
    funnel = (f"#sgraph.count<{quoted(stage)}, {_value(count)}>" for stage, count in region.funnel.items())
    return {"version": str(VERSION), "funnel": array(funnel)}


def region_body(region: Region) -> str:
    ops, program, declarations = TermWriter(), region.program, TermWriter()
    # The order of these declarations is that of the region's last operands.
    declarations.compute(program.scalars)
    inputs, outputs = (array(map(declarations.label, side)) for side in (program.inputs, program.outputs))
    body = TermWriter(declarations)
    for definition in program.definitions:
        body.add_definition("define", definition)
    ops.add("program", (), declarations.lines + body.lines, inputs=inputs, outputs=outputs)
    for variant in region.variants:
        body = TermWriter(TermWriter(program=declarations))
        body.add_definition("define", variant)
        ops.add("variant", (), body.scope.lines + body.lines, **_steps(region.steps.get(variant, ())))
    for family in region.families:
        body = TermWriter(TermWriter(program=declarations))
        results = array(map(body.label, family.results))
        _family(family, body)
        ops.add("family", (), body.scope.lines + body.lines, results=results, **_steps(family.steps))
    return "\n".join(ops.lines)


def _steps(steps: Sequence[Step]) -> dict[str, str]:
    spelled = [
        dictionary(
            {
                "rules": array(map(quoted, step.rules)),
                "before": quoted(step.before),
                "after": quoted(step.after),
            }
        )
        for step in steps
    ]
    return {"steps": array(spelled)} if steps else {}


def _family(family: Family, body: TermWriter) -> None:
    if family.when is not None:
        body.add("when", [family.when])
    for kernel in family.kernels:
        grid = [index(axis) for axis in kernel.grid]
        body.compute(grid)
        body.add("kernel", grid, _kernel(kernel, TermWriter(body.scope)))
    if family.proof:
        _proof(family.proof, body)


def _kernel(kernel: Kernel, body: TermWriter) -> list[str]:
    if kernel.schedule:
        body.add("schedule", (), None, **_schedule(kernel.schedule))
    if kernel.split:
        body.add("split", [index(kernel.split.axis), index(kernel.split.part)])
    for loop in kernel.loops:
        for carry in loop.carries:
            body.add("init", [carry.initial, *carry.state.args], state=quoted(carry.state.attr))
        body.add("loop", [index(loop.axis)], _loop(loop, TermWriter(body.scope)))
    for store in kernel.stores:
        body.add_definition("store", store)
    return body.lines


def _schedule(schedule: Schedule) -> dict[str, str]:
    fields = {"layout": quoted(schedule.layout), "tiles": _value(schedule.tiles)}
    if schedule.options:
        fields["options"] = _value(schedule.options)
    if schedule.parts != 1:
        fields["parts"] = _value(schedule.parts)
    for name in ("predicted_seconds", "measured_seconds"):
        if (seconds := getattr(schedule, name)) is not None:
            fields[name] = number(seconds, DType.F64)
    return fields


def _loop(loop: Loop, body: TermWriter) -> list[str]:
    if loop.window:
        body.add("window", loop.window)
    for carry in loop.carries:
        body.add("update", [carry.update], state=quoted(carry.state.attr))
    for store in loop.stores:
        body.add_definition("store", store)
    if unusual := [c for c in loop.carries if c.meaning is not tile_reduction(c.update, loop.axis)]:
        invariants = TermWriter(body.scope)
        invariants.values = _pointwise(body.values, loop.axis)
        for carry in unusual:
            invariants.add("invariant", [carry.meaning], state=quoted(carry.state.attr))
        body.add("invariants", (), invariants.lines)
    return body.lines


def _pointwise(values: dict[Term, str], axis: Axis) -> dict[Term, str]:
    """The values that an invariant can share with a step: there, a reduction over `axis` covers one tile."""
    kept: dict[Term, str] = {}
    for term, value in values.items():
        if not (term.is_reduction and term.attr == axis) and all(arg in kept for arg in term.args):
            kept[term] = value
    return kept


def _proof(proof: Proof, family: TermWriter) -> None:
    body = TermWriter()
    for obligation in proof.obligations:
        body.add("obligation", claim=quoted(obligation.claim), method=quoted(obligation.method))
    rules, assumptions = (array(map(quoted, texts)) for texts in (proof.rules, proof.assumptions))
    error = number(proof.error, DType.F64)
    family.add("proof", body=body.lines, rules=rules, assumptions=assumptions, error=error)


def _value(value: int | str | Mapping[str, int | str]) -> str:
    if isinstance(value, Mapping):
        return dictionary({quoted(name): _value(entry) for name, entry in value.items()})
    if isinstance(value, str):
        return quoted(value)
    # The number of programs that a family stands for can pass 64 bits.
    return f"{value} : i{max(64, operator.index(value).bit_length() + 1)}"
