"""`scaled_dot_product_attention` with each kind of mask, shape and type."""

import json
import math

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend

from support.eager import assert_as_eager

slow = pytest.mark.slow


@pytest.mark.parametrize("kind", ["boolean", pytest.param("additive", marks=slow)])
def test_a_row_with_no_key_gives_zeros_from_one_kernel(kind, tmp_path):
    keep = torch.rand(12, 20) > 0.5
    keep[3] = False
    mask = keep if kind == "boolean" else torch.randn(12, 20).masked_fill(~keep, -math.inf)
    arguments = torch.randn(2, 3, 12, 16), *torch.randn(2, 2, 3, 20, 16), mask
    compiled = assert_as_eager(lambda *tensors: attend(*tensors), arguments, report=tmp_path / "r.json")
    assert not compiled(*arguments)[:, :, 3].any()
    assert json.loads((tmp_path / "r.json").read_text())["totals"]["kernels"] == 1


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_grouped_causal_attention_with_a_scale(dtype):
    arguments = [
        torch.randn(1, heads, length, 16, dtype=dtype) for heads, length in ((4, 9), (2, 32), (2, 32))
    ]
    assert_as_eager(lambda q, k, v: attend(q, k, v, is_causal=True, scale=0.4, enable_gqa=True), arguments)


@slow
def test_every_size_is_dynamic():
    calls = [tuple(torch.randn(3, *shape)) for shape in ((2, 4, 8, 16), (3, 5, 7, 24))]
    calls = [[tensor.clone() for tensor in call] for call in calls]
    assert_as_eager(lambda q, k, v: attend(q, k, v, is_causal=True), *calls, dynamic=True)


@slow
def test_other_ranks_and_widths():
    def program(q, k, v, keep):
        return attend(q, k, v, keep), attend(q[0], k[0], v[0], keep)

    keep = torch.ones(5, 7, dtype=torch.bool).tril(-1)
    assert_as_eager(program, (torch.randn(2, 5, 8), torch.randn(2, 7, 8), torch.randn(2, 7, 3), keep))


@slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
def test_pytorchs_own_layers(options):
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True, **options).eval()

    def program(x, padding, future):
        return layer(x, src_key_padding_mask=padding), *layer.self_attn(x, x, x, attn_mask=future)

    padding, future = torch.arange(9) >= torch.tensor([[9], [4]]), torch.ones(9, 9).triu(1).bool()
    assert_as_eager(program, (torch.randn(2, 9, 32), padding, future))
