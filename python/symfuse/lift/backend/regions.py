"""Branches and loops on the host. Their result types may be known only once their regions are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from symfuse.lower.builder import constant, create

Values = Sequence[ir.Value]


def _retyped(draft: ir.Operation, models: Values) -> list[ir.Value]:
    op = ir.Operation.create(draft.name, [model.type for model in models], list(draft.operands), regions=2)
    for old, new in zip(draft.regions, op.regions):
        old.blocks[0].append_to(new)
    draft.erase()
    return list(op.results)


def _is_truth(value: ir.Value) -> bool:
    return bool(value.type == ir.IntegerType.get_signless(1))


def _widened(values: Values) -> list[ir.Value]:
    """Truth values cross a jump as indices. IREE's VM overwrites a register if it must exchange 32-bit and
    64-bit ones there."""
    wide = ir.IndexType.get()
    return [
        create("util.optimization_barrier", [arith.index_castui(wide, value)], [wide]).result
        if _is_truth(value)
        else value
        for value in values
    ]


def _restored(values: Values, models: Values) -> list[ir.Value]:
    return [
        arith.cmpi(arith.CmpIPredicate.ne, value, arith.constant(value.type, 0))
        if _is_truth(model)
        else value
        for value, model in zip(values, models, strict=True)
    ]


def branches(
    condition: ir.Value, then: Callable[[], Values], otherwise: Callable[[], Values]
) -> list[ir.Value]:
    draft = ir.Operation.create("scf.if", [], [condition], regions=2)
    for region, side in zip(draft.regions, (then, otherwise)):
        with ir.InsertionPoint(region.blocks.append()):
            create("scf.yield", wide := _widened(results := side()))
    return _restored(_retyped(draft, wide), results)


def counted(count: ir.Value, initial: Values, body: Callable[[Values], Values]) -> list[ir.Value]:
    """`body` takes the step's number, and then the carried values."""
    op = scf.ForOp(constant(0).ir, count, constant(1).ir, _widened(initial))
    with ir.InsertionPoint(op.body):
        step, *carried = op.body.arguments
        create("scf.yield", _widened(body([step, *_restored(carried, initial)])))
    return _restored(list(op.results), initial)


def repeated(
    initial: Values, head: Callable[[Values], Values], body: Callable[[Values], Values]
) -> list[ir.Value]:
    """`head` gives the condition, and then the values for the body, which are also the loop's results."""
    draft = ir.Operation.create("scf.while", [], start := _widened(initial), regions=2)
    with ir.InsertionPoint(block := draft.regions[0].blocks.append(*(value.type for value in start))):
        condition, *passed = head(_restored(list(block.arguments), initial))
        create("scf.condition", [condition, *(wide := _widened(passed))])
    with ir.InsertionPoint(block := draft.regions[1].blocks.append(*(value.type for value in wide))):
        create("scf.yield", _widened(body(_restored(list(block.arguments), passed))))
    return _restored(_retyped(draft, wide), passed)
