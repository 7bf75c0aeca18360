"""Tells a compiled piece's wrong result from one that is rounded differently than eager PyTorch's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from symfuse.frontend.fused_attention import FUSED_ATTENTION, in_general

_TOLERANCES = {torch.float64: 1e-9, torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
_NARROW = (torch.float16, torch.bfloat16, torch.float32)
# How many times as far from the precise result as eager PyTorch's ours may be.
_SLACK = 4
_ELEMENTS_AT_ONCE = 1 << 24


def first_difference(
    ours: Sequence[torch.Tensor], eager: Sequence[torch.Tensor], again: Callable[[], Sequence[torch.Tensor]]
) -> tuple[int, float] | None:
    """The position and the error of a result that differs. `again` runs the piece in PyTorch once more.

    Eager PyTorch rounds after every operator, so through many layers it drifts further than any fixed bound.
    A result that is not close to it is therefore judged, beside it, against a run in wider types.
    """
    precise: Sequence[torch.Tensor] = ()
    for position, (own, theirs) in enumerate(zip(ours, eager, strict=True)):
        tolerance = _TOLERANCES.get(own.dtype, 0)
        if (error := _error(own, theirs)) <= tolerance:
            continue
        if not precise:
            try:
                with _Widened():
                    precise = again()
            except RuntimeError:  # An operator takes no f64, or memory ran out.
                return position, error
        drift = _error(theirs, precise[position])
        if _error(own, precise[position]) > tolerance + _SLACK * (drift if math.isfinite(drift) else 0):
            return position, error
    return None


def _error(actual: torch.Tensor, wanted: torch.Tensor) -> float:
    """The largest difference, relative to the element and a typical one. Of integers, the share that
    differ."""
    if not actual.numel():
        return 0
    if not actual.is_floating_point():
        return float((actual != wanted).sum()) / actual.numel()
    wide, limit = torch.promote_types(wanted.dtype, torch.float32), torch.finfo(actual.dtype).max / 2
    worst = 0.0
    for own, theirs in zip(*(tensor.reshape(-1).split(_ELEMENTS_AT_ONCE) for tensor in (actual, wanted))):
        own, theirs = own.to(wide), theirs.to(wide)
        # Masks of the lowest finite value count as infinities, and say nothing of the other elements' scale.
        is_ordinary = theirs.abs() < limit
        typical = (torch.where(is_ordinary, theirs.abs(), 0) / is_ordinary.sum().clamp(min=1)).sum()
        own, theirs = own.clamp(-limit, limit), theirs.clamp(-limit, limit)
        errors = (own - theirs).abs() / (theirs.abs() + typical + torch.finfo(actual.dtype).tiny)
        errors = torch.where(own.isnan() & theirs.isnan(), 0, errors).nan_to_num(math.inf, math.inf)
        worst = max(worst, float(errors.max()))
    return worst


class _Widened(TorchDispatchMode):
    """Computes in f64. A weight is widened only while it is read."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.is_view:
            return op(*args, **kwargs)
        args, kwargs = tree_map(_widened, (args, kwargs))
        if op in FUSED_ATTENTION:  # Those for CUDA take no f64.
            return in_general(op, *args, **kwargs), *[None] * (len(op._schema.returns) - 1)
        return (_stable_top if op is torch.ops.aten.topk.default else op)(*args, **kwargs)


def _stable_top(
    tensor: torch.Tensor, count: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[torch.Tensor, ...]:
    """PyTorch leaves the order of equal elements open, so ours is as right as its own."""
    return tuple(part.narrow(dim, 0, count) for part in tensor.sort(dim=dim, descending=largest, stable=True))


def _widened(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(_widened(value.dtype))
    return torch.float64 if isinstance(value, torch.dtype) and value in _NARROW else value
