"""Products of 8-bit integers and floats on tensor cores: right in the interpreter, and accepted by ptxas."""

import re
from dataclasses import replace

import numpy as np
import pytest

import symfuse
from support import cpu_runs
from support.cpu_kernels import Case, axes, define, direct, read
from support.cuda_kernels import H100
from support.cuda_runs import SM_80, check, edited, run
from symfuse.algebra import DType, apply, cast, const, reduce, state
from symfuse.ptx.plan import run_plan
from symfuse.runtime.hal import plan_of
from symfuse.sgraph.ir import Carry, Kernel, Loop
from symfuse.toolkit import assemble

F32, I32, I8, U8, E4M3, E5M2 = DType.F32, DType.I32, DType.I8, DType.U8, DType.F8E4M3, DType.F8E5M2


def product(rows, columns, depth, left, right, layout="nk", quantizes=False, **values):
    """Unsigned bytes are held as signed ones, as the importer has them."""
    m, n, k = axes(m=rows, n=columns, k=depth)
    wide = F32 if left.is_float else I32

    def factor(name, dtype, *subscripts):
        return cast(read(name, I8 if dtype is U8 else dtype, *subscripts, wide=dtype), wide)

    a = factor("a", left, m, k)
    if quantizes:
        a = cast(cast(apply("roundeven", read("a", F32, m, k) * 16), left), wide)
    total = reduce("sum", k, a * factor("b", right, *((n, k) if layout == "nk" else (k, n))))
    kept, store = state("total", (m, n), wide), define("y", wide, (m, n), total)
    loop = Loop(k, (Carry(kept, const(0, wide), kept + total, total),))
    return Case((Kernel((m, n), (loop,), (replace(store, term=kept),)),), (store,), values)


def extremes(case):
    arrays = cpu_runs.arguments(case)
    for array in (array for array in arrays if array.dtype == np.int8):
        array[::2] = np.random.default_rng(0).choice([-128, -1, 127], array[::2].shape)
    return arrays


def wide(**tiles):
    def edit(schedule):
        options = {"warps": 8 if tiles["m"] > 64 else 4, "stages": 3, "blocks": 2}
        return replace(schedule, layout="wgmma", tiles=tiles, options=options)

    return edit


MMA = edited("mma", m=32, n=32, k=64, options={"warps": 4, "stages": 2, "slices": 1})
FEW_ROWS = edited("mma", m=4, n=32, k=128, options={"warps": 2, "stages": 2, "slices": 1})
CASES = {
    "mma": (product(50, 70, 200, U8, I8), SM_80, MMA, "m16n8k32.row.col.s32.u8.s8"),
    "mma, few rows": (product(3, 70, 256, U8, I8), SM_80, FEW_ROWS, "m16n8k32.row.col.s32.s8.u8"),
    "mma, turned": (product("r", 64, 99, I8, I8, "kn", r=40), SM_80, MMA, "m16n8k32.row.col.s32.s8.s8"),
    "mma, quantizing": (product(64, 64, 128, I8, U8, quantizes=True), SM_80, MMA, "s32.s8.u8"),
    "fp8 before Hopper": (product(50, 70, 128, E4M3, E5M2), SM_80, MMA, "m16n8k16.row.col.f32.f16.f16"),
    "wgmma": (product(200, 136, 400, U8, I8), H100, wide(m=128, n=64, k=128), "m64n64k32.s32.u8.s8"),
    "wgmma, turned": (product(64, 64, 128, I8, I8, "kn"), H100, wide(m=64, n=64, k=64), "k32.s32.s8.s8"),
    "wgmma, quantizing": (
        product(128, 64, 96, I8, I8, quantizes=True),
        H100,
        wide(m=128, n=64, k=32),
        "k32.s32",
    ),
    "wgmma, fp8": (product(200, 136, 400, E4M3, E5M2), H100, wide(m=128, n=128, k=128), "k32.f32.e4m3.e5m2"),
    "wgmma, to fp8": (
        product(64, 64, 128, E4M3, E4M3, quantizes=True),
        H100,
        wide(m=64, n=64, k=64),
        "k32.f32",
    ),
}
QUICK = {"mma", "wgmma", "wgmma, fp8"}


