"""Takes out the f64 that IREE's PyTorch front end puts into programs that have none.

It spells out a variance, also that of a group norm, in f64. Those ops would be left to IREE, whose CUDA back
end cannot compile all of them. An f64 that the source asks for stays.
"""

from itertools import takewhile

from iree.compiler import ir
from iree.compiler.dialects import linalg

from symfuse.importer.attributes import is_tensor, nested, operations, producer

# The arithmetic of each generic op, from the widened operand to the narrowed result.
_VARIANCE = ["extf", "addf", "divf", "subf", "mulf", "addf", "divf", "truncf"]


def narrow_converted(module: ir.Operation) -> None:
    """Change the module in place."""
    generics = [op for op in nested(module) if op.name == "linalg.generic"]
    for place, op in enumerate(generics):
        widens = _arithmetic(op) == _VARIANCE[:1] and _is_double(op.operands[-1])
        if widens and _is_variance(steps := _steps_from(op, generics[place:])):
            for step in steps:
                with ir.InsertionPoint(step), step.location:
                    _narrow(step)


def _is_double(value: ir.Value) -> bool:
    return isinstance(value.type.element_type if is_tensor(value) else value.type, ir.F64Type)


def _body(op: ir.Operation) -> ir.Block:
    return op.regions[0].blocks[0]


def _is_outside(value: ir.Value, op: ir.Operation) -> bool:
    source = producer(value)
    return bool((value.owner if source is None else source.block) != _body(op))


def _arithmetic(op: ir.Operation) -> list[str]:
    """The op that gives a body's result, if there is one."""
    return [inner.name.removeprefix("arith.") for inner in operations(_body(op))[-2:-1]]


def _steps_from(first: ir.Operation, later: list[ir.Operation]) -> list[ir.Operation]:
    """The ops that its f64 result reaches, as long as they come from the same op of the source."""
    steps = [first]
    for op in takewhile(lambda op: op.location == first.location, later):
        if any(_is_double(value) and producer(value) in steps for value in op.operands):
            steps.append(op)
    return steps


def _is_variance(steps: list[ir.Operation]) -> bool:
    """Whether they compute one, and share no f64 data with other ops."""
    if [name for op in steps for name in _arithmetic(op)] != _VARIANCE:
        return False
    readers = {use.owner.operation for op in steps[:-1] for use in op.results[0].uses}
    inputs = {producer(value) for op in steps for value in list(op.operands)[:-1] if _is_double(value)}
    starts = [producer(op.operands[-1]) for op in steps[:-1]]
    is_blank = all(start is not None and start.name in ("tensor.empty", "linalg.fill") for start in starts)
    is_located = steps[0].location != ir.Location.unknown(steps[0].context)
    scalars = (
        value
        for op in steps
        for inner in nested(op)
        for value in inner.operands
        if _is_double(value) and _is_outside(value, op)
    )
    return is_located and is_blank and all(map(_is_count, scalars)) and readers | inputs <= set(steps)


def _narrow(op: ir.Operation) -> None:
    if _is_double(op.results[0]):
        op.operands[len(op.operands) - 1] = _blank(op.operands[-1])
    values = [*op.results, *_body(op).arguments]
    for inner in operations(_body(op)):
        values += inner.results
        for place, operand in enumerate(inner.operands):
            if _is_double(operand) and _is_outside(operand, op):
                inner.operands[place] = _single(operand)
    for value in filter(_is_double, values):
        value.set_type(_single_type(value))
    for inner in operations(_body(op)):
        if inner.name in ("arith.extf", "arith.truncf") and inner.operands[0].type == inner.results[0].type:
            inner.results[0].replace_all_uses_with(inner.operands[0])
            inner.erase()


def _single_type(value: ir.Value) -> ir.Type:
    return (
        ir.RankedTensorType.get(value.type.shape, ir.F32Type.get()) if is_tensor(value) else ir.F32Type.get()
    )


def _single(scalar: ir.Value) -> ir.Value:
    """A constant or a count of elements, made again in f32: IREE's host code cannot narrow an f64."""
    source, single = producer(scalar), ir.F32Type.get()
    assert source is not None
    if source.name == "arith.constant":
        number = ir.FloatAttr.get(single, source.attributes["value"].value)
        return ir.Operation.create(source.name, [single], attributes={"value": number}).result
    operands = [_single(value) if _is_double(value) else value for value in source.operands]
    return ir.Operation.create(source.name, [single], operands).result


def _is_count(scalar: ir.Value) -> bool:
    source = producer(scalar)
    if source is not None and source.name in ("arith.addf", "arith.subf"):
        return all(map(_is_count, source.operands))
    return source is not None and source.name in ("arith.constant", "arith.sitofp")


def _blank(tensor: ir.Value) -> ir.Value:
    """An f32 copy of an empty or a filled tensor, which other ops may share."""
    source = producer(tensor)
    assert source is not None
    if source.name == "tensor.empty":
        return ir.Operation.create(source.name, [_single_type(tensor)], list(source.operands)).result
    return linalg.fill(_single(source.operands[0]), outs=[_blank(source.operands[1])])
