"""The CUDA back end's PTX, run in the interpreter under the sanitizer and compared with float64."""

import math
from contextlib import suppress
from dataclasses import replace

import iree.compiler
import numpy as np
import pytest
from iree.compiler import ir

from support import cpu_kernels as kernels
from support.cpu_kernels import axes, define, direct, read
from support.cpu_runs import arguments, with_ties
from support.cuda_kernels import BF16, F16, F32, TF32, attention, narrow, random_case
from support.cuda_runs import FLAGS, SM_80, check, edited, planned, run, scheduled
from symfuse.algebra import OPERATORS, DType, Tensor, apply, index, reduce, select, state
from symfuse.algebra.evaluate import evaluate
from symfuse.cuda import atoms, pipeline
from symfuse.cuda.alignment import keep_aligned
from symfuse.cuda.backend import BACKEND
from symfuse.errors import TooLarge, Unsupported
from symfuse.ptx.plan import run_plan
from symfuse.runtime.hal import plan_of
from symfuse.sgraph.ir import Carry, Kernel, Loop, Schedule
from symfuse.tune import devices

PIPELINED = {"warps": 4, "stages": 3, "slices": 1}


def integers_in_pairs():
    case = kernels.integers()
    m, n = axes(m=6, n=22)
    packed = define("low", DType.I4, (m, n), read("a", DType.I8, m, n, wide=DType.I32) * 3)
    return [direct(case.kernels[0].grid, *case.definitions[:3]), direct((m, n), packed)]


def doubles():
    m, k = axes(m=5, k=70)
    x = read("x", DType.F64, m, k, wide=DType.F64)
    return direct((m,), define("y", DType.F64, (m,), reduce("sum", k, x * x) / reduce("max", k, x)))


QUICK = {
    "f64": doubles,
    "ragged f32 product": lambda: kernels.matmul(7, 50, 333),
    "norm and gate": lambda: narrow(kernels.normed_gate(8, 64, 256, BF16, "kn"), BF16),
    "low rank": lambda: narrow(kernels.low_rank(16, 64, 128, 16, F16), F16),
    "4-bit weights": lambda: narrow(kernels.quantized(4, 64, 256, DType.I4, 64), F16),
    "run-time softmax": lambda: kernels.softmax("r", "c", r=5, c=700),
    "split attention": lambda: attention(2, 4, 300, 32, F16, "position", split=True, position=200),
    "concatenation": lambda: kernels.concatenation(9, 24, 40, F16),
    "transposes": lambda: kernels.transposes(70, 96, F16),
    "odd indices": kernels.odd_indices,
    "integers": lambda: integers_in_pairs()[0],
    "4-bit stores": lambda: integers_in_pairs()[1],
    "nested reductions": lambda: kernels.nested_reductions(8, 700),
    "prefixes": lambda: kernels.prefixes(5, 40),
    "no rows": lambda: kernels.matmul("r", 16, 32, r=0),
    "no depth": lambda: kernels.matmul(4, 16, "d", F16, d=0),
}


@pytest.mark.parametrize("name", QUICK)
def test_values(name):
    check(QUICK[name](), tolerance=2e-3 if name == "4-bit weights" else 2e-5)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(it, marks=pytest.mark.slow) for it in range(4, 200))]
)
def test_any_schedule_is_right_or_refused(seed):
    _, case, edit, device, tolerance = random_case(seed)
    with suppress(TooLarge):
        check(case, device, edit, tolerance=tolerance)


@pytest.mark.parametrize("layout", ["nk", "kn"])
def test_16_bit_products_are_pipelined_on_tensor_cores_without_conflicts(layout):
    outcome = check(
        kernels.matmul(64, 128, 256, F16, layout), edit=edited("mma", options=PIPELINED, m=64, n=64, k=32)
    )
    for instruction in (
        "cp.async.cg",
        "cp.async.wait_group 1",
        "ldmatrix",
        "m16n8k16.row.col.f32.f16.f16.f32",
    ):
        assert instruction in outcome.ptx
    assert (".trans" in outcome.ptx) == (layout == "kn")
    (profile,) = outcome.profiles
    assert profile.bank_conflicts == 0
    assert profile.tensor_core_instructions == 64 * 128 * 256 // (16 * 8 * 16)


