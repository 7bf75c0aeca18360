"""Cost decides what stays stored: across regions, reshapes and IREE's ops, and for each class of sizes."""

import pytest

from fuzz import layers as nn
from fuzz import trial
from fuzz.builder import Builder, Dim
from fuzz.reference import disagreement
from support.programs import optimized, program, tensor
from symfuse.algebra import Axis, Definition, DType, Program, Tensor, apply, reduce, size, tensors_of
from symfuse.search.boundaries import settled
from symfuse.search.work import Extents, reductions

M, N, K = Axis("m", 64), Axis("n", 80), Axis("k", 112)
KEYS = Tensor("keys", (64, 80), DType.F32)
PROJECTION = Definition(KEYS, (M, N), reduce("sum", K, tensor("a", M, K) * tensor("b", K, N)))


def after_the_projection(*users):
    definitions = [
        Definition(Tensor(f"y{place}", (axis.extent,), DType.F32), (axis,), term)
        for place, (axis, term) in enumerate(users)
    ]
    inputs = [own for own in tensors_of(PROJECTION.term, *(term for _, term in users)) if own != KEYS]
    whole = Program(tuple(inputs), (PROJECTION, *definitions), tuple(own.tensor for own in definitions))
    return [definition.tensor.shape for definition in settled(whole).program.definitions[: -len(users)]]


@pytest.mark.parametrize(("queries", "stored"), [(1, []), (512, [(64, 80)])])
def test_a_projection_is_absorbed_only_where_that_pays(queries, stored):
    query = Axis("i", queries)
    scores = reduce("sum", N, tensor("q", query, N) * KEYS[M, N])
    assert after_the_projection((query, reduce("sum", M, apply("exp", scores)))) == stored


def test_a_projection_goes_into_several_pools():
    assert not after_the_projection((N, reduce("sum", M, KEYS[M, N])), (M, reduce("sum", N, KEYS[M, N])))


def test_a_sum_that_two_users_compare_is_computed_once():
    row, highest = KEYS[3, N], reduce("max", N, KEYS[3, N])
    assert after_the_projection((N, row - highest), (N, row * highest)) == [(1, 80)]
    users = (N, row - highest), (N, row * highest), (N, reduce("sum", M, KEYS[M, N]))
    assert after_the_projection(*users) == [(64, 80)]


def test_each_class_of_sizes_gets_its_own_order():
    rows, inner, wide = Axis("m", size("n0")), Axis("j", 1024), Axis("n", 64)
    first = reduce("sum", wide, tensor("x", rows, wide) * tensor("a", wide, inner))
    columns = Axis("c", 48)
    region = optimized(
        program((rows, columns), reduce("sum", inner, first * tensor("b", inner, columns))), "avx2"
    )

    def work(family, count):
        folds = (fold for kernel in family.kernels for fold in reductions(*kernel.terms))
        return sum(map(Extents({"n0": count}).work, folds))

    few, *_, many = region.families
    assert 10 * work(few, 1) < work(many, 1) and 3 * work(many, 256) < work(few, 256)


def linear(b, x, width):
    return nn.project(b, x, b.normal([Dim(width), x.dims[-1]], "f32", 0.1), transposed=True)


def last_row_of_residual_blocks(b):
    x = nn.collapse(b, b.normal([Dim(2), Dim(32), Dim(32)], "f32"), 0)
    for _ in range(3):
        x = nn.binary(b, "addf", x, linear(b, nn.unary(b, "math.tanh", linear(b, x, 64)), 32))
    return nn.extract(b, x, 0, 31, 2, 32)


def keys_before_an_op_of_iree(b):
    keys = nn.expand(b, linear(b, b.normal([Dim(128), Dim(64)], "f32"), 64), 1, 32)
    query = nn.barrier(b, linear(b, b.normal([Dim(2), Dim(8)], "f32"), 32))
    return nn.softmax(b, b.contract(keys.dims, (keys, (0, 1, 2)), (query, (1, 2)), (1, 0)), 1)


@pytest.mark.parametrize("build", [last_row_of_residual_blocks, keys_before_an_op_of_iree])
@pytest.mark.parametrize("target", ["cpu", pytest.param("sm_90", marks=pytest.mark.slow)])
def test_regions_join_where_that_saves_most_of_the_work(build, target):
    result = build(b := Builder(0))
    text, arrays = b.function([result])
    module, report = trial.superoptimize(text, target)
    assert not disagreement(trial.call(module, target, arrays)[0], result.numbers)
    region = report["regions"][-1]
    assert region["steps"] and 10 * region["cost"]["after"]["flops"] < region["cost"]["before"]["flops"]


def centred(y, words):
    return y - reduce("sum", words, y) / words.extent


def shifted(y, words):
    return y - reduce("max", words, y)


def log_softmax(y, words):
    return shifted(y, words) - apply("log", reduce("sum", words, apply("exp", shifted(y, words))))


def unit(y, words):
    return y * apply("rsqrt", reduce("sum", words, y * y) + 1e-6)


ROW_WISE = [
    log_softmax,
    lambda y, words: unit(centred(y, words), words),
    lambda y, words: apply("tanh", y) / reduce("sum", words, apply("abs", y)),
]


@pytest.mark.parametrize("after", ROW_WISE)
@pytest.mark.parametrize("device", ["avx2", pytest.param("avx512", marks=pytest.mark.slow)])
def test_a_long_row_of_products_is_computed_once_for_all_its_passes(after, device):
    rows, depth, words = Axis("m", 128), Axis("k", 512), Axis("v", 50257)
    logits = reduce("sum", depth, tensor("h", rows, depth) * tensor("w", words, depth))
    (family,) = optimized(program((rows, words), after(logits, words)), device).families
    folds = [fold for kernel in family.kernels for fold in reductions(*kernel.terms)]
    assert sum(map(Extents().work, folds)) < 1.1 * Extents().work(logits)
