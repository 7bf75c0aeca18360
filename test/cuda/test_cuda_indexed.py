"""Top-k, scans, convolutions and gathers on CUDA, in the interpreter under the sanitizer."""

from contextlib import suppress

import numpy as np
import pytest

from support import indexed_kernels as kernels
from support.cpu_runs import arguments
from support.cuda_kernels import H100
from support.cuda_runs import check, compiled, edited, run, scheduled
from support.indexed_kernels import BF16, F32, I64, with_ties
from support.workloads import assert_right
from symfuse.errors import TooLarge
from symfuse.runtime.hal import plan_of
from symfuse.toolkit import assemble
from symfuse.tune import devices

slow = pytest.mark.slow


def read_bytes(outcome):
    return 32 * outcome.profiles[0].sectors_read.total()


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(it, marks=slow) for it in range(4, 200))])
def test_any_schedule_is_right_or_refused(seed):
    _, case, edit, arrays = kernels.random_case(seed)
    with suppress(TooLarge):
        check(case, edit=edit, arrays=arrays)


@pytest.mark.parametrize(
    ("case", "edit"),
    [
        (kernels.top_k(3, 3000, 50), edited(m=1, options={"warps": 4, "chunk_k": 1024})),
        (kernels.top_k("r", "c", 5, BF16, descending=False, r=7, c=70), None),
        pytest.param(kernels.top_k(5, 300, 256, I64, across=True), None, marks=slow),
    ],
)
def test_top_k_is_the_start_of_a_stable_sort(case, edit):
    (x,) = with_ties(case)
    best, places = check(case, edit=edit, arrays=[x]).outputs
    picked = np.take_along_axis(x if len(x) == len(places) else x.T, places, 1).astype(np.float64)
    is_zero = picked == 0
    assert (np.signbit(best.astype(np.float64)) == np.signbit(picked))[is_zero].all()


BEST_VALUES = """
func.func @main(%x: !torch.vtensor<[?,?],f32>) -> !torch.vtensor<[?,3],f32> {
  %k = torch.constant.int 3
  %dim = torch.constant.int 1
  %yes = torch.constant.bool true
  %best, %places = torch.aten.topk %x, %k, %dim, %yes, %yes : !torch.vtensor<[?,?],f32>, !torch.int,
    !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[?,3],f32>, !torch.vtensor<[?,3],si64>
  return %best : !torch.vtensor<[?,3],f32>
}"""


def test_a_top_k_whose_positions_go_unused_is_not_left_to_a_sort():
    build = assert_right(BEST_VALUES, "sm_80")
    assert build.kernels and b"vote.sync".hex().upper() in build.hal


def test_top_k_reads_its_row_once_and_most_tiles_take_no_round():
    case = kernels.top_k(1, 1 << 15, 2)
    outcome = check(case, edit=edited(options={"warps": 1, "chunk_k": 128}))
    assert read_bytes(outcome) == 4 << 15
    votes = [site.executions for site in outcome.profiles[0].sites.values() if "vote" in site.name]
    assert max(votes) == 256 and min(votes) < 32


@pytest.mark.parametrize("looped", [False, pytest.param(True, marks=slow)])
def test_a_long_running_sum_reads_once_and_loses_no_digits(looped):
    x = np.random.default_rng(0).random((1, 1 << 17), np.float32)
    edit = edited(options={"warps": 4, "chunk_n": 512}, **{"n": 512} if looped else {})
    outcome = run(kernels.running(*x.shape, looped=looped), edit=edit, arrays=[x])
    np.testing.assert_allclose(outcome.outputs[0], x.astype(np.float64).cumsum(1), rtol=3e-7)
    assert read_bytes(outcome) == x.nbytes


def test_a_running_product_keeps_its_range():
    x = np.array([[1e-30, 1, 1e30, 1e30]], np.float32)
    m, n, k = kernels.axes(m=1, n=4, k=4)
    product = kernels.scans.scan("prod", k, kernels.read("x", F32, m, k), kernels.index(n))
    (found,) = run(kernels.direct((m,), kernels.define("y", F32, (m, n), product)), arrays=[x]).outputs
    np.testing.assert_allclose(found, x.cumprod(1), rtol=1e-6)


@pytest.mark.parametrize("across", [True, pytest.param(False, marks=slow)])
def test_a_recurrence_reads_each_step_once_and_not_the_first_decay(across):
    case = kernels.recurrence(64, 96, looped=across, across=across)
    arrays = dict(zip((it.name for it in case.program.inputs), arguments(case)))
    (arrays["a"] if across else arrays["a"].T)[0] = np.nan
    # A thread that walks its own row in memory asks for each half of a sector.
    assert read_bytes(check(case, arrays=[*arrays.values()])) <= 2 * 64 * 96 * 4 * (2 - across)