def test_a_new_atom_is_one_row(monkeypatch):
    shallow = atoms.Atom("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", 8, F16, F32, 90)
    monkeypatch.setattr(atoms, "ATOMS", [shallow, *atoms.ATOMS])
    assert shallow not in atoms.available(SM_80)
    outcome = check(kernels.matmul(32, 32, 64, F16), devices.load("h100"), edited("mma", m=32, n=32, k=32))
    assert outcome.profiles[0].tensor_core_instructions == 32 * 32 * 64 // (16 * 8 * 8)


@pytest.mark.parametrize(
    ("stages", "depth", "prologue", "step"),
    [
        (0, 256, "", "Compute Barrier"),
        (1, 256, "", "Barrier Role Role Commit Land Wait Barrier Compute"),
        (3, 256, "Role Role Commit Land " * 2, "Wait Barrier Role Role Commit Compute Land"),
        (3, 96, "Role Role Commit Land " * 3, "Wait Barrier Commit Compute Land"),
    ],
)
def test_a_pipeline_is_data(stages, depth, prologue, step):
    schedule = Schedule({"m": 8, "n": 64, "k": 32}, "mma", {"warps": 4, "stages": stages})
    plan = planned(replace(kernels.matmul(8, 64, depth, F16).kernels[0], schedule=schedule))
    ring = plan.pipelines[0]
    assert [type(action).__name__ for action in ring.prologue] == prologue.split()
    assert [type(action).__name__ for action in ring.step] == step.split()
    # The 8 x 32 tile of x is 32 vectors, which the first warp copies alone.
    roles = [action for action in (*ring.prologue, *ring.step) if isinstance(action, pipeline.Role)]
    assert {(role.copies[0].write.source.place.access.tensor.name, role.idle) for role in roles} == (
        {("x", 0b1100000), ("w", 0)} if stages else set()
    )


@pytest.mark.parametrize(
    ("case", "edit"),
    [
        (kernels.positions(3, "c", c=700), edited(m=1, options={"warps": 4, "chunk_n": 256})),
        *(
            pytest.param(kernels.positions(21, 37, dtype), edit, marks=pytest.mark.slow)
            for dtype in (F16, DType.I8)
            for edit in (None, edited(m=32, options={"warps": 8}), edited(m=4, options={"warps": 2}))
        ),
    ],
)
def test_argmax_takes_the_first_of_equals_and_nan_before_all(case, edit):
    check(case, edit=edit, arrays=with_ties(case))


def test_eight_rows_waste_no_tensor_core_work():
    outcome = check(kernels.matmul(8, 64, 256, F16), edit=edited("mma", options=PIPELINED, m=8, n=32, k=64))
    assert outcome.profiles[0].tensor_core_instructions == 8 * 64 * 256 // (16 * 8 * 16)


def test_f32_uses_tensor_cores_only_on_request():
    case, edit = kernels.matmul(32, 32, 64), edited("mma", options=PIPELINED, m=32, n=32, k=32)
    assert "mma" not in check(case, edit=edit).ptx
    assert "f32.tf32.tf32.f32" in check(case, TF32, edit, tolerance=2e-3).ptx


def test_causal_attention_skips_tiles_and_keeps_scores_in_registers():
    outcome = check(
        attention(1, 256, 256, 32, F16, "causal"), edit=edited("mma", options=PIPELINED, m=64, n=64)
    )
    tiles_visited = 1 + 2 + 3 + 4
    assert outcome.profiles[0].tensor_core_instructions == tiles_visited * 2 * 64 * 64 * 32 // (16 * 8 * 16)
    unmasked, masked = (
        step[: step.rindex("mma.sync")] for step in outcome.ptx.split("cp.async.wait_group")[1:]
    )
    assert "0fFF800000" not in unmasked and "0fFF800000" in masked
    for step in (unmasked, masked):
        assert "st.shared" not in step and step.count("bar.sync") == 1
    assert "atom" not in outcome.ptx and "\tred." not in outcome.ptx


