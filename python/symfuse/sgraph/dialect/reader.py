"""A region op, of any version of the format, as a `Region`."""

from typing import Any

from iree.compiler import ir

from symfuse.algebra import Program
from symfuse.sgraph.dialect.attributes import Malformed, array_of, fields, integer, parts, reading
from symfuse.sgraph.dialect.read_families import STEPS, Reader
from symfuse.sgraph.dialect.syntax import VERSION, children, error_at, place
from symfuse.sgraph.dialect.version1 import Version1Reader
from symfuse.sgraph.ir import Region, Step

_READERS = {1: Version1Reader, VERSION: Reader}

# The layers of a model repeat, and a pass leaves most of a region as it was. Printing an op is much faster
# than reading it, so what was read is kept under the op's text and that of its program.
_already_read: dict[tuple[Any, ...], Any] = {}
_MOST_KEPT = 4096


def read(op: ir.Operation, origins: dict[int, ir.Operation] | None = None) -> Region:
    """The region that an `sgraph.region` spells. `verify` says whether it makes sense.

    With `origins`, also notes the op that each part of the region came from, by the part's `id`.
    """
    op = op.operation
    program, outer, program_key = read_program(op, origins)
    found: dict[str, list[Any]] = {"sgraph.variant": [], "sgraph.family": []}
    steps: dict[Any, tuple[Step, ...]] = {}
    for child in children(op, 1)[1:]:
        if child.name not in found:
            raise error_at(child, "cannot stand in 'sgraph.region' after its program")
        key = program_key, _text(child)
        if origins is not None or (part := _already_read.get(key)) is None:
            reader = type(outer)(outer, origins)
            with reading(child):
                part = reader.family(child) if child.name == "sgraph.family" else reader.variant(child)
            _already_read[key] = part
            reader.made(child, part)
        found[child.name].append(part)
        if child.name == "sgraph.variant":
            with reading(child):
                steps[part] = fields(child, steps=STEPS).get("steps", ())
    with reading(op):
        funnel = dict(fields(op, version=integer, funnel=array_of(_count)).get("funnel", ()))
    variants, families = map(tuple, found.values())
    return Region(program, variants, families, funnel, place(op), steps)


def read_program(
    op: ir.Operation, origins: dict[int, ir.Operation] | None = None
) -> tuple[Program, Reader, Any]:
    """A region's program, the reader that has its declarations, and the key that it is kept under."""
    with reading(op):
        version = integer(op.attributes["version"]) if "version" in op.attributes else VERSION
        if version not in _READERS:
            raise Malformed(f"has format version {version}, but this symfuse reads versions 1 to {VERSION}")
    first = next((child.operation for child in op.regions[1].blocks[0].operations), None)
    if first is None or first.name != "sgraph.program":
        raise error_at(op, "must start with an 'sgraph.program'")
    if len(_already_read) > _MOST_KEPT:
        _already_read.clear()
    key = version, _text(first)
    if origins is not None or (found := _already_read.get(key)) is None:
        reader = _READERS[version](None, origins)
        with reading(first):
            found = _already_read[key] = reader.made(first, reader.program(first)), reader, key
        # The reader outlives the module, and must not keep it alive.
        reader.values, reader.origins = {}, None
    return found


def _text(op: ir.Operation) -> str:
    return str(op.get_asm(use_local_scope=True, print_generic_op_form=True, assume_verified=True))


def _count(attribute: ir.Attribute) -> tuple[str, int]:
    match parts(attribute):
        case "count", stage, count:
            return stage.value, integer(count)
    raise Malformed(f"has {attribute} where a #sgraph.count belongs")
