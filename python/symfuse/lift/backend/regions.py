"""`scf.if` and `scf.while` whose result types are known only once their regions are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from iree.compiler import ir

from symfuse.lower.builder import create

Values = Sequence[ir.Value]


def _retyped(draft: ir.Operation, models: Values) -> list[ir.Value]:
    op = ir.Operation.create(draft.name, [model.type for model in models], list(draft.operands), regions=2)
    for old, new in zip(draft.regions, op.regions):
        old.blocks[0].append_to(new)
    draft.erase()
    return list(op.results)


def branches(
    condition: ir.Value, then: Callable[[], Values], otherwise: Callable[[], Values]
) -> list[ir.Value]:
    draft = ir.Operation.create("scf.if", [], [condition], regions=2)
    for region, side in zip(draft.regions, (then, otherwise)):
        with ir.InsertionPoint(region.blocks.append()):
            create("scf.yield", results := side())
    return _retyped(draft, results)


def repeated(
    initial: Values, head: Callable[[Values], Values], body: Callable[[Values], Values]
) -> list[ir.Value]:
    """`head` gives the condition, and then the values for the body, which are also the loop's results."""
    draft = ir.Operation.create("scf.while", [], list(initial), regions=2)
    with ir.InsertionPoint(block := draft.regions[0].blocks.append(*(value.type for value in initial))):
        condition, *passed = head(list(block.arguments))
        create("scf.condition", [condition, *passed])
    with ir.InsertionPoint(block := draft.regions[1].blocks.append(*(value.type for value in passed))):
        create("scf.yield", body(list(block.arguments)))
    return _retyped(draft, passed)