def test_a_window_may_end_where_a_tensor_says():
    m, n = axes(m=4, n=256)
    last = index(Tensor("last", (), DType.I64)[()])
    total, kept = reduce("sum", n, select(n <= last, read("x", F32, m, n), 0)), state("kept", [m], F32)
    loop = Loop(n, (Carry(kept, kernels.ZERO, kept + total, total),), window=(index(0), last + 1))
    case = kernels.Case(
        (Kernel((m,), (loop,), (define("y", F32, (m,), kept),)),), (define("y", F32, (m,), total),)
    )
    for position, tiles_read in [(70, 3), (-5, 0), (1 << 40, 8)]:
        arrays = [np.array(position), arguments(case)[1]]
        (profile,) = check(case, edit=edited(m=4, n=32, options={"warps": 1}), arrays=arrays).profiles
        assert profile.sectors_read.total() == 1 + tiles_read * 4 * 4


def test_a_tile_size_changes_the_code():
    case = kernels.normed_gate(8, 64, 128)
    assert check(case, edit=edited(n=16, k=32)).ptx != check(case, edit=edited(n=16, k=64)).ptx


def test_masked_and_huge_scores_stay_finite_and_nan_spreads():
    case, edit = attention(1, 16, 40, 32, BF16, "added"), edited("mma", m=16, n=16, options={"warps": 1})
    arrays = dict(zip((it.name for it in case.program.inputs), arguments(case)))
    arrays["mask"][0, :32], arrays["mask"][1], arrays["mask"][2, 5] = -math.inf, -math.inf, math.nan
    arrays["q"][0, 3] *= 1e15
    (output,) = check(case, edit=edit, arrays=list(arrays.values())).outputs
    assert np.isnan(output[0].astype(np.float32)).all(axis=1).tolist() == [row in (1, 2) for row in range(16)]


def test_padding_never_reaches_a_reduction():
    m, n = axes(m=3, n=37)
    x = read("x", F32, m, n)
    totals = reduce("sum", n, 1 / x), reduce("max", n, -apply("abs", x)), reduce("prod", n, x)
    check(direct((m,), *(define(f"y{at}", F32, (m,), it) for at, it in enumerate(totals))))


def test_every_float_operator_on_ordinary_and_special_values():
    special = [0, -0.0, 1, -1, 0.5, 2.5, 1e-6, -1e-6, 20, -20, 80, -80, 3000, math.inf, -math.inf, math.nan]
    (n,) = axes(n=len(special) ** 2)
    operands = read("a", F32, n), read("b", F32, n)
    names = [name for name, it in OPERATORS.items() if it.mlir_float and it.arity < 3 and not it.compares]
    stores = [define(name, F32, (n,), apply(name, *operands[: OPERATORS[name].arity])) for name in names]
    case, arrays = (
        direct((n,), *stores),
        [it.ravel().astype(np.float32) for it in np.meshgrid(special, special)],
    )
    for name, found, wanted in zip(
        names, run(case, arrays=arrays).outputs, evaluate(case.program, arrays, exact=False)
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-36, err_msg=name)


