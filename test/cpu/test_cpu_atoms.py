"""Contractions on dot-product instructions. Those that this machine lacks run by their documented meaning."""

import re
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

import symfuse
from support import cpu_runs as runs
from support.cpu_kernels import Case, axes, define, direct, read
from symfuse.algebra import DType, Tensor, apply, cast, const, reduce, select, state
from symfuse.algebra import replace as substituted
from symfuse.cpu import atoms, dots, vectors
from symfuse.cpu.plan import Fold, Strategy, flattened
from symfuse.cpu.planner import plan
from symfuse.cpu.ranker import rank
from symfuse.cpu.space import strategies
from symfuse.errors import Unsupported
from symfuse.lower import builder, standalone
from symfuse.sgraph.ir import Carry, Kernel, Loop, Schedule
from symfuse.tile.build import build

F32, BF16, I32, I8, U8 = DType.F32, DType.BF16, DType.I32, DType.I8, DType.U8
# A processor that has each atom.
HOMES = {
    "vpdpbusd": ["cascadelake", "alderlake"],
    "vpdpwssd": ["znver4", "alderlake"],
    "vpdpbssd": ["sierraforest"],
    "vpmaddubsw": ["haswell", "skylake-avx512"],
    "vpmaddwd": ["x86-64", "haswell", "skylake-avx512"],
    "vdpbf16ps": ["znver4"],
    "sdot": ["neoverse-n1"],
    "udot": ["neoverse-n1"],
    "usdot": ["neoverse-v1"],
}


def documented(name, result, *operands):
    """What the makers' manuals say that each intrinsic computes, in plain vector arithmetic."""
    *total, a, b = operands
    signs = {"ub": (U8, I8), "dpbus": (U8, I8), "usdot": (U8, I8), "udot": (U8, U8), "dpbss": (I8, I8)}
    signs |= {"sdot": (I8, I8), "bf16": (BF16, BF16), "": (DType.I16, DType.I16)}
    types = next(pair for part, pair in signs.items() if part in name)

    def widened(value, dtype):
        if dtype is BF16:
            return builder.bitcast(builder.cast(builder.bitcast(value, DType.U16), DType.U32) << 16, F32)
        return builder.cast(builder.bitcast(value, dtype), I32)

    products = builder.fenced if types[0] is BF16 else lambda value: value
    products = products(widened(a, types[0]) * widened(b, types[1]))
    count = products.shape[0]
    group = count // result.shape[0]
    parts = [vectors.shuffle(products, products, range(at, count, group)) for at in reversed(range(group))]
    found = sum([*total, *parts][1:], [*total, *parts][0])
    if result.dtype is DType.I16:
        found = builder.cast(
            builder.apply("maximum", builder.apply("minimum", found, 32767), -32768), DType.I16
        )
    return found


def product(atom, rows, columns, depth, layouts="mk nk", looped=True, **values):
    """A product whose factors fill the atom's types. Those for 16 bits are bytes less a zero point."""
    m, n, k = axes(m=rows, n=columns, k=depth)
    named = {"m": m, "n": n, "k": k}

    def factor(name, dtype, layout, own):
        subscripts = [named[letter] for letter in layout]
        if dtype is BF16:
            return read(name, dtype, *subscripts)
        if dtype is DType.I16:
            return read(name, U8, *subscripts, wide=I32) - read(f"{name}_zero", I8, own, wide=I32)
        value = read(name, dtype, *subscripts, wide=dtype)
        if atom.limit and dtype is I8:
            value = apply("maximum", apply("minimum", value, 64), -64)
        return cast(value, I32)

    a, b = map(factor, "ab", atom.operands, layouts.split(), (m, n))
    total = reduce("sum", k, a * b)
    store = define("y", total.dtype, (m, n), total)
    if not looped:
        return direct((m, n), store, **values)
    kept = state("total", (m, n), total.dtype)
    loop = Loop(k, (Carry(kept, const(0, total.dtype), kept + total, total),))
    final = replace(store, term=substituted(store.term, {total: kept}))
    return Case((Kernel((m, n), (loop,), (final,)),), (store,), values)


def extremes(case, seed):
    """Half of the elements are at an end of their type, and so are all of the first rows and columns."""
    random, arrays = np.random.default_rng(seed), runs.arguments(case)
    for array, tensor in zip(arrays, case.program.inputs):
        if tensor.dtype.is_integer:
            ends = tensor.dtype.limits
            array[...] = np.where(random.random(array.shape) < 0.5, random.choice(ends, array.shape), array)
            array[0] = array[..., 0] = max(ends, key=abs)
    return arrays


def folds_on_atoms(kernel):
    schedule = kernel.schedule
    strategy = Strategy.of(schedule.layout, schedule.options)
    steps = flattened(plan(build(kernel, strategy.chunk), strategy).steps)
    return [step.atom.name for step in steps if isinstance(step, Fold) and step.atom]


def run(case, kernel, device, seed=0):
    text = standalone.module_text([kernel], case.program.inputs, case.program.outputs, device)
    binary = runs.iree.compiler.compile_str(text, extra_args=runs.flags("host"))
    arrays = extremes(case, seed)
    runs.assert_right(case, runs.Runner(case, [kernel], binary, arrays).outputs(), arrays)


