"""What the dialect's writer and reader agree on."""

import re

from iree.compiler import ir

from symfuse import native
from symfuse.errors import CompileError

VERSION = 2

# The file name in the locations of the ops that `write` makes. It is no place to send a user to.
WRITTEN = "<sgraph>"
# Starts the name of a location that says which PyTorch module was running.
IN_MODULE = "in "


def load(context: ir.Context) -> None:
    """Define the dialect in `context`, unless it is already there."""
    if not context.is_registered_operation("sgraph.region"):
        native.load_irdl(context, native.IRDL_PATH)


def name_of(label: str) -> str:
    """Different tensors of one name have the labels `t`, `t#2`, `t#3`."""
    return re.sub(r"#\d+\Z", "", label)


def children(op: ir.Operation, region: int = 0) -> list[ir.Operation]:
    return [child.operation for block in op.regions[region].blocks for child in block.operations]


def place(op: ir.Operation | None) -> str:
    """`file:line:column` of the op or of the nearest op around it, or nothing."""
    return "" if op is None else place_of(op.location) or place(op.parent)


def error_at(op: ir.Operation, message: str) -> CompileError:
    return CompileError(f"'{op.name}' op {message}", place(op) or None)


def place_of(location: ir.Location) -> str:
    """`file:line:column` in the user's source and its PyTorch module, or its node's name, or nothing."""
    match location:
        case ir.FileLineColLoc(filename=name, start_line=line, start_col=column) if name != WRITTEN:
            return f"{name}:{line}:{column}"
        case ir.NameLoc(child_loc=inner, name_str=name) if name.startswith(IN_MODULE):
            return f"{place_of(inner)} {name}".lstrip()
        case ir.NameLoc(child_loc=inner, name_str=name):
            return place_of(inner) or str(name)
        case ir.CallSiteLoc(callee=inner):
            return place_of(inner)
        case ir.FusedLoc(locations=parts):
            return next(filter(None, map(place_of, parts)), "")
    return ""
