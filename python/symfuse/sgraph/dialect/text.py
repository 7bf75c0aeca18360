"""A region on its own, as the text of a module."""

from iree.compiler import ir

from symfuse.algebra import DType, Tensor, Term
from symfuse.errors import CompileError
from symfuse.native import new_context
from symfuse.sgraph.dialect.outline import find
from symfuse.sgraph.dialect.reader import read
from symfuse.sgraph.dialect.syntax import HANDLE, load
from symfuse.sgraph.dialect.verifier import verify
from symfuse.sgraph.dialect.writer import region_attributes, region_body
from symfuse.sgraph.ir import Region


def to_text(region: Region) -> str:
    """A module whose function `main` is the region, with no source ops."""
    program = region.program
    inputs = [*map(_type, program.inputs), *map(_type, program.scalars)]
    outputs = [_type(tensor) for tensor in program.outputs]
    arguments, handles, results, returned = (
        [f"%{stem}{position}" for position in range(len(types))]
        for stem, types in (("arg", inputs), ("in", inputs), ("out", outputs), ("result", outputs))
    )
    attributes = ", ".join(f"{name} = {value}" for name, value in region_attributes(region).items())
    join = ", ".join
    lines = [
        f"func.func @main({join(f'{a}: {t}' for a, t in zip(arguments, inputs))}) -> ({join(outputs)}) {{"
    ]
    lines += [f'{h} = "sgraph.input"({a}) : ({t}) -> {HANDLE}' for h, a, t in zip(handles, arguments, inputs)]
    lines += [
        f'{join(results)} = "sgraph.region"({join(handles)}) ({{}}, {{',
        region_body(region),
        f"}}) {{{attributes}}} : ({join([HANDLE] * len(inputs))}) -> ({join([HANDLE] * len(outputs))})",
    ]
    lines += [
        f'{v} = "sgraph.output"({r}) : ({HANDLE}) -> {t}' for v, r, t in zip(returned, results, outputs)
    ]
    lines += [f"return {join(returned)} : {join(outputs)}", "}"]
    return str(_parse("\n".join(lines)))


def from_text(text: str) -> Region:
    """The one region of a module, verified."""
    module = _parse(text)
    verify(module)
    regions = find(module)
    if len(regions) != 1:
        raise CompileError(f"the module has {len(regions)} regions, not one")
    return read(regions[0])


def _parse(text: str) -> ir.Module:
    context = new_context()
    # Worker threads would cost more than they save here, and would not survive a fork.
    load(context)
    try:
        return ir.Module.parse(text, context)
    except ir.MLIRError as error:
        raise CompileError("; ".join(each.message for each in error.error_diagnostics)) from None


def _type(value: Tensor | Term) -> str:
    dtype: DType = value.dtype
    element = dtype.spelling.removeprefix("u")
    if isinstance(value, Term):
        return element
    return f"tensor<{''.join(f'{e}x' if isinstance(e, int) else '?x' for e in value.shape)}{element}>"
