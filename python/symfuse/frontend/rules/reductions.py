"""Reductions, scans and norms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from symfuse.algebra.ranks import MOST_RANKS
from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, is_guarded, rule
from symfuse.frontend.rules.values import convert, widened
from symfuse.frontend.sizes import Size, is_empty

aten = torch.ops.aten

_IDENTITIES = {aten.sum.dim_IntList: 0, aten.prod.dim_int: 1}


def _dims(tensor: torch.Tensor, dim: Any) -> list[int]:
    named = [dim] if isinstance(dim, int) else dim or range(tensor.dim())
    return sorted(dim % tensor.dim() for dim in named) if tensor.dim() else []


def _count(tensor: torch.Tensor, dim: Any) -> Size:
    return math.prod(tensor.shape[dim] for dim in _dims(tensor, dim))


def _reduce(op: Any, tensor: torch.Tensor, dim: Any = None, keepdim: bool = False) -> torch.Tensor:
    dims = _dims(tensor, dim)
    if not dims:
        return tensor
    if is_empty(tensor):
        shape = [1 if dim in dims else size for dim, size in enumerate(tensor.shape)]
        result = torch.full(shape, _IDENTITIES.get(op, 0), dtype=tensor.dtype)
        return result if keepdim else result.squeeze(dims)
    result = convert(tensor, widened(tensor.dtype))
    for group in reversed(dims) if op is aten.prod.dim_int else [dims]:
        result = emit(op, result, group, keepdim, **({"dtype": result.dtype} if op in _IDENTITIES else {}))
    return convert(result, tensor.dtype)


def _accumulated(tensor: torch.Tensor, dtype: torch.dtype | None) -> torch.Tensor:
    return convert(tensor, dtype or (tensor.dtype if tensor.is_floating_point() else torch.int64))


@rule(aten.sum.dim_IntList, aten.sum.default)
def _sum(tensor: torch.Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> torch.Tensor:
    return _reduce(aten.sum.dim_IntList, _accumulated(tensor, dtype), dim, keepdim)


@rule(aten.prod.dim_int, aten.prod.default)
def _product(tensor: torch.Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> torch.Tensor:
    return _reduce(aten.prod.dim_int, _accumulated(tensor, dtype), dim, keepdim)


@rule(aten.mean.dim, aten.mean.default)
def _mean(tensor: torch.Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> torch.Tensor:
    dtype = dtype or tensor.dtype
    return convert(_sum(tensor, dim, keepdim, widened(dtype)) / _count(tensor, dim), dtype)


def _scan(op: Any, tensor: torch.Tensor, dim: int, dtype: Any = None) -> torch.Tensor:
    tensor = _accumulated(tensor, dtype)
    if not tensor.dim():
        return tensor
    wide = widened(tensor.dtype)
    return convert(convert(emit(op, convert(tensor, wide), dim % tensor.dim()), wide), tensor.dtype)


for _op in (aten.cumsum.default, aten.cumprod.default):
    rule(_op)(functools.partial(_scan, _op))

rule(aten.amax.default, aten.max.default)(functools.partial(_reduce, aten.amax.default))
rule(aten.amin.default, aten.min.default)(functools.partial(_reduce, aten.amin.default))


@rule(aten.any.default, aten.any.dim, aten.any.dims)
def _any(tensor: torch.Tensor, dim: Any = None, keepdim: bool = False) -> torch.Tensor:
    found = convert(tensor, torch.bool)
    if dim is None or isinstance(dim, int) or dim:
        found = _reduce(aten.amax.default, found, dim, keepdim)
    return convert(found, torch.uint8 if tensor.dtype == torch.uint8 else torch.bool)


@rule(aten.all.default, aten.all.dim, aten.all.dims)
def _all(tensor: torch.Tensor, dim: Any = None, keepdim: bool = False) -> torch.Tensor:
    holds = ~_any(tensor.logical_not(), dim, keepdim)
    return convert(holds, torch.uint8 if tensor.dtype == torch.uint8 else torch.bool)


def _position(op: Any, tensor: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> torch.Tensor:
    """Where the first extreme lies. To PyTorch a NaN is beyond every number."""
    if dim is None or not tensor.dim():
        return _position(op, tensor.reshape(-1), 0).reshape([1] * tensor.dim() if keepdim else [])
    dim, tensor = dim % tensor.dim(), convert(tensor, widened(tensor.dtype))
    extreme, length = op(tensor, [dim], True), tensor.shape[dim]
    is_found = tensor >= extreme if op is aten.amax.default else tensor <= extreme
    if tensor.is_floating_point():
        is_found = is_found | tensor.isnan()
    counter = torch.int32 if isinstance(length, int) and length < 1 << 31 else torch.int64
    positions = torch.arange(length, dtype=counter).reshape(length, *[1] * (tensor.dim() - dim - 1))
    return convert(torch.where(is_found, positions, torch.iinfo(counter).max).amin(dim, keepdim), torch.int64)


rule(aten.argmax.default)(functools.partial(_position, aten.amax.default))
rule(aten.argmin.default)(functools.partial(_position, aten.amin.default))


@rule(aten.max.dim)
def _max(tensor: torch.Tensor, dim: int, keepdim: bool = False) -> tuple[torch.Tensor, ...]:
    return tensor.amax(dim, keepdim), tensor.argmax(dim, keepdim)


@rule(aten.min.dim)
def _min(tensor: torch.Tensor, dim: int, keepdim: bool = False) -> tuple[torch.Tensor, ...]:
    return tensor.amin(dim, keepdim), tensor.argmin(dim, keepdim)


@rule(aten.topk.default)
def _top(
    tensor: torch.Tensor, count: Size, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[torch.Tensor, ...]:
    """PyTorch leaves the order of equal values open. Here the earlier comes first."""
    if not tensor.dim() or not isinstance(count, int) or not 0 < count <= MOST_RANKS:
        raise Unsupported(f"top-k is compiled for a fixed k from 1 to {MOST_RANKS}")
    if tensor.dtype == torch.float64:
        raise Unsupported("top-k is not compiled in f64")
    wide = convert(tensor, widened(tensor.dtype))
    values, positions = emit(aten.topk.default, wide, count, dim % tensor.dim(), largest, True)
    return convert(values, tensor.dtype), positions


def _spread(
    tensor: torch.Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False, root: bool
) -> tuple[torch.Tensor, ...]:
    """The variance or its root, and the mean.

    PyTorch sums the squares in float64. Values that are first mapped to [-1, 0] need no wider type.
    """
    dims, values = _dims(tensor, dim), convert(tensor, widened(tensor.dtype))
    mean, unit = _mean(values, dims, True), None
    centered = values - mean
    if is_guarded() and not is_empty(tensor):
        top = values.amax(dims, True)
        unit = (top - values.amin(dims, True)).clamp(min=torch.finfo(values.dtype).tiny)
        scaled = (values - top) / unit
        centered = scaled - _mean(scaled, dims, True)
    freedom = convert(_count(tensor, dims) - (1 if correction is None else correction), values.dtype).relu()
    spread = _sum(centered * centered, dims, True) / freedom
    if root:
        spread = spread.sqrt()
    if unit is not None:
        spread = spread * unit if root else spread * unit * unit
    return tuple(convert(part if keepdim else part.squeeze(dims), tensor.dtype) for part in (spread, mean))


rule(aten.var_mean.correction)(functools.partial(_spread, root=False))
rule(aten.std_mean.correction)(functools.partial(_spread, root=True))
rule(aten.var.correction)(lambda *args, **options: _spread(*args, **options, root=False)[0])
rule(aten.std.correction)(lambda *args, **options: _spread(*args, **options, root=True)[0])


def _normalized(tensor: torch.Tensor, dims: Sequence[int], epsilon: float) -> tuple[torch.Tensor, ...]:
    values = convert(tensor, widened(tensor.dtype))
    mean = _mean(values, dims, True)
    centered = values - mean
    scale = (_mean(centered * centered, dims, True) + epsilon).rsqrt()
    return centered * scale, mean, scale


def _affine(values: torch.Tensor, weight: Any, bias: Any, shape: Sequence[Size]) -> torch.Tensor:
    values = values if weight is None else values * weight.reshape(shape)
    return values if bias is None else values + bias.reshape(shape)


@rule(aten.native_layer_norm.default)
def _layer_norm(tensor: torch.Tensor, shape: Sequence[Size], weight: Any, bias: Any, epsilon: float) -> Any:
    values, mean, scale = _normalized(tensor, range(-len(shape), 0), epsilon)
    return tuple(convert(part, tensor.dtype) for part in (_affine(values, weight, bias, shape), mean, scale))


@rule(aten.native_group_norm.default)
def _group_norm(
    tensor: torch.Tensor,
    weight: Any,
    bias: Any,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    eps: float,
) -> tuple[torch.Tensor, ...]:
    values, mean, scale = _normalized(tensor.reshape(batch, groups, channels // groups, area), (2, 3), eps)
    values = _affine(values, weight, bias, (groups, channels // groups, 1)).reshape(tensor.shape)
    return tuple(convert(part, tensor.dtype) for part in (values, mean.squeeze(2, 3), scale.squeeze(2, 3)))


@rule(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    tensor: torch.Tensor, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, epsilon: float
) -> tuple[torch.Tensor, ...]:
    shape, wide = (-1, *[1] * (tensor.dim() - 2)), widened(tensor.dtype)
    centered = convert(tensor, wide) - convert(mean, wide).reshape(shape)
    scale = (convert(variance, wide) + epsilon).rsqrt()
    values = _affine(centered, scale if weight is None else scale * weight, bias, shape)
    return convert(values, tensor.dtype), mean.new_empty(0), mean.new_empty(0)
