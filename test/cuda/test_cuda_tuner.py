"""The CUDA tuner: what it prunes and picks, and its estimates against the interpreter and ptxas."""

import math

import numpy as np
import pytest

from support import cpu_kernels as kernels
from support.cpu_kernels import axes, define, direct
from support.cpu_runs import shape_of
from support.cuda_kernels import BF16, F16, F32, TF32, attention, narrow
from support.cuda_runs import SM_80, compiled, planned, run, scheduled
from symfuse.algebra import Axis, const, reduce, size, state
from symfuse.cuda import atoms, model, registers
from symfuse.cuda.candidates import Candidates
from symfuse.cuda.ranker import rank, tile
from symfuse.cuda.work import WorkSummary
from symfuse.errors import Unsupported
from symfuse.runtime.hal import plan_of
from symfuse.sgraph.ir import Carry, Kernel, Loop
from symfuse.toolkit import assemble
from symfuse.tune import devices

H100 = devices.load("h100")


def best(case, device=H100):
    return scheduled(case, device)[0].schedule


def seconds(case, device=H100):
    return sum(kernel.schedule.predicted_seconds for kernel in scheduled(case, device))


def blocks(kernel):
    return math.prod(-(-axis.extent // kernel.schedule.tiles[axis.name]) for axis in kernel.grid)


def test_a_ranking_is_ordered_explained_and_repeatable():
    (kernel,) = kernels.matmul(512, 4096, 4096, F16).kernels
    ranking = rank(kernel, H100, {}, 5)
    times = [schedule.predicted_seconds for schedule in ranking.schedules]
    assert len(times) == 5 and times == sorted(times)
    assert list(ranking.funnel) == ["space", "valid", "distinct", "efficient"]
    space, valid, distinct, efficient = ranking.funnel.values()
    assert space > valid > distinct > efficient > 5
    assert {"launch", "device memory", "L2", "tensor cores", "exposed latency"} <= set(ranking.explanation)
    assert max(ranking.explanation.values()) < times[0]
    assert rank(kernel, H100, {}, 5) == ranking


@pytest.mark.parametrize("name", devices.names())
def test_few_rows_stream_on_nearly_all_multiprocessors(name):
    device = devices.load(name)
    (kernel,) = scheduled(kernels.matmul(8, 4096, 4096, F16), device)
    assert kernel.schedule.layout == "mma" and kernel.schedule.options["stages"] >= 3
    assert blocks(kernel) >= 0.9 * device.processors
    floor = 2 * 4096 * 4096 / device.memory_bandwidth
    assert floor < kernel.schedule.predicted_seconds < 1.6 * floor + device.launch_seconds


def test_a_large_product_gets_large_tiles_in_groups():
    schedule = best(kernels.matmul(4096, 4096, 4096, BF16))
    assert schedule.layout == "wgmma" and min(schedule.tiles["m"], schedule.tiles["n"]) >= 128
    assert schedule.options["group"] > 1


def test_tf32_is_used_only_on_request():
    case = kernels.matmul(1024, 1024, 1024)
    assert (best(case, SM_80).layout, best(case, TF32).layout) == ("simt", "mma")


def test_a_split_pays_only_where_blocks_are_few():
    def gain(heads):
        whole, split = (attention(heads, 8, 4096, 128, F16, split=it) for it in (False, True))
        return seconds(whole) / seconds(split)

    assert gain(2) > 2 and gain(512) < 1


def test_typical_sizes_steer_the_tiles():
    few, many = (best(kernels.matmul("r", 4096, 4096, F16, r=rows)) for rows in (1, 2048))
    assert few.tiles["m"] == 1 and many.tiles["m"] >= 64


def test_a_state_that_no_block_can_hold_is_refused():
    k, e = Axis("k", 64), Axis("e", 60000)
    total, kept = reduce("sum", k, kernels.read("x", F32, k, e)), state("kept", [e], F32)
    loop = Loop(k, (Carry(kept, const(0, F32), kept + total, total),))
    with pytest.raises(Unsupported, match="no tiles fit"):
        rank(Kernel((), (loop,), (define("y", F32, (e,), kept),)), H100, {}, 1)


def test_many_axes_are_tuned_without_listing_their_space():
    grid = axes(a=6, b=30, c=50, d=64, e=64, f=64)
    ranking = rank(
        direct(grid, define("y", F16, grid, kernels.read("x", F16, *grid[::-1]))).kernels[0], H100, {}, 1
    )
    assert ranking.funnel["space"] > 10**9 and ranking.funnel["efficient"] < 10**6
    assert (
        min(
            ranking.schedules[0].tiles["a"] * ranking.schedules[0].tiles["b"], ranking.schedules[0].tiles["f"]
        )
        >= 8
    )


TRAFFIC = {
    "projection": lambda: narrow(kernels.normed_gate(8, 512, 1024, F16), F16),
    "product": lambda: kernels.matmul(256, 256, 256, F16, "kn"),
    "softmax": lambda: kernels.softmax(64, 2048),
    "decoding": lambda: attention(2, 8, 1024, 64, F16, split=True),
    "causal": lambda: attention(2, 512, 512, 64, F16, "causal"),
    "f32 low rank": lambda: kernels.low_rank(16, 512, 512, 16),
}


@pytest.mark.parametrize(
    "name",
    [it if it in ("projection", "decoding") else pytest.param(it, marks=pytest.mark.slow) for it in TRAFFIC],
)
def test_modelled_traffic_matches_the_interpreters_count(name):
    case = TRAFFIC[name]()
    outcome = run(case, H100)
    kernel = outcome.kernels[0]
    schedule, sizes = kernel.schedule, planned(kernel, H100).space.sizes
    choices = {**sizes, **schedule.options, "parts": schedule.parts, "mma": schedule.layout == "mma"}
    one = Candidates(
        WorkSummary(tile(kernel), {}, atoms.available(H100)),
        {key: np.array([float(it)]) for key, it in choices.items()},
    )
    counted = 32 * sum(outcome.profiles[0].sectors_read.values())
    assert model.predict(one, H100).loaded_bytes[0] == pytest.approx(counted, rel=0.1)


LARGE = {
    "product": lambda: kernels.matmul(4096, 4096, 4096, F16),
    "f32 product": lambda: kernels.matmul(2048, 2048, 2048),
    "ragged product": lambda: kernels.matmul(1000, 1000, 333, F16),
    "run-time rows": lambda: kernels.matmul("r", 4096, 4096, BF16, "kn", r=512),
    "gated projection": lambda: narrow(kernels.normed_gate(2048, 4096, 4096, F16), F16),
    "softmax": lambda: kernels.softmax(4096, 4096, F16),
    "prefill": lambda: attention(32, 4096, 4096, 128, F16, "causal"),
    "run-time prefill": lambda: attention(8, "r", size("c"), 128, BF16, "causal", r=2048, c=2048),
    "f32 prefill": lambda: attention(8, 1024, 1024, 64, F32, "causal"),
    "batched decoding": lambda: attention(256, 4, 4096, 128, F16),
}


@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(
    ("name", "device"),
    [
        pytest.param(
            name, device, id=f"{name}-{device.name}", marks=[] if name == "product" else pytest.mark.slow
        )
        for name in LARGE
        for device in (SM_80, H100)
    ],
)
def test_estimated_registers_match_ptxas_and_nothing_spills(name, device):
    case = LARGE[name]()
    (kernel,) = scheduled(case, device)
    shapes = [tuple(shape_of(tensor, case.values)) for tensor in case.program.inputs]
    (ptx,) = plan_of(compiled(case, [kernel], device), shapes).ptx
    built = assemble(ptx, f"sm_{device.details['architecture']}")
    assert (built.spilled_bytes, built.complaints) == (0, [])
    if kernel.schedule.layout == "wgmma":  # ptxas tells only what a thread starts with.
        return
    assert registers.estimate(planned(kernel, device)) == pytest.approx(built.registers, rel=0.25, abs=16)
