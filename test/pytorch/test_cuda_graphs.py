"""What only a graph of CUDA tensors has: their devices, and the operators that PyTorch picks for them.

The graphs are traced on fake CUDA tensors. Their pieces are then compiled for the CPU, and run there.
"""

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from support.eager import differences
from symfuse.pytorch import devices
from symfuse.pytorch.comparison import first_difference
from symfuse.pytorch.compiler import Compiler
from symfuse.pytorch.on_cpu import on_cpu
from symfuse.pytorch.placement import Placement
from symfuse.pytorch.settings import Settings

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)


def traced(function, *arguments):
    """Tensors without dimensions stay on the host."""
    with FakeTensorMode():
        given = [
            torch.empty(it.shape, dtype=it.dtype, device=CUDA if it.dim() else "cpu") for it in arguments
        ]
        return make_fx(function)(*given)


def test_attention_norms_factories_and_a_hosts_scalar_are_one_piece():
    def program(q, k, v, bias, gain, scale):
        flash = aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True, scale=0.3)[0]
        efficient = aten._scaled_dot_product_efficient_attention(q, k, v, bias, False)[0]
        cudnn = aten._scaled_dot_product_cudnn_attention(q, k, v, bias, False, 0.0, False)[0]
        ramp = torch.arange(16, device=q.device).to(q.dtype) * scale
        return flash, efficient, cudnn, F.layer_norm(q, [16], gain) + ramp

    q, k, v = torch.randn(3, 1, 2, 8, 16).half().unbind()
    bias, gain = torch.randn(1, 2, 8, 8).half(), torch.rand(16).half()
    given = q, k, v, bias, gain, torch.tensor(0.5)
    graph = traced(program, *given)
    assert devices.device_of(node.meta.get("val") for node in graph.graph.nodes) == CUDA
    compiled = Compiler(Settings(CUDA, None, {"strict": True}, [], 64, False, False)).compile(graph)
    assert not compiled.left and len(compiled.pieces) == 1
    results = compiled.code.function(**{name: on_cpu(piece) for name, piece in compiled.pieces.items()})(
        *given
    )
    causal, biased = (
        F.scaled_dot_product_attention(q, k, v, **it)
        for it in ({"is_causal": True, "scale": 0.3}, {"attn_mask": bias})
    )
    normed = F.layer_norm(q, [16], gain) + torch.arange(16).half() / 2
    assert not differences(results, (causal, biased, biased, normed), strides=False)


def test_transfers_and_the_hosts_work_stay_with_pytorch():
    def program(q, k):
        late = aten._scaled_dot_product_flash_attention(q, k, k, 0.0, True)[0]
        return (late * 2).cpu().sin(), torch.ones(3).cos()

    placement = Placement(
        traced(program, torch.ones(1, 2, 4, 16).half(), torch.ones(1, 2, 8, 16).half()), CUDA
    )
    assert [node.target for node in placement.compiled()] == [aten.mul.Tensor]
    assert "ends at the last key" in "".join(placement.reasons.values()) and len(placement.reasons) == 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_check_allows_for_eagers_own_drift_and_for_nothing_else(dtype):
    x, weights = torch.randn(8, 64).to(dtype), (torch.randn(40, 64, 64) / 5).to(dtype)

    def layers(x, weights):
        for weight in weights:
            x = (x @ weight).tanh()
        return x, x.argmax(-1), weights[0].masked_fill(weights[0] < 0, torch.finfo(dtype).min)

    def found(results):
        return first_difference(results, layers(x, weights), lambda: layers(x, weights))

    exact = [it.to(dtype) if it.is_floating_point() else it for it in layers(x.double(), weights.double())]
    assert found(exact) is None
    assert found([exact[0], exact[1], torch.where(exact[2] > 0, exact[2] * 1.5, exact[2])])[0] == 2
    exact[0][3, 5] = torch.nan
    assert found(exact)[0] == 0
    if dtype == torch.float32:
        assert found([*layers(x, weights)[:1], exact[1] + 1, exact[2]])[0] == 1


def test_equal_elements_of_a_top_k_may_come_in_our_order():
    x = torch.tensor([1.0, 5, 5, 0, 5])
    eager = [torch.tensor([5.0, 5]), torch.tensor([4, 2])]
    assert first_difference([eager[0], torch.tensor([1, 2])], eager, lambda: x.topk(2)) is None
    distinct = torch.arange(5.0)
    wrong = [torch.tensor([4.0, 3]), torch.tensor([3, 4])]
    assert first_difference(wrong, distinct.topk(2), lambda: distinct.topk(2)) == (1, 1)
