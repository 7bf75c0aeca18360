"""The operators that torchao's quantized models call, in plain arithmetic that rounds as PyTorch's does."""

import functools
from typing import Any

import torch
import torch.ao.quantization.fx._decomposed  # It defines the operators of `decomposed`.
from torch.utils._python_dispatch import _disable_current_modes

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import require, rule
from symfuse.frontend.rules.values import convert

aten, decomposed = torch.ops.aten, torch.ops.quantized_decomposed


@rule(aten._weight_int8pack_mm.default)
def _int8_weights(x: torch.Tensor, weight: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return convert(x.float() @ weight.float().T * scales.float(), x.dtype)


def _unpacked(packed: torch.Tensor, depth: int, block: int, in_halves: bool) -> torch.Tensor:
    """The [columns, depth] weights of PyTorch's CPU layout, in which each `block` of columns lies row by row.

    A byte holds two neighbouring columns, or with `in_halves` the same one of each half of a full block.
    """
    flat, pieces = packed.flatten().int(), []
    full = flat.shape[0] // (block * depth // 2) * (block * depth // 2)
    for part, width, place in ((flat[:full], block, -2 if in_halves else -1), (flat[full:], 0, -1)):
        if part.shape[0]:
            pairs = part.view(-1, depth, width // 2 or part.shape[0] // depth)
            pieces.append(
                (torch.stack([pairs, pairs >> 4], place) & 15).flatten(2).transpose(1, 2).flatten(0, 1)
            )
    return torch.cat(pieces)


@functools.cache
def _layout() -> tuple[int, bool]:
    """It depends on the processor, so it is found by packing some weights."""
    with _disable_current_modes():
        weights = torch.randint(16, (144, 8), dtype=torch.int32, generator=torch.Generator().manual_seed(0))
        packed = aten._convert_weight_to_int4pack_for_cpu(weights, 1)
        for layout in ((64, True), (32, True), (32, False)):
            if torch.equal(_unpacked(packed, 8, *layout), weights):
                return layout
    raise Unsupported("this PyTorch packs 4-bit weights in an unknown order")


@rule(aten._weight_int4pack_mm_for_cpu.default)
def _int4_weights(x: torch.Tensor, packed: torch.Tensor, group: int, scales_and_zeros: torch.Tensor) -> Any:
    levels = _unpacked(packed, packed.shape[1] * 2, *_layout()).unflatten(1, (-1, group)) - 8
    scales, zeros = scales_and_zeros.float().permute(2, 1, 0).unsqueeze(-1).unbind()
    return convert(x.float() @ (levels.float() * scales + zeros).flatten(1).T, x.dtype)


@rule(decomposed.quantize_per_tensor.default, decomposed.quantize_per_tensor.tensor)
def _quantize(x: torch.Tensor, scale: Any, zero: Any, lowest: int, highest: int, dtype: torch.dtype) -> Any:
    if dtype.is_floating_point:
        raise Unsupported(f"quantizing to {dtype} is not compiled")
    if isinstance(scale, torch.Tensor):
        scale, zero = scale.reshape(()).double(), zero.reshape(())
    return convert((torch.round(x.float() * (1.0 / scale)) + zero).clamp(lowest, highest), dtype)


@rule(decomposed.dequantize_per_tensor.default, decomposed.dequantize_per_tensor.tensor)
def _dequantize(x: torch.Tensor, scale: Any, zero: Any, *_: Any, out_dtype: torch.dtype | None = None) -> Any:
    if isinstance(scale, torch.Tensor):
        scale, zero = scale.reshape(()), zero.reshape(())
    return (convert(x, out_dtype or torch.float32) - zero) * scale


def _along(values: torch.Tensor, axis: int, like: torch.Tensor) -> torch.Tensor:
    return values.view(-1, *[1] * (like.dim() - 1 - axis % like.dim()))


@rule(decomposed.quantize_per_channel.default)
def _quantize_channels(
    x: torch.Tensor,
    scales: torch.Tensor,
    zeros: torch.Tensor,
    axis: int,
    lowest: int,
    highest: int,
    dtype: Any,
) -> torch.Tensor:
    steps = torch.round(x.float() * (1.0 / _along(scales, axis, x)))
    return convert((steps + _along(zeros, axis, x)).clamp(lowest, highest), dtype)


@rule(decomposed.dequantize_per_channel.default)
def _dequantize_channels(
    x: torch.Tensor,
    scales: torch.Tensor,
    zeros: torch.Tensor | None,
    axis: int,
    *_: Any,
    out_dtype: torch.dtype | None = None,
) -> torch.Tensor:
    if zeros is not None and not (zeros.is_floating_point() or x.is_floating_point()):
        # They are stored in 64 bits. In the type of `x`, they show that a sum of products cannot wrap.
        narrow = convert(zeros, x.dtype)
        require(narrow == zeros, "a zero point is outside the range of its quantized type")
        x, zeros = x.int(), narrow.int()
    centred = x if zeros is None else x - _along(zeros, axis, x)
    return convert(centred * _along(scales, axis, x), out_dtype or torch.float32)
