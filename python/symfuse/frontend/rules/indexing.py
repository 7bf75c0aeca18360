"""Reads and writes through tensors of indices. IREE checks no index, so each is checked and clamped here."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, is_guarded, require, rule
from symfuse.frontend.rules.values import convert, widened
from symfuse.frontend.sizes import Size, same

aten = torch.ops.aten

Indices = Sequence[torch.Tensor | None]
_SUM, _MEAN, _MAX = range(3)
_MOST_WRITES, _CHEAP_WRITES, _SHORT_ROW = 64, 4, 1024


def _within(index: torch.Tensor, size: Size, *, wraps: bool = False) -> torch.Tensor:
    """An index that is safe to follow. With `wraps`, a negative one counts from the end."""
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported("indexing by a mask is not compiled")
    index = convert(index, torch.int64)
    if wraps:
        index = torch.where(index < 0, index + size, index)
    if not is_guarded():
        return index
    require((index >= 0) & (index < size), "an index is out of range")
    return index.minimum(convert(size - 1, torch.int64)).maximum(convert(0, torch.int64))


@rule(aten._assert_async.msg)
def _assert(holds: torch.Tensor, failure: str) -> None:
    """How PyTorch's decompositions check an index."""
    require(holds, failure)


def _rows(table: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """The rows of a matrix, at safe indices."""
    if index.dim() == 0:
        return _rows(table, index.unsqueeze(0)).squeeze(0)
    return emit(aten.embedding.default, table, index)


@rule(aten.embedding.default)
def _embedding(table: torch.Tensor, index: torch.Tensor, *_for_gradients: Any) -> torch.Tensor:
    return _rows(table, _within(index, table.shape[0]))


@rule(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _bags(
    table: torch.Tensor,
    index: torch.Tensor,
    offsets: torch.Tensor,
    _by_frequency: bool = False,
    mode: int = _SUM,
    _sparse: bool = False,
    weights: torch.Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> tuple[torch.Tensor | None, ...]:
    """A bag is a reduction over all the indices, under a mask of its own run of them."""
    length, offsets = index.shape[0], convert(offsets, torch.int64)
    edges = offsets if has_last_offset else torch.cat([offsets, convert(length, torch.int64).reshape(1)])
    starts, stops, places = edges[:-1, None], edges[1:, None], torch.arange(length)
    if is_guarded():
        require((starts <= stops) & (stops <= length) & (edges[0] == 0), "the offsets of the bags are wrong")
    inside, counts = (places >= starts) & (places < stops), stops - starts
    if padding >= 0:
        inside = inside & (index != padding)
        counts = inside.sum(1, keepdim=True)
    rows = convert(_embedding(table, index), widened(table.dtype))
    rows = rows if weights is None else rows * weights[:, None]
    if mode == _MAX:
        # PyTorch keeps a NaN only from a bag's first row.
        first = torch.where(inside, places, length).amin(1, keepdim=True) if padding >= 0 else starts
        rows = torch.where((rows == rows) | (places == first)[..., None], rows, -math.inf)
        result = torch.where(counts > 0, torch.where(inside[..., None], rows, -math.inf).amax(1), 0)
    else:
        result = torch.where(inside[..., None], rows, 0).sum(1)
    return convert(result / counts.clamp(min=1) if mode == _MEAN else result, table.dtype), None, None, None


@rule(aten.index_select.default)
def _index_select(tensor: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    if tensor.dim() == 0:
        return _index_select(tensor.unsqueeze(0), 0, index).squeeze(0)
    index = _within(index.reshape(-1), tensor.shape[dim])
    return emit(aten.index_select.default, tensor, dim % tensor.dim(), index)


@rule(aten.gather.default)
def _gather(tensor: torch.Tensor, dim: int, index: torch.Tensor, sparse_grad: bool = False) -> torch.Tensor:
    if tensor.dim() == 0 or index.dim() == 0:
        return _gather(tensor.reshape(-1), 0, index.reshape(-1)).reshape(index.shape)
    return emit(aten.gather.default, tensor, dim % tensor.dim(), _within(index, tensor.shape[dim]))


@rule(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(tensor: torch.Tensor, indices: Indices) -> torch.Tensor:
    """The indexed dimensions become the rows of one matrix, which IREE reads at any size."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    others = [dim for dim in range(tensor.dim()) if dim not in given]
    row, *inner = (_within(index, tensor.shape[dim], wraps=True) for dim, index in given.items())
    for dim, index in zip(list(given)[1:], inner):
        row = row * tensor.shape[dim] + index
    rest = [tensor.shape[dim] for dim in others]
    table = tensor.permute(*given, *others).reshape(-1, math.prod(rest))
    result = _rows(table, row).reshape([*row.shape, *rest])
    # The indices' dimensions take the place of those that they index, if those are adjacent.
    place = min(given) if max(given) - min(given) < len(given) else 0
    return result.movedim(list(range(row.dim())), list(range(place, place + row.dim())))


@rule(aten.index_put.default)
def _index_put(tensor: torch.Tensor, indices: Indices, values: torch.Tensor, accumulate: bool = False) -> Any:
    values, given = convert(values, tensor.dtype), {d: at for d, at in enumerate(indices) if at is not None}
    if len(given) != 1 or accumulate:
        raise Unsupported("a write that adds, or goes through several indices, is not compiled")
    ((dim, index),) = given.items()
    if index.dtype == torch.bool and dim == values.dim() == 0:
        return torch.where(index.reshape([*index.shape, *[1] * (tensor.dim() - index.dim())]), values, tensor)
    if index.dim() != 1:
        raise Unsupported("a write through a mask or a matrix of indices is not compiled")
    rows = values.expand(*tensor.shape[:dim], index.shape[0], *tensor.shape[dim + 1 :])
    index = _within(index, tensor.shape[dim], wraps=True).reshape(-1, *[1] * (tensor.dim() - dim - 1))
    return _written(tensor, dim, index[(None,) * dim], rows)


@rule(aten.scatter.src, aten.scatter.value)
def _scatter(tensor: torch.Tensor, dim: int, index: torch.Tensor, values: Any) -> torch.Tensor:
    others = (
        same(index.shape[other], size)
        for other, size in enumerate(tensor.shape)
        if other != dim % tensor.dim()
    )
    if not tensor.dim() or not all(others):
        raise Unsupported("a scatter is compiled only if its indices span every other dimension")
    values = convert(values, tensor.dtype)
    values = values[tuple(map(slice, index.shape))] if values.dim() else values.expand(index.shape)
    return _written(tensor, dim % tensor.dim(), _within(index, tensor.shape[dim]), values)


def _written(tensor: torch.Tensor, dim: int, index: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A copy in which each place reads the last of the few values that are written to it, if there is one."""
    if not isinstance(count := index.shape[dim], int) or count > _MOST_WRITES:
        raise Unsupported(
            f"a write through more than {_MOST_WRITES} indices along a dimension is not compiled"
        )
    # Each place is compared with each index, once for all the elements that share it.
    sharing = math.prod(n for n, own in zip(tensor.shape, index.shape) if isinstance(n, int) and same(own, 1))
    is_short = isinstance(tensor.shape[dim], int) and count * tensor.shape[dim] <= _SHORT_ROW
    if count > _CHEAP_WRITES * sharing and not is_short:
        raise Unsupported("a write of many single elements into long rows is not compiled")
    trailing = [1] * (tensor.dim() - dim - 1)
    places, writes = (
        torch.arange(tensor.shape[dim]).reshape(-1, 1, *trailing),
        torch.arange(count).reshape(-1, *trailing),
    )
    last = torch.where(index.unsqueeze(dim) == places, writes, -1).amax(dim + 1).expand(tensor.shape)
    found = emit(aten.gather.default, values, dim, last.clamp(0, count - 1))
    return torch.where(last >= 0, found, tensor)
