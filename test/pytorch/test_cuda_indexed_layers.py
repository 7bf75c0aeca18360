"""The served layers that read through an index, at sizes that the interpreter runs whole."""

import json
import runpy

import pytest
import torch
import torch.nn.functional as F

from support.eager import assert_as_eager
from support.lent_gpu import LentGpu
from support.workloads import BENCHMARKS

pytestmark = [pytest.mark.cuda_toolkit, pytest.mark.slow, pytest.mark.filterwarnings("error:symfuse")]
MODELS = runpy.run_path(str(BENCHMARKS / "serving" / "torch_models.py"))
A100 = {
    **{"name": "NVIDIA A100-SXM4-80GB", "COMPUTE_CAPABILITY_MAJOR": 8, "MULTIPROCESSOR_COUNT": 108},
    **{"MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 163 << 10, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 164 << 10},
}


def act(*shape, over=1):
    return (torch.randn(shape) / over**0.5).bfloat16()


def greedy_head():
    x, w = act(8, 512), act(9000, 512, over=512)
    # Each row has a clear winner, so that no rounding decides it.
    w[torch.randperm(len(w))[:8]] = x / 32
    return MODELS["greedy_head"], (x, 1 + act(512) / 10, w)


def cross_entropy():
    return MODELS["cross_entropy"], (act(16, 20000), torch.randint(20000, (16,)))


def paged():
    pages = act(2, 64, 16, 2, 128)
    table, unused = torch.randperm(64).reshape(4, 16), torch.tensor([0, 17, 100, 255])
    return MODELS["paged"], (act(4, 8, 1, 128), *pages, table, unused)


def experts(tokens=4):
    weights = *act(2, 16, 96, 512, over=512), act(16, 512, 96, over=96)
    return MODELS["experts"], (act(tokens, 512), torch.randint(16, (tokens, 4)), act(tokens, 4) / 4, *weights)


def many_tokens():
    return experts(96)


def convolution():
    return MODELS["convolution"], (act(4, 64, 24, 24), act(128, 64, 3, 3, over=576), act(128))


def pooled_network():
    def model(x, first, depthwise, strided):
        h = F.conv2d(F.max_pool2d(x, 3, 2, 1), first, padding=1).relu()
        return F.conv2d(F.conv2d(h, depthwise, padding=2, groups=64), strided, stride=2, padding=1)

    weights = act(64, 32, 3, 3, over=1200), act(64, 1, 5, 5, over=25), act(24, 64, 3, 3, over=576)
    return model, (act(2, 32, 23, 18), *weights)


@pytest.mark.parametrize("figures", [A100, {}], ids=["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "layer", [greedy_head, cross_entropy, paged, experts, many_tokens, convolution, pooled_network]
)
def test_as_eager_and_clean(layer, figures, monkeypatch):
    gpu = LentGpu(monkeypatch, **figures)
    assert_as_eager(*layer())
    assert gpu.ran and not gpu.errors


def test_pointwise_convolutions_between_windows_stay_on_tensor_cores(monkeypatch, tmp_path):
    def model(x, first, second, third):
        h = F.conv2d(F.max_pool2d(x, 2), first).relu()
        return F.conv2d(F.conv2d(h, second, padding=1).relu(), third)

    gpu, report = LentGpu(monkeypatch, **A100), tmp_path / "report.json"
    weights = (act(64, 64, taps, taps, over=64 * taps**2) for taps in (1, 3, 1))
    assert_as_eager(model, (act(1, 64, 16, 16), *weights), report=str(report))
    families = (own for region in json.loads(report.read_text())["regions"] for own in region["families"])
    layouts = [kernel["schedule"]["layout"] for family in families for kernel in family["kernels"]]
    assert layouts.count("mma") == 3 and not gpu.errors
