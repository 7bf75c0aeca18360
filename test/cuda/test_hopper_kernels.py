"""Kernels with wgmma and TMA: right and clean in the interpreter, and accepted by ptxas as they are."""

from dataclasses import replace

import pytest

import symfuse
from support import cpu_kernels as kernels
from support.cuda_kernels import BF16, F16, H100, attention, narrow, random_wide_case
from support.cuda_runs import SM_80, check, edited, planned, scheduled
from symfuse.algebra import reduce, size
from symfuse.cuda.target import fitted
from symfuse.errors import Unsupported
from symfuse.toolkit import assemble


def wide(warps=8, stages=3, blocks=2, cluster=1, parts=1, chunk=64, overlap=0, **tiles):
    """So few blocks that each takes several tiles, and goes round its rings."""

    def edit(schedule):
        options = {"warps": warps, "stages": stages, "blocks": blocks, "cluster": cluster, "group": 2}
        options["overlap"] = overlap
        options |= {name: chunk for name in schedule.options if name.startswith("chunk_")}
        sizes = {name: tiles.get(name, 1) for name in schedule.tiles}
        return replace(schedule, layout="wgmma", tiles=sizes, options=options, parts=parts)

    return edit


def product(m, n, k, layout="nk", dtype=BF16, **values):
    return kernels.matmul(m, n, k, dtype, layout, **values)


def turned_product():
    m, n, k = kernels.axes(m=200, n=72, k=96)
    dot = reduce("sum", k, kernels.read("x", F16, k, m) * kernels.read("w", F16, k, n))
    return kernels.summed((m, n), [[dot]], kernels.define("y", kernels.F32, (m, n), dot))


def largest_logit():
    """The contraction walks its depth within each step of the loop."""
    m, n, k = kernels.axes(m=256, n=200, k=328)
    logits = reduce("sum", k, kernels.read("x", BF16, m, k) * kernels.read("w", BF16, n, k))
    total = reduce("sum", n, logits * logits)
    return kernels.summed((m,), [[total]], kernels.define("y", kernels.F32, (m,), total))


def gate(m, layout="nk"):
    return narrow(kernels.normed_gate(m, 256, 256, BF16, layout), BF16)


CASES = {
    "product": (lambda: product(256, 512, 256), wide(m=128, n=256, k=64)),
    "ragged, in a cluster": (lambda: product(250, 600, 200, "kn"), wide(m=128, n=256, k=64, cluster=2)),
    "columns by warpgroup": (lambda: product(64, 520, 136, "kn", F16), wide(m=64, n=256, k=32)),
    "two rows of atoms": (lambda: product(300, 40, 128), wide(m=256, n=32, k=128, stages=1)),
    "few rows": (lambda: product(5, 200, 64), wide(m=8, n=64, k=16, warps=4)),
    "both transposed": (turned_product, wide(m=128, n=64, k=32, cluster=2, blocks=4)),
    "run-time rows": (lambda: product("r", 128, 128, r=300), wide(m=128, n=128, k=64)),
    "no rows": (lambda: product("r", 128, 128, r=0), wide(m=128, n=128, k=64)),
    "norm and gate": (lambda: gate(200), wide(m=128, n=128, k=64, cluster=2)),
    "computed B": (lambda: gate(16, "kn"), wide(m=16, n=64, k=64, warps=4)),
    "two loops": (
        lambda: narrow(kernels.low_rank(128, 256, 128, 16, F16), F16),
        wide(m=128, n=128, k=64, r=16),
    ),
    "padded totals": (lambda: attention(1, 128, 200, 24, BF16), wide(m=128, n=128)),
    "walked depth": (largest_logit, wide(m=128, n=64, cluster=2)),
    "causal": (lambda: attention(2, 333, 333, 128, BF16, "causal"), wide(m=128, n=128, blocks=4)),
    "overlapped": (
        lambda: attention(2, 600, 600, 128, BF16, "causal"),
        wide(m=128, n=128, overlap=1),
    ),
    "overlapped parts with no step": (
        lambda: attention(1, 256, 256, 64, F16, "causal", split=True),
        wide(m=64, n=64, warps=4, stages=2, parts=3, overlap=1),
    ),
    "overlapped single step": (lambda: attention(2, 128, 64, 64, F16, "added"), wide(m=128, n=64, overlap=1)),
    "attention in a cluster": (lambda: attention(2, 256, 200, 64, F16), wide(m=128, n=64, cluster=2)),
    "normed attention": (
        lambda: attention(1, 128, 128, 64, BF16, "added", normed=True),
        wide(m=64, n=64, warps=4),
    ),
    "split attention": (
        lambda: attention(1, 128, 300, 32, BF16, "causal", split=True),
        wide(m=128, n=32, parts=3),
    ),
    "run-time lengths": (
        lambda: attention(3, "r", size("c"), 64, F16, "causal", r=140, c=150),
        wide(m=128, n=64),
    ),
}

