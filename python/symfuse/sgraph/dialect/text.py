"""A region on its own, as the text of a module."""

from iree.compiler import ir

from symfuse.algebra import Tensor, Term
from symfuse.errors import CompileError
from symfuse.native import new_context
from symfuse.sgraph.dialect.outline import find, insert
from symfuse.sgraph.dialect.reader import read
from symfuse.sgraph.dialect.syntax import children, load, place_of
from symfuse.sgraph.dialect.verifier import verify
from symfuse.sgraph.dialect.write_terms import tensor_type
from symfuse.sgraph.ir import Region


def to_text(region: Region) -> str:
    """A module whose function `main` is the region, with no source ops."""
    program = region.program
    types = [*map(_type, program.inputs), *map(_type, program.scalars)]
    taken = ", ".join(f"%arg{position}: {spelled}" for position, spelled in enumerate(types))
    given = ", ".join(map(_type, program.outputs))
    module = parse(f"func.func @main({taken}) -> ({given}) {{ ub.unreachable }}")
    (function,) = children(module)
    signature, (end,) = function.attributes["function_type"].value, children(function)
    with module.context, end.location, ir.InsertionPoint(end):
        _, results = insert(region, list(end.block.arguments), signature.results)
        ir.Operation.create("func.return", operands=[result.result for result in results])
    end.erase()
    return str(module.get_asm(use_name_loc_as_prefix=True))


def with_locations(module: ir.Operation) -> str:
    """A whole module's text, in which values have the names of their locations."""
    for function in (op for op in children(module) if op.name == "util.func" and len(op.regions[0].blocks)):
        # IREE's printer numbers a function's arguments where it declares them, even if their uses are named.
        for argument in function.regions[0].blocks[0].arguments:
            if isinstance(place := argument.location, ir.NameLoc):
                argument.set_location(place.child_loc)
    return str(module.get_asm(enable_debug_info=True, use_name_loc_as_prefix=True))


def from_text(text: str) -> Region:
    """The one region of a module, verified."""
    if len(regions := regions_in(text)) != 1:
        raise CompileError(f"the module has {len(regions)} regions, not one")
    return regions[0]


def regions_in(source: str | bytes) -> list[Region]:
    """The regions of a module's text or bytecode, verified."""
    module = parse(source)
    verify(module)
    return [read(op) for op in find(module)]


def parse(source: str | bytes) -> ir.Operation:
    load(context := new_context())
    try:
        return ir.Module.parse(source, context).operation
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        # The bindings do not give a diagnostic's location its own class.
        location = ir.Location.from_attr(first.location.attr, context)
        raise CompileError(first.message, place_of(location) or None) from None


def _type(value: Tensor | Term) -> str:
    # Around a region, integers are signless.
    element = value.dtype.spelling.removeprefix("u")
    return tensor_type(value, element) if isinstance(value, Tensor) else element
