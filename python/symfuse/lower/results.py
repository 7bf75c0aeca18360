"""Gives unsigned results their type back at the interface, after IREE's front end has made them signless."""

from collections.abc import Sequence

from iree.compiler import ir

from symfuse.importer.attributes import operations, producer

_PREFIX = "sgraph.unsigned_results."


def mark_unsigned(module: ir.Operation, function: str, places: Sequence[int]) -> None:
    """The mark is the module's, since the front end makes the function anew."""
    module.attributes[_PREFIX + function] = ir.DenseI64ArrayAttr.get(list(places))


def export_unsigned(module: ir.Operation) -> None:
    for function in operations(module.regions[0].blocks[0]):
        if function.name != "util.func":
            continue
        mark = _PREFIX + function.attributes["sym_name"].value.removesuffix("$async")
        for block in function.regions[0].blocks if mark in module.attributes else ():
            if (end := operations(block)[-1]).name == "util.return":
                for place in module.attributes[mark]:
                    _encode_unsigned(end.operands[place])


def unsigned_type(tensor: ir.RankedTensorType) -> ir.RankedTensorType:
    return ir.RankedTensorType.get(tensor.shape, ir.IntegerType.get_unsigned(tensor.element_type.width))


def _encode_unsigned(result: ir.Value) -> None:
    export = producer(result)
    if export is not None and export.name == "hal.tensor.export":
        encoding = unsigned_type(export.attributes["source_encoding"].value)
        export.attributes["source_encoding"] = ir.TypeAttr.get(encoding)
