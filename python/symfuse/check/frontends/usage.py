"""Which buffers a trace reads and writes, as far as its kernels' text shows. No verdict rests on this."""

from collections import defaultdict
from functools import lru_cache

from symfuse.check.sides import Compute, KernelLaunch, Trace
from symfuse.ptx.operands import items
from symfuse.ptx.plan import Copy, Range
from symfuse.ptx.syntax import Address, Operand, Register, Symbol

_Field = tuple[str, int]
"""A parameter, and an offset in it."""


def _names(*operands: Operand) -> list[str]:
    parts = (item.base if isinstance(item, Address) else item for whole in operands for item in items(whole))
    return [part.name for part in parts if isinstance(part, Register | Symbol)]


@lru_cache(maxsize=64)
def _fields(launch: KernelLaunch) -> tuple[set[_Field], set[_Field]]:
    """The parameters that addresses of loads come from, and those of stores."""
    kernel = launch.kernel
    parameters = {parameter.name for parameter in kernel.parameters}
    flows, reached = defaultdict[str, list[str]](list), dict[_Field, list[str]]()
    reads, writes = set[str](), set[str]()
    for item in kernel.instructions:
        places = [operand for operand in item.operands if isinstance(operand, Address)]
        if places and "param" in item.modifiers and _names(places[0])[0] in parameters:
            field = _names(places[0])[0], places[0].offset + getattr(places[0].base, "offset", 0)
            for number, name in enumerate(_names(item.operands[0])):
                reached.setdefault((field[0], field[1] + 8 * number), []).append(name)
        elif places and "param" not in item.modifiers:
            stores = isinstance(item.operands[0], Address) and not item.opcode.startswith("prefetch")
            writes.update(_names(places[0]) if stores or item.opcode == "atom" else ())
            reads.update(_names(*places[item.opcode != "red" and stores :]))
        elif item.operands and item.opcode != "setp":
            for source in _names(*item.operands[1:]):
                flows[source] += _names(item.operands[0])
    for names in reached.values():
        seen = set(names)
        for name in names:
            names += [other for other in flows[name] if other not in seen]
            seen.update(flows[name])
    return (
        {field for field, names in reached.items() if not reads.isdisjoint(names)},
        {field for field, names in reached.items() if not writes.isdisjoint(names)},
    )


def _buffer(launch: KernelLaunch, field: _Field) -> int | None:
    argument = launch.arguments[[parameter.name for parameter in launch.kernel.parameters].index(field[0])]
    if isinstance(argument, bytes):
        return (int.from_bytes(argument[field[1] :][:8], "little") >> 40) - 1
    return argument.buffer if isinstance(argument, Range) else None


def usage(trace: Trace) -> tuple[set[int | None], set[int | None]]:
    """The buffers that are read, and those that are written."""
    reads, writes = set[int | None](), set[int | None]()
    for step in trace.steps:
        if isinstance(step, KernelLaunch):
            for found, fields in zip((reads, writes), _fields(step), strict=True):
                found.update(_buffer(step, field) for field in fields)
        elif isinstance(step, Compute):
            reads.update(view.range.buffer for view in step.inputs)
            writes.update(view.range.buffer for view in step.outputs)
        else:
            reads.update([step.source.buffer] if isinstance(step, Copy) else [])
            writes.add(step.target.buffer)
    return reads, writes
