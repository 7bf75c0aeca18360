"""Scaled dot-product attention, written out. The search finds the fused kernel from this form."""

import math
from typing import Any

import torch

from symfuse.errors import Unsupported
from symfuse.frontend.recorder import emit, is_guarded, rule
from symfuse.frontend.rules.values import convert, widened
from symfuse.frontend.sizes import is_empty, same

aten = torch.ops.aten

_PADDING_MASK = 1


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


def _linear(tensor: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.addmm(bias, tensor.flatten(0, -2), weight.t()).reshape(*tensor.shape[:-1], weight.shape[0])


@rule(aten._native_multi_head_attention.default)
def _multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    width: int,
    heads: int,
    weights: torch.Tensor,
    biases: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """What `nn.MultiheadAttention` calls in inference. The mask hides keys wherever it is not zero."""
    query, key, value = (
        _linear(tensor, weight, bias).reshape(*tensor.shape[:2], heads, width // heads).transpose(1, 2)
        for tensor, weight, bias in zip((query, key, value), weights.chunk(3), biases.chunk(3))
    )
    scores = _product(query, key.transpose(-1, -2)) * (width // heads) ** -0.5
    if mask is not None:
        if mask_type is None:
            raise Unsupported("the attention mask does not say what its dimensions are")
        hidden = mask.unsqueeze(1).unsqueeze(1) if mask_type == _PADDING_MASK else mask
        scores = torch.where(convert(hidden, torch.bool), -math.inf, scores)
    shares = scores.softmax(-1)
    result = _linear(_product(shares, value).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, shares.mean(1) if average_attn_weights else shares


@rule(aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(x: torch.Tensor, width: int, heads: int, *rest: Any, **masking: Any) -> torch.Tensor:
    """What `nn.TransformerEncoderLayer` calls in inference."""
    projections, (use_gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[start : start + 2] for start in (7, 9, 11, 13))
    masking.update(zip(("mask", "mask_type"), rest[15:]))

    def attend(x: torch.Tensor) -> torch.Tensor:
        return _multi_head_attention(x, x, x, width, heads, *projections, **masking)[0]

    def feed_forward(x: torch.Tensor) -> torch.Tensor:
        return _linear((aten.gelu if use_gelu else aten.relu)(_linear(x, *up)), *down)

    for block, norm in (attend, first_norm), (feed_forward, second_norm):
        if norm_first:
            x = x + block(aten.native_layer_norm(x, [width], *norm, epsilon)[0])
        else:
            x = aten.native_layer_norm(x + block(x), [width], *norm, epsilon)[0]
    return x