@pytest.mark.cuda_toolkit
@pytest.mark.parametrize(
    "name", [pytest.param(it, marks=[pytest.mark.slow] * (it not in QUICK)) for it in CASES]
)
def test_right_clean_and_assembled(name):
    case, device, edit, instruction = CASES[name]
    arrays = extremes(case)
    if name.endswith("to fp8"):
        arrays[0] = arrays[0].astype(E4M3.numpy).astype(np.float32).clip(-1, 1)
    outcome = check(case, device, edit, arrays, global_races=True)
    assert instruction in outcome.ptx
    built = assemble(outcome.plan.ptx[0], "sm_90" if device is H100 else "sm_80")
    assert (built.spilled_bytes, built.complaints) == (0, [])


def layer(element, wide, body):
    """A product of `body`, which makes %left and %right of %p and %q."""
    a, b, y = f"tensor<256x512x{element}>", f"tensor<512x512x{element}>", f"tensor<256x512x{wide}>"
    add, multiply = ("addi", "muli") if wide == "i32" else ("addf", "mulf")
    maps = ", ".join(f"affine_map<(m, n, k) -> ({index})>" for index in ("m, k", "n, k", "m, n"))
    return f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
      %zero = arith.constant dense<{0 if wide == "i32" else 0.0}> : {y}
      %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%a, %b : {a}, {b}) outs(%zero : {y}) {{
        ^bb0(%p: {element}, %q: {element}, %total: {wide}):
          {body}
          %product = arith.{multiply} %left, %right : {wide}
          %sum = arith.{add} %total, %product : {wide}
          linalg.yield %sum : {wide}
      }} -> {y}
      return %y : {y}
    }}"""


CENTRED = """%unsigned = arith.extui %p : i8 to i32
    %offset = arith.constant 77 : i32
    %left = arith.subi %unsigned, %offset : i32
    %right = arith.extsi %q : i8 to i32"""
WIDENED = """%left = arith.extf %p : f8E4M3FN to f32
    %right = arith.extf %q : f8E4M3FN to f32"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "dtype", "instruction"),
    [
        ("sm_80", I8, "m16n8k32"),
        ("sm_90", I8, "k32.s32"),
        ("sm_80", E4M3, "f32.f16.f16"),
        ("sm_90", E4M3, "k32.f32.e4m3"),
    ],
)
def test_the_search_reaches_the_atoms(target, dtype, instruction):
    random = np.random.default_rng(0)
    a, b = (random.integers(-128, 128, (rows, 512)).astype(dtype.numpy) for rows in (256, 512))
    source = layer("i8", "i32", CENTRED) if dtype is I8 else layer(dtype, "f32", WIDENED)
    module = symfuse.compile(source, target=target, strict=True, iree_flags=["--compile-to=hal"])
    plan = plan_of(module.decode(), [a, b])
    assert re.search(instruction.replace(".s32", r"\S*\.s32"), "".join(plan.ptx))
    left = a.view(np.uint8) - 77.0 if dtype is I8 else a.astype(np.float64)
    np.testing.assert_array_equal(run_plan(plan, [a, b]).outputs[0], left @ b.astype(np.float64).T)


def conversions(dtype):
    """Every byte, and every value at which rounding changes, with its neighbours."""
    every = np.arange(256, dtype=np.uint8).view(dtype.numpy)
    finite = np.unique(every.astype(np.float32)[np.isfinite(every.astype(np.float32))])
    ends = finite[-1] + (finite[-1] - finite[-2]) / 2
    ties = np.array(
        [*finite, *(finite[1:] + finite[:-1]) / 2, ends, -ends, 1e30, -np.inf, np.nan], np.float32
    )
    values = np.concatenate(
        [ties, np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))]
    )
    (i,) = axes(i=len(values))
    stores = define("wide", F32, (i,), read("a", dtype, i)), define("narrow", dtype, (i,), read("b", F32, i))
    with np.errstate(all="ignore"):
        arrays = [np.resize(every, len(values)), values]
        return direct((i,), *stores), arrays, [arrays[0].astype(np.float32), values.astype(dtype.numpy)]


@pytest.mark.parametrize("dtype", [E4M3, E5M2], ids=str)
@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_conversions_of_8_bit_floats(dtype, target):
    case, arrays, expected = conversions(dtype)
    if target == "cpu":
        kernels = cpu_runs.scheduled(case)
        outputs = cpu_runs.Runner(case, kernels, cpu_runs.compiled(case, kernels), arrays).outputs()
    else:
        outputs = run(case, arrays=arrays).outputs
    for found, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(found.astype(np.float32), wanted.astype(np.float32))
