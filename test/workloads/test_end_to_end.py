"""Exported programs through the whole compiler: their values, and how many kernels they become.

CUDA modules run in the PTX interpreter, which also fails on any race or stray access.
"""

import re
import subprocess

import pytest

from support.workloads import allowed_dispatches, assert_values, suite, workload
from symfuse.bench.builds import build_ours, build_stock
from symfuse.bench.reference import expect
from symfuse.runner.calls import inputs_of
from symfuse.runtime.hal import plan_of
from symfuse.toolkit import find_tool

# Each model once, and each frontend, type and kind of size on both back ends. The rest are slow tests.
QUICK = {
    ("rmsnorm_linear_ragged.torch.f32", "cpu"),
    ("swiglu.onnx.f32", "cpu"),
    ("lora_ragged.jax.bf16", "cpu"),
    ("qknorm_attention_ragged.torch.f16", "cpu"),
    ("attention_prefill_ragged.jax.f32", "cpu"),
    ("llama_block_decode_even.torch.f16", "cpu"),
    ("rmsnorm_mlp_ragged.torch.f16", "sm_80"),
    ("gqa_decode_ragged.jax.f32", "sm_80"),
    ("attention_prefill_sdpa_even.torch.bf16", "sm_90"),
    ("layernorm_gelu_linear.torch.f32", "cpu"),
    ("log_partition.jax.f32", "cpu"),
    ("sliding_window_attention.torch.f32", "cpu"),
}

# Their values must be right, but they may take more kernels than an expert would write.
KNOWN_MISSES = {
    "late_interaction.jax.f32": "the last, small sum gets a kernel of its own",
}


def assert_fused(name, build, allowed):
    if build.dispatches > allowed and name in KNOWN_MISSES:
        pytest.xfail(KNOWN_MISSES[name])
    assert 0 < build.dispatches <= allowed


def cases(suites, targets):
    pairs = [(each.name, target) for name in suites for each in suite(name) for target in targets]
    return [pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.slow) for pair in pairs]


def built(name, target):
    # A region that fell back to IREE would give right values, and hide the failure.
    return build_ours(workload(name).path, target, strict=True)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *cases(["workloads", "bf16", "prism"], ["cpu"]),
        *cases(["small"], ["cpu", "sm_80"]),
        *cases(["variety"], ["cpu"]),
        *(each for each in cases(["small"], ["sm_90"]) if "_even" in each.values[0]),
    ],
)
def test_right_and_fused(name, target):
    build = built(name, target)
    for scale in (1, 40):
        assert_values(name, build, scale)
    assert_fused(name, build, allowed_dispatches(name, build))


@pytest.mark.parametrize(("name", "target"), cases(["variety"], ["sm_80"]))
def test_unfamiliar_programs_on_a_gpu(name, target):
    build = built(name, target)
    for scale in (1, 40):
        assert_values(name, build, scale)
    # At these sizes a lone kernel can leave most multiprocessors idle, and the cost model may prefer two.
    assert_fused(name, build, workload(name).kernels + 1)


@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(("name", "target"), cases(["workloads", "bf16"], ["sm_80", "sm_90"]))
def test_full_sizes_fuse_and_assemble_without_spills(name, target, tmp_path):
    build = built(name, target)
    assert_fused(name, build, allowed_dispatches(name, build))
    for text in plan_of(build.hal, inputs_of(expect(workload(name)).problem)[0]).ptx:
        (tmp_path / "k.ptx").write_text(text)
        architecture = re.search(r"\.target (\w+)", (tmp_path / "k.ptx").read_text())[1]
        assert architecture in (target, f"{target}a")
        command = [
            find_tool("ptxas"),
            f"-arch={architecture}",
            "--warn-on-spills",
            "--warning-as-error",
            "k.ptx",
        ]
        subprocess.run(command, cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [each.name for name in ("small", "variety") for each in suite(name) if each.name.endswith("f32")]
)
def test_stock_iree_agrees_with_the_reference(name):
    """The optimizer and the reference read a module through one importer, so a misreading would fool both."""
    assert_values(name, build_stock(workload(name).path))