QUICK = {
    "ragged, in a cluster",
    "both transposed",
    "no rows",
    "norm and gate",
    "computed B",
    "walked depth",
    "overlapped",
    "padded totals",
}


@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[pytest.mark.slow] * (it not in QUICK)) for it in CASES]
)
def test_right_clean_and_not_serialized(name):
    make, edit = CASES[name]
    outcome = check(make(), H100, edit, tolerance=1e-2, global_races=True)
    assert "wgmma.mma_async" in outcome.plan.ptx[0] and "cp.async.bulk.tensor" in outcome.plan.ptx[0]
    built = assemble(outcome.plan.ptx[0], "sm_90")
    assert (built.spilled_bytes, built.complaints) == (0, [])


@pytest.mark.parametrize("seed", [3, 4, *(pytest.param(it, marks=pytest.mark.slow) for it in range(5, 200))])
def test_random_schedule_is_right_or_refused(seed):
    _, case, edit, device, tolerance = random_wide_case(seed)
    try:
        planned(scheduled(case, device, edit)[0], device)
    except Unsupported as refusal:
        pytest.skip(refusal.message)
    check(case, device, edit, tolerance=tolerance, global_races=True)


@pytest.mark.parametrize(
    ("device", "layout"),
    [
        (H100, "wgmma"),
        (SM_80, "mma"),
        (replace(H100, details={**H100.details, "portable": 1}), "mma"),
        (fitted(H100, architecture=100), "mma"),
    ],
)
def test_only_sm_90_itself_gets_the_new_instructions(device, layout):
    assert scheduled(product(4000, 4040, 4104), device)[0].schedule.layout == layout


def test_rows_that_tma_cannot_reach_keep_mma():
    assert scheduled(product(4096, 4096, 4100), H100)[0].schedule.layout == "mma"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (wide(m=128, n=128, k=64, warps=2), "4 or 8 warps"),
        (wide(m=128, n=128, k=64, cluster=2), "even number of tiles"),
        (wide(m=64, n=128, k=64, cluster=2, blocks=3), "multiple of the cluster"),
        (wide(m=128, n=128, k=256, stages=2), "bytes of shared memory"),
        (wide(m=128, n=128, k=64, overlap=1), "one product feeds another"),
        (edited("mma", options={"cluster": 2}), "unknown CUDA schedule option 'cluster'"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(edit, message):
    with pytest.raises(Unsupported, match=message):
        planned(scheduled(product(128, 128, 512), H100, edit)[0], H100)


@pytest.mark.slow
def test_a_compile_proves_the_ptx_of_its_wgmma_kernel(tmp_path):
    x, w, y = "tensor<250x256xbf16>", "tensor<256x512xbf16>", "tensor<250x512x"
    source = f"""func.func @main(%x: {x}, %w: {w}) -> {y}bf16> {{
      %zero = arith.constant dense<0.0> : {y}f32>
      %sums = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zero : {y}f32>) -> {y}f32>
      %y = arith.truncf %sums : {y}f32> to {y}bf16>
      return %y : {y}bf16>
    }}"""
    # On so small a device, so small a product is worth the new instructions.
    (device := tmp_path / "small.toml").write_text(
        'version = 1\nlike = "h100"\nprocessors = 2\ntensor_flops = 1e13'
    )
    symfuse.compile(
        source, target="sm_90", device=str(device), check=True, save_tuned=tmp_path / "tuned.mlir"
    )
    assert 'layout = "wgmma"' in (tmp_path / "tuned.mlir").read_text()
