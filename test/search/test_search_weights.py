"""What weights alone decide is computed once, where that is worth its memory."""

import pytest

from fuzz import layers as nn
from fuzz import trial
from fuzz.builder import Builder, Dim
from fuzz.reference import disagreement
from support.programs import optimized, program
from symfuse.algebra import Axis, DType, Tensor, cast, reduce
from symfuse.sgraph import dialect
from symfuse.sgraph.once import added_bytes

K, H, N = Axis("k", 512), Axis("h", 2048), Axis("n", 640)


def weight(name, *axes, dtype=DType.F32):
    return Tensor(name, tuple(axis.extent for axis in axes), dtype, constant=True)[axes]


def kept_bytes(rows, operand, columns=N):
    m = Axis("m", rows)
    x = Tensor("x", (rows, K.extent), DType.F32)[m, K]
    (family,) = optimized(program((m, columns), operand(x)), "avx2").families
    return added_bytes(family.kernels)


def test_two_projections_are_joined_only_if_the_result_is_smaller():
    def joined(inner):
        return lambda x: reduce(
            "sum", inner, reduce("sum", K, x * weight("a", inner, K)) * weight("b", N, inner)
        )

    assert kept_bytes(4, joined(H)) == 4 * K.extent * N.extent
    assert kept_bytes(4, joined(Axis("r", 16))) == 0


def test_narrow_weights_are_not_kept_wide():
    def dequantized(x):
        return reduce("sum", K, x * (cast(weight("w", N, K, dtype=DType.I8), DType.F32) * weight("s", K)))

    assert kept_bytes(256, dequantized) == 0


def test_a_gain_that_saves_little_is_not_worth_a_second_copy():
    assert kept_bytes(1, lambda x: reduce("sum", K, x * weight("g", K) * weight("w", H, K)), H) == 0


def test_the_derivation_passes_through_text():
    m = Axis("m", 8)
    x = Tensor("x", (8, K.extent), DType.F32)[m, K]
    region = optimized(
        program((m, N), reduce("sum", K, x * weight("a", N, K)) + reduce("sum", K, x * weight("b", N, K)))
    )
    again = dialect.from_text(dialect.to_text(region))
    assert [step.rules for step in region.families[0].steps] == [("factor",)]
    assert (again.families[0].steps, again.steps) == (region.families[0].steps, region.steps)


@pytest.mark.parametrize(("target", "dynamic"), [("cpu", True), ("sm_90", False)])
def test_joined_projections_run_right(target, dynamic):
    b = Builder(0)
    x = b.normal([Dim(40, dynamic), Dim(64)], "f32")
    for shape in ((512, 64), (32, 512)):
        w, bias = (
            b.constant(list(map(Dim, own)), "f32", b.random.normal(0, 0.1, own)) for own in (shape, shape[:1])
        )
        x = nn.binary(b, "addf", nn.project(b, x, w, transposed=True), bias)
    text, arrays = b.function([x])
    module, report = trial.superoptimize(text, target)
    assert not disagreement(trial.call(module, target, arrays)[0], x.numbers)
    (region,) = report["regions"]
    assert region["cost"]["kept_bytes"] >= 4 * 64 * 32 and report["totals"]["kernels"] == 1
    assert 10 * region["cost"]["after"]["flops"] < region["cost"]["before"]["flops"]
    assert "reassociate" in region["families"][-1]["steps"][0]["rules"]
