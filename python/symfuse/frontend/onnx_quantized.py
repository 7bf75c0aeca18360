"""Spells out ONNX's quantized operators, and ONNX Runtime's, in plain integer and float arithmetic.

IREE would make tensors of quantized types of them, and lacks several. Spelled out, they fuse with their
neighbours like any other arithmetic. Rounding and saturation are the standard's.
"""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto

from symfuse.frontend.onnx_writer import Rule, Writer, drop_unused_constants

_FLOAT, _INT32 = TensorProto.FLOAT, TensorProto.INT32
_RANGES = {
    TensorProto.UINT4: (0, 15),
    TensorProto.INT4: (-8, 7),
    TensorProto.UINT8: (0, 255),
    TensorProto.INT8: (-128, 127),
    TensorProto.UINT16: (0, 65535),
    TensorProto.INT16: (-32768, 32767),
}
_NIBBLES = TensorProto.UINT4, TensorProto.INT4
# IREE converts to no integer type of 4 or 16 bits, so wider ones hold such values.
_HOLDERS = dict.fromkeys(_NIBBLES, TensorProto.INT8) | {TensorProto.UINT16: _INT32, TensorProto.INT16: _INT32}
# Weights of a reduced range stay within this, so that two products with bytes fit 16 bits.
_REDUCED_RANGE = 64


def spell_out_quantization(model: Any, folder: Path) -> None:
    """Rewrite the model in place. `folder` holds its external data."""
    if _has(model.graph, _RULES):
        Writer(model, model.graph, folder).rewrite(_RULES | {("", "Resize"): _resize})
        drop_unused_constants(model.graph)


def opset_needed(model: Any) -> int:
    """Unpacking 4-bit values takes bitwise operators, which a model with the standard's own has anyway."""
    return 18 if _has(model.graph, {(_RUNTIME, "MatMulNBits"), (_RUNTIME, "DequantizeLinear")}) else 1


def _has(graph: Any, operators: Collection[tuple[str, str]]) -> bool:
    bodies = (field.g for node in graph.node for field in node.attribute if field.HasField("g"))
    names = {(node.domain.removeprefix("ai.onnx"), node.op_type) for node in graph.node}
    return not names.isdisjoint(operators) or any(_has(body, operators) for body in bodies)


