"""The operators that PyTorch picks for `scaled_dot_product_attention` on each device, taken back to that."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from symfuse.errors import Unsupported

aten = torch.ops.aten

_FLASH = aten._scaled_dot_product_flash_attention.default
FUSED_ATTENTION = (
    _FLASH,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
)


def in_general(op: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
    """The operator's first result. The others serve a backward pass."""
    given = dict(zip((parameter.name for parameter in op._schema.arguments), args)) | kwargs
    query, key, value = given["query"], given["key"], given["value"]
    mask, is_causal = given.get("attn_mask", given.get("attn_bias")), given.get("is_causal", False)
    if op is _FLASH and is_causal and not statically_known_true(query.shape[-2] == key.shape[-2]):
        raise Unsupported("flash attention with a causal mask that ends at the last key is not compiled")
    return aten.scaled_dot_product_attention.default(
        query,
        key,
        value,
        mask,
        given.get("dropout_p", 0.0),
        is_causal,
        scale=given.get("scale"),
        enable_gqa=True,
    )