def test_a_quotient_under_floor_is_rounded_exactly():
    (n,) = axes(n=256)
    case = direct((n,), define("y", F32, (n,), apply("floor", read("a", F32, n) / read("b", F32, n))))
    divisors = np.arange(1, 257, dtype=np.float32)
    outcome = run(case, arrays=[7 * divisors, divisors])
    assert (outcome.outputs[0] == 7).all() and "div.rn.f32" in outcome.ptx


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (edited(n=48), "the tile of n must be a power of two"),
        (edited(options={"warps": 3}), "warps must be a power of two"),
        (edited(options={"stages": 99}), "stages must be from 0 to 8"),
        (edited(options={"depth": 2}), "unknown CUDA schedule option 'depth'"),
        (edited("wmma"), "unknown CUDA layout 'wmma'"),
        (edited("wgmma"), "needs sm_90 itself"),
        (edited("mma", m=128, n=128, k=128, options={"stages": 8, "warps": 8}), "bytes of shared memory"),
        (edited("simt", m=512, n=512, options={"warps": 1}), "use smaller tiles"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(edit, message):
    (kernel,) = scheduled(kernels.matmul(512, 512, 4096, F16), edit=edit)
    with pytest.raises(Unsupported, match=message):
        planned(kernel)


def test_an_unscheduled_kernel_is_refused():
    with pytest.raises(Unsupported, match="no schedule"):
        BACKEND.lower(kernels.matmul(8, 8, 8).kernels[0], "kernel", SM_80)


SLICED = """
func.func @main(%a: tensor<80xf32>, %b: tensor<OFFSETxf32>) -> tensor<TOTALxf32> {
  %doubled = arith.addf %a, %a : tensor<80xf32>
  %part = tensor.extract_slice %doubled[OFFSET][64][1] : tensor<80xf32> to tensor<64xf32>
  %y = flow.dispatch @kernel_0::@kernel_0(%part) : (tensor<64xf32>) -> tensor<64xf32>
  %joined = tensor.concat dim(0) %b, %y : (tensor<OFFSETxf32>, tensor<64xf32>) -> tensor<TOTALxf32>
  return %joined : tensor<TOTALxf32>
}"""


@pytest.mark.parametrize(("offset", "barriers"), [(3, 2), (4, 0)])
def test_a_dispatch_between_slices_gets_aligned_bindings(offset, barriers):
    (n,) = axes(n=64)
    case = direct((n,), define("y", F32, (n,), read("x", F32, n) + 1))
    kernel = replace(case.kernels[0], schedule=Schedule({"n": 64}, "simt", {"warps": 1}))
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            BACKEND.lower(kernel, "kernel_0", SM_80)
        function = SLICED.replace("OFFSET", str(offset)).replace("TOTAL", str(offset + 64))
        module = ir.Module.parse(module.body.operations[0].get_asm(use_local_scope=True) + function)
        keep_aligned(module, {"kernel_0"})
        text = str(module)
    assert text.count("util.optimization_barrier") == barriers
    hal = iree.compiler.compile_str(text, extra_args=[*FLAGS, "--compile-to=hal"], output_format="mlir-text")
    a, b = np.arange(80, dtype=np.float32), np.ones(offset, np.float32)
    (joined,) = run_plan(plan_of(hal.decode()), [a, b]).outputs
    np.testing.assert_array_equal(joined, [*b, *(2 * a[offset : offset + 64] + 1)])


TARGET = """#hal.device.target<"cuda", [#hal.executable.target<"cuda", "cuda-nvptx-fb", {
    iree_codegen.target_info = #iree_gpu.target<arch = "sm_89", features = "+ptx78", wgp = <compute = fp32,
    storage = b32, subgroup = shuffle, subgroup_size_choices = [32], max_workgroup_sizes = [1024, 1024, 1024],
    max_thread_count_per_workgroup = 1024, max_workgroup_memory_bytes = 101376,
    max_workgroup_counts = [65535, 65535, 65535]>>}>]> : !hal.device"""


@pytest.mark.parametrize(
    "text",
    [
        f"util.global private @device = {TARGET}",
        f"module attributes {{hal.device.targets = [{TARGET}]}} {{}}",
    ],
)
def test_retargeting_only_raises_the_target(text):
    with ir.Context():
        module = ir.Module.parse(text)
        before = str(module)
        BACKEND.retarget(module, SM_80)
        assert str(module) == before
        BACKEND.retarget(module, devices.load("h100"))
        raised = before.replace("sm_89", "sm_90a").replace("ptx78", "ptx85")
        assert str(module) == raised.replace("101376", "232448")


def test_tanh_keeps_its_digits_everywhere():
    sizes = np.concatenate([np.geomspace(1e-38, 1e38, 500), np.linspace(0, 10, 1500), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    (i,) = kernels.axes(i=len(x))
    case = kernels.direct((i,), kernels.define("y", F32, (i,), apply("tanh", kernels.read("x", F32, i))))
    (found,) = run(case, arrays=[x]).outputs
    np.testing.assert_allclose(found, np.tanh(x.astype(np.float64)), rtol=5e-7)
    assert (np.signbit(found) == np.signbit(x)).all()