def _sizes(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _nibbles(write: Writer, packed: str, shape: list[int], signed: bool = False) -> str:
    """The 4-bit values of some bytes, the low one of each first."""
    pairs = write("Unsqueeze", write("Cast", packed, to=_INT32), _sizes(-1))
    halves = write("Concat", pairs, write("BitShift", pairs, np.int32(4), direction="RIGHT"), axis=-1)
    if signed:
        halves = write("Add", halves, np.int32(8))
    values = write("Reshape", write("BitwiseAnd", halves, np.int32(15)), _sizes(*shape))
    return write("Sub", values, np.int32(8)) if signed else values


def _integers(write: Writer, name: str) -> str:
    """A quantized tensor in 32 bits."""
    element = write.element(name)
    if element not in (*_RANGES, _INT32):
        raise ValueError(f"its type {TensorProto.DataType.Name(element)} is not supported")
    if (tensor := write.tensor(name)) is None:
        return write("Cast", name, to=_INT32)
    if element in _NIBBLES and tensor.dims and tensor.dims[-1] % 2 == 0 and not tensor.int32_data:
        packed = write.tensor(held := write.hold(tensor))
        packed.data_type, packed.dims[-1] = TensorProto.UINT8, tensor.dims[-1] // 2
        return _nibbles(write, held, list(tensor.dims), element == TensorProto.INT4)
    data = write.data(name)
    assert data is not None
    if element in _NIBBLES:
        return write("Cast", data.astype(np.int8), to=_INT32)
    values = write("Cast", name, to=_INT32)
    if (
        element == TensorProto.INT8
        and data.ndim > 1
        and np.abs(data, dtype=np.int16).max(initial=0) <= _REDUCED_RANGE
    ):
        # This changes no weight. It tells the passes, which never see the data, what range it has.
        return write("Max", write("Min", values, np.int32(_REDUCED_RANGE)), np.int32(-_REDUCED_RANGE))
    return values


def _is_zero(write: Writer, name: str) -> bool:
    return not name or ((data := write.data(name)) is not None and not data.astype(np.float32).any())


def _spread(write: Writer, given: str, value: str, like: str, axis: int, block: int = 0) -> str:
    """`value`, which has the shape of the scale or zero point `given`, laid along an axis of `like`."""
    shape = write.shape(given)
    if not shape or shape == [1]:
        return write("Reshape", value, _sizes()) if shape else value
    if not block and len(shape) > 1:
        return value
    extents = write.shape(like)
    axis %= len(extents)
    if not block:
        after = len(extents) - 1 - axis
        return write("Unsqueeze", value, _sizes(*range(1, after + 1))) if after else value
    if (length := extents[axis]) is None or (blocks := shape[axis]) is None:
        raise ValueError("the length of a blocked axis must be fixed")
    copies = _sizes(*[1] * (axis + 1), block, *[1] * (len(shape) - 1 - axis))
    repeated = write("Expand", write("Unsqueeze", value, _sizes(axis + 1)), copies)
    whole = write(
        "Reshape", repeated, _sizes(*[0] * axis, blocks * block, *(n or -1 for n in shape[axis + 1 :]))
    )
    return (
        whole if blocks * block == length else write("Slice", whole, _sizes(0), _sizes(length), _sizes(axis))
    )


def _zero(write: Writer, zero: str, like: str, axis: int, block: int = 0) -> str:
    if (data := write.data(zero)) is not None and data.min() == data.max():
        return write.constant(np.int32(data.astype(np.int32).min()))
    return _spread(write, zero, _integers(write, zero), like, axis, block)


def _centred(write: Writer, x: str, zero: str, axis: int, block: int = 0) -> str:
    values = _integers(write, x)
    return values if _is_zero(write, zero) else write("Sub", values, _zero(write, zero, x, axis, block))


def _as(write: Writer, value: str, element: int) -> str:
    return write("Cast", value, to=element)


def _dequantize(
    write: Writer,
    x: str,
    scale: str,
    zero: str = "",
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> str:
    steps = _spread(write, scale, _as(write, scale, _FLOAT), x, axis, block_size)
    value = write("Mul", _as(write, _centred(write, x, zero, axis, block_size), _FLOAT), steps)
    return _as(write, value, output_dtype or write.element(scale))


def _saturated(write: Writer, steps: str, zero: str, element: int) -> str:
    """The nearest integer to so many steps from a zero point, which is in f32 or is left out."""
    if element not in _RANGES:
        raise ValueError(f"its type {TensorProto.DataType.Name(element)} is not supported")
    if element in _HOLDERS and write.is_at_an_output:
        raise ValueError(f"an output of type {TensorProto.DataType.Name(element)} is not supported")
    nearest = write("Add", write("Round", steps), zero) if zero else write("Round", steps)
    held = write("Clip", nearest, *map(np.float32, _RANGES[element]))
    return _as(write, _as(write, held, _INT32), _HOLDERS.get(element, element))


def _quantize(
    write: Writer,
    x: str,
    scale: str,
    zero: str = "",
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> str:
    """`saturate` concerns only 8-bit floats."""
    element = write.element(zero) if zero else output_dtype or TensorProto.UINT8
    working = precision or write.element(scale)
    divisor = _spread(write, scale, _as(write, scale, working), x, axis, block_size)
    steps = _as(write, write("Div", _as(write, x, working), divisor), _FLOAT)
    offset = "" if _is_zero(write, zero) else _as(write, _zero(write, zero, x, axis, block_size), _FLOAT)
    return _saturated(write, steps, offset, element)


def _quantize_dynamically(write: Writer, x: str) -> tuple[str, str, str]:
    low = write("Min", write("ReduceMin", x, keepdims=0), np.float32(0))
    high = write("Max", write("ReduceMax", x, keepdims=0), np.float32(0))
    step = write("Div", write("Sub", high, low), np.float32(255))
    scale = write("Where", write("Equal", high, low), np.float32(1), step)
    zero = _saturated(write, write("Div", write("Neg", low), scale), "", TensorProto.UINT8)
    return _saturated(write, write("Div", x, scale), _as(write, zero, _FLOAT), TensorProto.UINT8), scale, zero


def _product(write: Writer, a: str, b: str, a_zero: str = "", b_zero: str = "") -> str:
    return write("MatMul", _centred(write, a, a_zero, -2), _centred(write, b, b_zero, -1))


def _convolution(write: Writer, x: str, w: str, x_zero: str = "", w_zero: str = "", **window: Any) -> str:
    image, pads = _centred(write, x, x_zero, 1), window.get("pads", [])
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    # IREE pads integers only alike on both sides.
    if window.get("auto_pad", b"").startswith(b"SAME"):
        image = write("Pad", image, _same_padding(write, x, w, window.pop("auto_pad"), window))
    elif before != after:
        image, window["pads"] = write("Pad", image, _sizes(0, 0, *before, 0, 0, *after)), [0] * len(pads)
    return write("Conv", image, _centred(write, w, w_zero, 0), **window)


def _same_padding(write: Writer, x: str, w: str, mode: bytes, window: dict[str, Any]) -> str:
    taps, sizes = np.array(write.shape(w)[2:], np.int64), write.shape(x)[2:]
    strides, gaps = (np.array(window.get(key, np.ones_like(taps))) for key in ("strides", "dilations"))
    if any(size is None and stride > 1 for size, stride in zip(sizes, strides)):
        raise ValueError("auto_pad with a stride needs a fixed size")
    total = np.maximum((taps - 1) * gaps - (np.array([size or 1 for size in sizes]) - 1) % strides, 0)
    before = (total + (mode == b"SAME_LOWER")) // 2
    return write.constant(_sizes(0, 0, *before, 0, 0, *total - before))


def _requantized(write: Writer, total: str, scales: tuple[str, str], scale: str, zero: str) -> str:
    """An integer sum, whose factors have the `scales`, in steps of `scale`."""
    first, second, own = (_as(write, factor, _FLOAT) for factor in (*scales, scale))
    steps = write("Mul", _as(write, total, _FLOAT), write("Div", write("Mul", first, second), own))
    return _saturated(write, steps, _as(write, zero, _FLOAT), write.element(zero))


def _linear_product(
    write: Writer, a: str, a_scale: str, a_zero: str, b: str, b_scale: str, b_zero: str, scale: str, zero: str
) -> str:
    scales = _spread(write, a_scale, a_scale, a, -2), b_scale
    return _requantized(write, _product(write, a, b, a_zero, b_zero), scales, scale, zero)


def _linear_convolution(
    write: Writer,
    x: str,
    x_scale: str,
    x_zero: str,
    w: str,
    w_scale: str,
    w_zero: str,
    scale: str,
    zero: str,
    bias: str = "",
    **window: Any,
) -> str:
    total = _convolution(write, x, w, x_zero, w_zero, **window)
    if bias:
        total = write("Add", total, _spread(write, bias, bias, w, 1))
    return _requantized(write, total, (x_scale, _spread(write, w_scale, w_scale, w, 1)), scale, zero)


def _general_product(
    write: Writer,
    a: str,
    a_scale: str,
    a_zero: str,
    b: str,
    b_scale: str,
    b_zero: str,
    bias: str = "",
    scale: str = "",
    zero: str = "",
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> str:
    left, right = _centred(write, a, a_zero, 0), _centred(write, b, b_zero, 1 - transB)
    pair = (
        write("Transpose", side) if turned else side for side, turned in ((left, transA), (right, transB))
    )
    total = write("MatMul", *pair)
    total = write("Add", total, bias) if bias else total
    scales = write("Mul", a_scale, np.float32(alpha)), b_scale
    if scale:
        return _requantized(write, total, scales, scale, zero)
    return write("Mul", _as(write, total, _FLOAT), write("Mul", *scales))


def _product_to_float(
    write: Writer,
    a: str,
    b: str,
    a_scale: str,
    b_scale: str,
    a_zero: str = "",
    b_zero: str = "",
    bias: str = "",
) -> str:
    scales = write("Mul", _as(write, a_scale, _FLOAT), _as(write, b_scale, _FLOAT))
    value = write("Mul", _as(write, _product(write, a, b, a_zero, b_zero), _FLOAT), scales)
    value = _as(write, value, write.element(b_scale))
    return write("Add", value, bias) if bias else value


def _dynamic_product(write: Writer, x: str, b: str, b_scale: str, b_zero: str = "", bias: str = "") -> str:
    a, scale, zero = _quantize_dynamically(write, x)
    return _product_to_float(write, a, b, scale, b_scale, zero, b_zero, bias)


def _in_floats(
    op: str, count: int, write: Writer, *operands: str, channels_last: int = 0, **attributes: Any
) -> str:
    """An operator on `count` quantized tensors, each with its scale and zero point, and then the result's."""
    if channels_last:
        raise ValueError("channels_last is not supported")
    values = [_dequantize(write, *triple) for triple in zip(*[iter(operands[: 3 * count])] * 3)]
    scale, zero = (*operands[3 * count :], "")[:2]
    return _quantize(
        write, write(op, *values, **attributes), scale, zero, output_dtype=write.element(operands[0])
    )


def _concatenation(write: Writer, scale: str, zero: str, *operands: str, axis: int) -> str:
    return _in_floats("Concat", len(operands) // 3, write, *operands, scale, zero, axis=axis)


def _choice(write: Writer, condition: str, *operands: str) -> str:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    values = _dequantize(write, a, a_scale, a_zero), _dequantize(write, b, b_scale, b_zero)
    return _quantize(write, write("Where", condition, *values), scale, zero)


def _softmax(write: Writer, *operands: str, opset: int, axis: int = -1) -> str:
    if opset < 13 and axis not in (-1, len(write.shape(operands[0])) - 1):
        raise ValueError("before operator set 13, only the last axis is supported")
    return _in_floats("Softmax", 1, write, *operands, axis=axis)


def _resize(write: Writer, x: str, *others: str, **options: Any) -> str:
    """A quantizer leaves it on the bytes, which IREE cannot interpolate."""
    if options.get("mode", b"nearest") == b"nearest" or (element := write.element(x)) not in _RANGES:
        return write("Resize", x, *others, **options)
    return _saturated(
        write, write("Resize", _as(write, _integers(write, x), _FLOAT), *others, **options), "", element
    )


def _refuse(*_: Any, **__: Any) -> str:
    raise ValueError("this operator is not supported; leave it out of the quantizer's op_types_to_quantize")


def _blocked_product(
    write: Writer,
    x: str,
    weight: str,
    scales: str,
    zeros: str = "",
    groups: str = "",
    bias: str = "",
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> str:
    """`accuracy_level` would allow `x` to be narrowed, and it is not."""
    if bits not in (4, 8) or groups:
        raise ValueError("only weights of 4 or 8 bits, without g_idx, are supported")
    blocks, element = -(-K // block_size), write.element(scales)

    def unpacked(packed: str, *shape: int) -> str:
        grouped = write("Reshape", packed, _sizes(*shape[:-1], shape[-1] * bits // 8))
        return _nibbles(write, grouped, list(shape)) if bits == 4 else _as(write, grouped, _INT32)

    def by_block(value: str) -> str:
        return write("Reshape", value, _sizes(N, blocks, 1))

    values = unpacked(weight, N, blocks, block_size)
    if not zeros:
        centred = _as(write, write("Sub", values, np.int32(1 << bits - 1)), element)
    elif write.element(zeros) == TensorProto.UINT8:
        padded = unpacked(zeros, N, blocks + blocks % (8 // bits))
        offsets = write("Slice", padded, _sizes(0), _sizes(blocks), _sizes(1))
        centred = _as(write, write("Sub", values, by_block(offsets)), element)
    else:
        centred = write("Sub", _as(write, values, element), by_block(zeros))
    rows = write("Reshape", write("Mul", centred, by_block(scales)), _sizes(N, blocks * block_size))
    if K % block_size:
        rows = write("Slice", rows, _sizes(0), _sizes(K), _sizes(1))
    value = write("MatMul", x, write("Transpose", rows))
    return write("Add", value, bias) if bias else value


_RUNTIME = "com.microsoft"
_RULES: dict[tuple[str, str], Rule] = {
    **{(domain, "QuantizeLinear"): _quantize for domain in ("", _RUNTIME)},
    **{(domain, "DequantizeLinear"): _dequantize for domain in ("", _RUNTIME)},
    ("", "DynamicQuantizeLinear"): _quantize_dynamically,
    ("", "MatMulInteger"): _product,
    ("", "ConvInteger"): _convolution,
    ("", "QLinearMatMul"): _linear_product,
    ("", "QLinearConv"): _linear_convolution,
    (_RUNTIME, "QGemm"): _general_product,
    (_RUNTIME, "MatMulIntegerToFloat"): _product_to_float,
    (_RUNTIME, "DynamicQuantizeMatMul"): _dynamic_product,
    (_RUNTIME, "MatMulNBits"): _blocked_product,
    (_RUNTIME, "QLinearConcat"): _concatenation,
    (_RUNTIME, "QLinearWhere"): _choice,
    (_RUNTIME, "QLinearSoftmax"): _softmax,
    **{(_RUNTIME, op): _refuse for op in ("DynamicQuantizeLSTM", "QAttention", "QEmbedLayerNormalization")},
    **{(_RUNTIME, f"QLinear{op}"): partial(_in_floats, op, 2) for op in ("Add", "Mul")},
    **{
        (_RUNTIME, f"QLinear{op}"): partial(_in_floats, op, 1)
        for op in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
    },
}
