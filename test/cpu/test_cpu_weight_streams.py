"""Products of few rows with large weights: several runs at once, packed 4-bit values, and scales by group."""

from dataclasses import replace

import numpy as np
import pytest

from support import cpu_kernels as kernels
from support import cpu_runs as runs
from support import cuda_runs
from symfuse.algebra import DType, Tensor, apply, cast, reduce, select
from symfuse.cpu.hardware import with_atoms
from symfuse.lower import standalone
from symfuse.tile.build import build

F32, I32, I8 = DType.F32, DType.I32, DType.I8


def shifted(byte, count):
    return apply("shr", byte, count)


# From a byte, widened without its sign, and 0 or 1: a weight, and the type of the load that gives it.
SPELLINGS = {
    "choice": (lambda byte, half: select(half < 1, byte & 15, shifted(byte, 4)) - 8, DType.U4),
    "shift": (lambda byte, half: shifted(byte, cast(4 * half, I32)) & 15, DType.U4),
    "signed": (lambda byte, half: shifted(apply("shl", byte, cast(28 - 4 * half, I32)), 28), DType.I4),
    "high first": (lambda byte, half: select(half < 1, shifted(byte, 4), byte & 15), I8),
    "three bits": (lambda byte, half: shifted(byte, cast(4 * half, I32)) & 7, I8),
}


def packed(spelling, rows=1, columns=1001, depth=320):
    m, n, k = kernels.axes(m=rows, n=columns, k=depth)
    byte = cast(cast(Tensor("w", (columns, depth // 32, 16), I8)[n, k // 32, k % 32 // 2], DType.U8), I32)
    weight = (
        cast(SPELLINGS[spelling][0](byte, k % 2), F32)
        * Tensor("scale", (columns, depth // 32), F32)[n, k // 32]
    )
    dot = reduce("sum", k, kernels.read("x", F32, m, k) * weight)
    return kernels.summed((m, n), [[dot]], kernels.define("y", F32, (m, n), dot))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_two_values_in_a_byte(spelling):
    case = packed(spelling)
    assert build(case.kernels[0]).inputs[1].dtype is SPELLINGS[spelling][1]
    runs.check(case)


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["choice", "signed"])
def test_two_values_in_a_byte_on_a_gpu(spelling):
    cuda_runs.check(packed(spelling, 3, 40, 128))


def test_a_tensor_that_is_also_read_as_bytes_stays_as_it_is():
    (kernel,) = packed("shift").kernels
    (store,), n = kernel.stores, kernel.grid[1]
    kernel = replace(kernel, stores=(replace(store, term=store.term + cast(kernel.inputs[1][n, 0, 0], F32)),))
    assert build(kernel).inputs == kernel.inputs


@pytest.mark.parametrize("dtype", [DType.U4, DType.I4])
@pytest.mark.parametrize("columns", [64, 37])
def test_every_value_of_four_bits_is_converted_exactly(dtype, columns):
    m, n = kernels.axes(m=6, n=columns)
    levels = kernels.read("w", dtype, m, n, wide=I32)
    wrapped = cast(cast(levels + 125, I8), F32)
    case = kernels.direct(
        (m, n), kernels.define("y", F32, (m, n), cast(levels - 8, F32) + 1024 * wrapped + cast(levels, F32))
    )
    runs.check(
        case, arrays=[(np.arange(6 * columns) % 16 + dtype.limits[0]).reshape(6, -1).astype(dtype.numpy)]
    )


@pytest.mark.parametrize(("cpu", "converts"), [("skylake-avx512", False), ("haswell", True)])
def test_avx512_looks_up_four_bits_in_a_register(cpu, converts, tmp_path):
    case = packed("signed")
    dump = [f"--iree-hal-dump-executable-intermediates-to={tmp_path}"]
    runs.compiled(case, runs.scheduled(case, cpu), cpu, dump)
    (assembly,) = tmp_path.glob("*.s")
    assert ("vcvtdq2ps" in assembly.read_text()) == converts


def test_a_device_file_with_16_lanes_brings_no_avx512_to_another_target():
    case, device = packed("choice"), with_atoms(runs.device("znver4"), "haswell", "+avx2")
    text = standalone.module_text(
        runs.scheduled(case, "znver4"), case.program.inputs, case.program.outputs, device
    )
    assert "vector<16xf32>" in text and "avx512" not in text


STREAMS = {
    "bf16": kernels.matmul(3, 333, 270, DType.BF16),
    "run-time columns": kernels.matmul(1, "N", 600, N=203),
    "int8 in groups": kernels.quantized(2, 470, 300, I8, 16),
}


@pytest.mark.parametrize(
    "tiles", [{"n": 23, "k": 288}, pytest.param({"n": 64, "k": 264}, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", STREAMS)
def test_runs_of_any_length(name, tiles):
    def edit(schedule):
        return replace(schedule, layout="lanes", tiles={**schedule.tiles, **tiles})

    runs.check(STREAMS[name], edit=edit)