def check_any_schedule(name, seed, monkeypatch):
    random, atom, device = Random(f"{name} {seed}"), atoms.ATOMS[name], runs.device()
    if atom.dot not in device.dots:
        monkeypatch.setattr(atoms, "intrinsic", documented)
        device = replace(runs.device(random.choice(HOMES[name])), block_bytes=device.block_bytes)
    sizes = {
        "M": random.choice([1, 5, 19, 32]),
        "N": random.choice([7, 48, 70]),
        "K": random.choice([3, 64, 135]),
    }
    extents = [random.choice([letter, size, size]) for letter, size in sizes.items()]
    layouts = f"{random.choice(['mk', 'mk', 'km'])} {random.choice(['nk', 'kn'])}"
    case = product(atom, *extents, layouts, random.random() < 0.7, **sizes)
    (kernel,) = case.kernels
    strategy = random.choice(strategies(build(kernel), random.choice([256, 24]), [(name,)]))
    tiles = {axis.name: random.choice([1, 3, 8, 16, 21, 32, 64]) for axis in build(kernel).tiled}
    kernel = replace(kernel, schedule=Schedule(tiles, strategy.layout, strategy.options))
    assert folds_on_atoms(kernel) == [name]
    run(case, kernel, device, seed)


@pytest.mark.parametrize("name", atoms.ATOMS)
@pytest.mark.parametrize("seed", range(1))
def test_an_atom_is_exact_under_any_schedule(name, seed, monkeypatch):
    check_any_schedule(name, seed, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("name", atoms.ATOMS)
@pytest.mark.parametrize("seed", range(1, 13))
def test_an_atom_is_exact_under_many_schedules(name, seed, monkeypatch):
    check_any_schedule(name, seed, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_convolution_is_exact_under_any_schedule(seed):
    random = Random(seed)
    stride, taps, channels = random.choice([1, 2]), random.choice([2, 3]), random.choice([5, 16, 37])
    o, h, w, c, r, s = axes(o=20, h=5, w=19, c=channels, r=taps, s=taps)
    y, x = stride * h + r - 1, stride * w + s - 1
    at = random.choice(
        [((c, y, x), (channels, 5 * stride, 19 * stride)), ((y, x, c), (5 * stride, 19 * stride, channels))]
    )
    inside = (y >= 0) & (y < 5 * stride) & (x >= 0) & (x < 19 * stride)
    pixel = select(inside, cast(Tensor("image", at[1], U8)[at[0]], I32) - 7, 0)
    total = reduce(
        "sum", c, reduce("sum", r, reduce("sum", s, pixel * read("filters", I8, o, c, r, s, wide=I32)))
    )
    case = direct((o, h, w), define("y", I32, random.choice([(o, h, w), (h, w, o)]), total))
    (kernel,), device = case.kernels, runs.device()
    strategy = random.choice(
        strategies(build(kernel), random.choice([256, 12]), dots.choices(build(kernel), device)[:1])
    )
    tiles = {name: random.choice([1, 3, 8, 16, 21]) for name in "ohw"}
    kernel = replace(kernel, schedule=Schedule(tiles, strategy.layout, strategy.options))
    assert folds_on_atoms(kernel) == list(strategy.atoms)
    run(case, kernel, device, seed)


@pytest.mark.parametrize(("name", "cpu"), [(name, cpu) for name, cpus in HOMES.items() for cpu in cpus])
def test_the_tuner_picks_the_atom_and_llvm_emits_its_instruction(name, cpu, tmp_path):
    case = product(atoms.ATOMS[name], 64, 64, 256)
    (kernel,) = kernels = runs.scheduled(case, cpu)
    assert folds_on_atoms(kernel) == [name]
    runs.compiled(case, kernels, cpu, [f"--iree-hal-dump-executable-intermediates-to={tmp_path}"])
    (assembly,) = tmp_path.glob("*.s")
    assert re.search(rf"\bv?{name.removeprefix('v')}\b", assembly.read_text())


def test_bytes_that_could_saturate_take_the_wider_atom():
    program = build(product(atoms.ATOMS["vpdpbusd"], 8, 8, 64).kernels[0])
    assert dots.choices(program, runs.device("haswell")) == [("vpmaddwd",), ()]


def test_a_sum_wraps_as_the_source_does():
    m, n, k = axes(m=2, n=9, k=70_000)
    total = reduce("sum", k, read("a", U8, m, k, wide=I32) * read("b", I8, n, k, wide=I32))
    case = direct((m, n), define("y", I32, (m, n), total))
    (kernel,) = case.kernels
    assert 255 * 128 * k.extent > 2**31
    run(case, replace(kernel, schedule=rank(kernel, runs.device(), {}, 1).schedules[0]), runs.device())


def test_an_atom_that_the_target_lacks_is_refused():
    case = product(atoms.ATOMS["vpdpbusd"], 64, 64, 256)
    with pytest.raises(Unsupported, match="the atom vpdpbusd, which the target haswell lacks"):
        runs.compiled(case, runs.scheduled(case, "cascadelake"), "haswell")


@pytest.mark.slow
def test_a_bf16_model_takes_the_dot_product_only_where_there_is_one(tmp_path):
    source = Path(__file__).parents[2] / "benchmarks/small/swiglu_even.torch.bf16.mlir"
    for cpu, expected in (("znver4", {"vdpbf16ps"}), ("znver3", set())):
        flags = [f"--iree-llvmcpu-target-cpu={cpu}"]
        symfuse.compile(source, iree_flags=flags, save_tuned=tmp_path / "tuned.mlir", strict=True)
        assert set(re.findall(r'atoms = "(\w+)"', (tmp_path / "tuned.mlir").read_text())) == expected
