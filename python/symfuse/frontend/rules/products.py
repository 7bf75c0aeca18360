"""Matrix products, convolutions and pooling."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, rule
from symfuse.frontend.rules.values import convert, widened
from symfuse.frontend.sizes import is_empty

aten = torch.ops.aten


def _product(op: Any, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    if is_empty(left) or is_empty(right):
        return left.new_zeros(*left.shape[:-1], right.shape[-1])
    dtype = left.dtype if left.is_floating_point() or left.dtype == torch.int32 else torch.int64
    return convert(emit(op, convert(left, dtype), convert(right, dtype)), left.dtype)


for _op in (aten.mm.default, aten.bmm.default):
    rule(_op)(functools.partial(_product, _op))


@rule(aten._int_mm.default)
def _integer_product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return _product(aten.mm.default, convert(left, torch.int32), convert(right, torch.int32))


def _floats(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_floating_point():
        raise Unsupported("a window over integers is not compiled")
    return convert(tensor, widened(tensor.dtype))


def _for_each(values: Sequence[int] | int, rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


@rule(aten.convolution.default)
def _convolution(
    image: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> torch.Tensor:
    rank = image.dim() - 2
    if transposed or (rank == 3 and groups != 1):
        raise Unsupported("a transposed convolution, or a grouped one in three dimensions, is not compiled")
    tensors = _floats(image), _floats(weight), None if bias is None else _floats(bias)
    steps = (_for_each(values, rank) for values in (stride, padding, dilation))
    return convert(emit(aten.convolution.default, *tensors, *steps, False, [0] * rank, groups), image.dtype)


@rule(aten.max_pool2d.default)
def _max_pool(
    image: torch.Tensor,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> torch.Tensor:
    if ceil_mode:
        raise Unsupported("pooling with ceil_mode is not compiled")
    if image.dim() == 3:
        return _max_pool(image.unsqueeze(0), window, stride, padding, dilation).squeeze(0)
    steps = (_for_each(values, 2) for values in (window, stride or window, padding, dilation))
    return convert(emit(aten.max_pool2d.default, _floats(image), *steps, False), image.dtype)


@rule(aten.avg_pool2d.default)
def _average_pool(
    image: torch.Tensor,
    window: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> torch.Tensor:
    steps = [_for_each(values, 2) for values in (window, stride or window, padding)]
    if ceil_mode or divisor_override or (any(steps[2]) and not count_include_pad) or image.dim() != 4:
        raise Unsupported("average pooling is compiled only for a batch, and over whole windows")
    return convert(emit(aten.avg_pool2d.default, _floats(image), *steps), image.dtype)
