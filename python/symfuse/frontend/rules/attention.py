"""Scaled dot-product attention, written out. The search finds the fused kernel from this form."""

import math

import torch

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, is_guarded, rule
from symfuse.frontend.rules.values import convert, widened
from symfuse.frontend.sizes import is_empty, same

aten = torch.ops.aten


@rule(aten.scaled_dot_product_attention.default)
def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if dropout_p:
        raise Unsupported("attention with dropout is not compiled")
    if is_empty(query) or is_empty(key):
        return query.new_zeros(*query.shape[:-1], value.shape[-1])
    dtype, wide = query.dtype, widened(query.dtype)
    if enable_gqa:
        key, value = (_for_each_head(tensor, query) for tensor in (key, value))
    scores = _product(convert(query, wide), convert(key, wide).transpose(-1, -2))
    depth = query.shape[-1]
    if scale is None:
        scale = depth**-0.5 if isinstance(depth, int) else convert(depth, wide).rsqrt()
    scores = scores * scale
    if is_causal:
        rows, columns = (torch.arange(size) for size in scores.shape[-2:])
        scores = torch.where(columns <= rows.unsqueeze(1), scores, -math.inf)
    if attn_mask is not None:
        is_boolean = attn_mask.dtype == torch.bool
        scores = scores + convert(torch.where(attn_mask, 0.0, -math.inf) if is_boolean else attn_mask, wide)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    result = _product(convert(convert(weights, dtype), wide), convert(value, wide)) / weights.sum(-1, True)
    if attn_mask is not None and is_guarded():
        # PyTorch gives zeros for a row with no key.
        kept = attn_mask if attn_mask.dtype == torch.bool else attn_mask != -math.inf
        result = torch.where(kept.any(-1, keepdim=True), result, 0.0)
    return convert(result, dtype)


def _for_each_head(tensor: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    *batch, heads, length, depth = tensor.shape
    if same(heads, query.shape[-3]):
        return tensor
    copies = tensor.unsqueeze(-3).expand(*batch, heads, query.shape[-3] // heads, length, depth)
    return copies.reshape(*batch, query.shape[-3], length, depth)


def _product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    return emit(aten.matmul.default, *(side.expand(*batch, *side.shape[-2:]) for side in (left, right)))
