"""The data of constant tensors, for references. The optimizer never reads it."""

import re
from collections.abc import Mapping

import numpy as np
from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.importer.attributes import dtype_of, number

Parameters = Mapping[tuple[str, str], np.ndarray]

_PARAMETER = re.compile(r'#(?:flow|stream)\.parameter\.named<(?:"(.*?)"::)?"(.*?)"[,>]')


def array_of(module: ir.Operation, attribute: ir.Attribute, parameters: Parameters) -> np.ndarray | None:
    """The attribute's elements, or None where neither the module nor `parameters` holds them.

    The bindings reach neither a resource's bytes nor elements of narrow types, so this reads their text.
    """
    text = str(attribute)
    if named := _PARAMETER.match(text):
        return parameters.get((named[1] or "", named[2]))
    if not text.startswith(("dense<", "dense_resource<")):
        return None
    dtype, shape = dtype_of(attribute.type.element_type), attribute.type.shape
    if (splat := number(attribute)) is not None:
        return np.full(shape, splat.attr, dtype.numpy)
    contents = text.partition("<")[2].partition(">")[0]
    if text.startswith("dense_resource"):
        # A resource starts with four bytes that give its alignment.
        blob = re.search(rf'\s{re.escape(contents)}: "0x[0-9A-F]{{8}}([0-9A-F]*)"', module.get_asm())
        elements = _from_bytes(bytes.fromhex(blob[1]), dtype) if blob else None
    elif contents.startswith('"0x'):
        elements = _from_bytes(bytes.fromhex(contents[3:-1]), dtype)
    else:
        elements = np.array(
            [_element(word, dtype) for word in re.findall(r"[^][,\s]+", contents)], dtype.numpy
        )
    return elements.reshape(shape) if elements is not None and elements.size == np.prod(shape) else None


def _from_bytes(data: bytes, dtype: DType) -> np.ndarray:
    return (
        np.frombuffer(data, np.uint8).astype(dtype.numpy)
        if dtype.bits < 8
        else np.frombuffer(data, dtype.numpy)
    )


def _element(word: str, dtype: DType) -> float:
    if word.startswith("0x"):
        return float(np.array(int(word, 16), f"uint{dtype.bits}").view(dtype.numpy))
    return word == "true" if dtype is DType.BOOL else float(word) if dtype.is_float else int(word)
