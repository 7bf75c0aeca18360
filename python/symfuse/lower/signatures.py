"""Writes each entry point's signature into its reflection, where `symfuse.load` finds it."""

import contextlib
from typing import Any

from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.importer.attributes import producer
from symfuse.runtime import PREPARE
from symfuse.runtime.signature import DRIVER_KEY, KEY, Port, Signature

_REFLECTION, _ASYNC = "iree.reflection", "$async"


def declare(function: Any, signature: Signature) -> None:
    """For a front end, which knows the names that IREE's conversions drop."""
    _reflect(function, KEY, signature.as_json())


def declare_the_rest(module: ir.Operation, driver: str | None) -> None:
    """`driver` is the one of IREE's runtime that runs the module, if that is not the CPU's."""
    functions = {
        op.attributes["sym_name"].value: op
        for op in (view.operation for view in module.regions[0].blocks[0])
        if op.name == "util.func" and "iree.abi.stub" in op.attributes
    }
    for name, function in functions.items():
        if name.endswith(_ASYNC) or name == PREPARE:
            continue
        if driver:
            _reflect(function, DRIVER_KEY, driver)
        if KEY not in function.attributes.get(_REFLECTION, []):
            body = functions.get(name + _ASYNC, function).regions[0].blocks
            given = list(body[0].arguments)[: len(function.regions[0].blocks[0].arguments)]
            ends = [list(block.operations)[-1].operation for block in body]
            returned: Any = next((end.operands for end in ends if end.name == "util.return"), [])
            arguments = [_argument(value, f"input{place}") for place, value in enumerate(given)]
            declare(function, Signature(name, arguments, list(map(_result, returned))))


def _reflect(function: Any, key: str, text: str) -> None:
    earlier = function.attributes.get(_REFLECTION, [])
    with function.context:
        entries = {entry.name: entry.attr for entry in earlier} | {key: ir.StringAttr.get(text)}
        function.attributes[_REFLECTION] = ir.DictAttr.get(entries)


def _argument(value: ir.Value, name: str) -> Port:
    users = {use.owner.operation.name: use.owner.operation for use in value.uses}
    found = users.get("hal.tensor.import")
    kind = found.attributes["target_encoding"].value if found else value.type
    return _port(name, kind, is_updated="hal.tensor.alias" in users)


def _result(value: ir.Value) -> Port:
    is_tensor = (export := producer(value)) is not None and export.name == "hal.tensor.export"
    return _port("", export.attributes["source_encoding"].value if export and is_tensor else value.type)


def _port(name: str, kind: Any, is_updated: bool = False) -> Port:
    is_tensor, dtype = isinstance(kind, ir.RankedTensorType), None
    element = str(kind.element_type if is_tensor else kind)
    with contextlib.suppress(KeyError):
        dtype = DType.parse(element.removeprefix("s")).numpy.name
    sizes = enumerate(kind.shape) if is_tensor else ()
    shape = ["?" if kind.is_dynamic_dim(dim) else size for dim, size in sizes]
    return Port(name, dtype, shape if is_tensor else None, is_updated, is_signless=element.startswith("i"))