@pytest.mark.parametrize("tokens", [90, pytest.param("t", marks=slow)])
def test_many_tokens_are_grouped_by_expert_and_read_its_weights_once(tokens):
    case = kernels.routed(tokens, 2, 128, 256, count=16, t=90)
    arrays = dict(zip((it.name for it in case.program.inputs), arguments(case)))
    arrays["ids"] %= 15
    outcome = check(case, edit=edited("mma", options={"regroup": 1}, t=32, n=64), arrays=[*arrays.values()])
    place = [it.name for it in case.kernels[0].inputs].index("w")
    assert 32 * outcome.profiles[0].sectors_read[f"binding {place}"] == arrays["w"][:15].nbytes


def test_the_tuner_groups_many_tokens_and_not_a_few():
    for tokens, is_grouped in ((2, False), (512, True)):
        (kernel,) = scheduled(kernels.routed(tokens, 8, 768, 2048, count=64))
        assert ("regroup" in kernel.schedule.options) == is_grouped


def test_a_convolution_is_one_pipeline_of_zero_filling_copies():
    options = {"warps": 4, "stages": 3, "slices": 1, "chunk_r": 1, "chunk_s": 1}
    edit = edited("mma", options=options, n=1, h=8, w=8, f=32, c=32)
    outcome = check(kernels.convolution(1, 8, 64, 32), edit=edit)
    (profile,) = outcome.profiles
    assert profile.tensor_core_instructions == 64 * 32 * 64 * 9 // (16 * 8 * 16)
    assert profile.loop_bank_conflicts == 0 and "ld.global" not in outcome.ptx
    # Of the 9 x 64 pixels that the taps cover, those in the padding are not read.
    assert read_bytes(outcome) == (22 * 22 + 9 * 32) * 64 * 2


@slow
@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(
    ("side", "channels", "stride"), [(56, 128, 2), (28, 256, 2), (14, 256, 1), (7, 512, 1)]
)
def test_the_tuner_leaves_a_convolution_enough_registers(side, channels, stride):
    case = kernels.convolution(16, side, channels, channels, stride=stride)
    for device, target in ((devices.load("a100"), "sm_80"), (H100, "sm_90")):
        (ptx,) = plan_of(compiled(case, scheduled(case, device), device)).ptx
        assert assemble(ptx, target).spilled_bytes == 0


def test_a_depth_that_each_step_walks_is_pipelined():
    edit = edited("mma", options={"warps": 4, "stages": 4, "chunk_k": 64}, m=8, n=64)
    outcome = check(kernels.head(8, 200, 320), edit=edit)
    assert "cp.async.wait_group 2" in outcome.ptx and "ld.global" not in outcome.ptx


def test_copies_through_an_index_stop_at_each_length_and_at_the_end_of_the_table():
    case = kernels.paged(3, 128, 16)
    arrays = dict(zip((it.name for it in case.program.inputs), arguments(case)))
    arrays["lengths"][:], arrays["table"][:] = (0, 40, 128), np.arange(48)[::-1].reshape(3, 16)
    edit = edited("mma", options={"warps": 1, "stages": 4, "slices": 1}, b=1, m=4, n=16)
    outcome = check(case, edit=edit, arrays=[*arrays.values()])
    place = [it.name for it in case.kernels[0].inputs].index("pages")
    assert outcome.profiles[0].sectors_read[f"binding {place}"] == 48 + 128
    assert "cp.async.cg" in outcome.ptx


@pytest.mark.parametrize(
    ("case", "tiles", "cluster"),
    [
        (kernels.convolution("s", 11, 72, 64, s=3), {"n": 2, "h": 4, "w": 8, "f": 64}, 1),
        pytest.param(
            kernels.convolution(4, 7, 64, 136, 5), {"n": 2, "h": 8, "w": 8, "f": 128}, 2, marks=slow
        ),
        pytest.param(kernels.convolution(1, 30, 32, 64), {"n": 1, "h": 1, "w": 32, "f": 64}, 2, marks=slow),
    ],
)
def test_on_hopper_a_window_is_a_box_that_may_leave_its_tensor(case, tiles, cluster):
    options = {
        "warps": 4,
        "stages": 3,
        "slices": 1,
        "blocks": 4,
        "cluster": cluster,
        "chunk_r": 1,
        "chunk_s": 1,
    }
    outcome = check(case, H100, edited("wgmma", options=options, c=64, **tiles))
    assert "wgmma.mma_async" in outcome.ptx and "cp.async.bulk.tensor.4d" in outcome.ptx
    assert "ld.global" not in outcome.ptx and "cp.async.cg" not in outcome.ptx
