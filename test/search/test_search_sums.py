"""The algebra of sums finds the cheap form where it is cheap, and leaves alone what rounding would spoil."""

import random

import numpy as np
import pytest

from fuzz import trial
from support.programs import optimized, program, tensor
from symfuse.algebra import (
    Axis,
    apply,
    canonical,
    reduce,
    select,
)
from symfuse.algebra.evaluate import Evaluator, evaluate
from symfuse.prove.normal import Normalizer
from symfuse.search.sums import cheapest, work
from symfuse.search.work import Extents

M, N, J, K, R = Axis("m", 64), Axis("n", 80), Axis("j", 96), Axis("k", 112), Axis("r", 4)


def total(*axes_and_body):
    *axes, body = axes_and_body
    for axis in axes:
        body = reduce("sum", axis, body)
    return body


def product(rows, columns, inner=K):
    return total(inner, tensor("a", rows, inner) * tensor("b", inner, columns))


def scores():
    return total(R, apply("exp", tensor("q", M, R)) * apply("exp", tensor("k", J, R)))


# Each has its axes, its term, and the share of its work that the expert's form takes at most.
CHEAPER = {
    "a chain that ends in a vector": ((M,), total(J, product(M, J) * tensor("v", J)), 0.05),
    "a mean through a bias": ((N,), total(M, product(M, N) + tensor("c", N)) / 64, 0.05),
    "a diagonal matrix": (
        (M, N), total(K, select(apply("eq", K, M + 3), tensor("d", K), 0) * tensor("b", K, N)), 0.01,
    ),
    "a low-rank update": (
        (R, N), total(K, tensor("x", R, K) * (tensor("w", K, N) - product(K, N, J))), 0.2,
    ),
    "a shared operand": (
        (M, N), product(M, N) + tensor("c", N) + total(K, tensor("a", M, K) * tensor("d", K, N)), 0.55,
    ),
    "a normalized kernel": ((M, N), total(J, scores() * tensor("v", J, N)) / total(J, scores()), 0.25),
}  # fmt: skip
KEPT = {
    "a chain that is in order": total(R, product(M, R) * tensor("v", R, N)),
    "the square of a sum": total(M, product(M, N, R) * product(M, N, R)),
    "a difference of inputs": total(K, (tensor("x", M, K) - tensor("y", N, K)) * tensor("w", K)),
    "a one-hot that may miss": total(R, select(apply("eq", R, M), tensor("d", R), 0) * tensor("b", R, N)),
    "a marked rounding": total(J, apply("rounded", product(M, J)) * tensor("v", J)),
}


@pytest.mark.parametrize("name", CHEAPER)
def test_the_cheap_form_is_equal_and_is_the_one_that_is_proved(name):
    axes, term, share = CHEAPER[name]
    source, found = program(axes, term), cheapest(canonical(term), Extents()).term
    assert work(found, Extents()) <= share * work(term, Extents())
    arrays = {each: np.random.default_rng(hash(each)).standard_normal(each.shape) for each in source.inputs}
    values = (evaluate(p, [arrays[t] for t in p.inputs]) for p in (source, program(axes, found)))
    np.testing.assert_allclose(*values, rtol=1e-9, atol=1e-9)
    (family,) = optimized(source).families
    done = sum(work(term, Extents()) for kernel in family.kernels for term in kernel.terms)
    assert family.proof and done < 0.7 * work(term, Extents())


@pytest.mark.parametrize("name", KEPT)
def test_the_written_form_is_kept(name):
    term = canonical(KEPT[name])
    assert cheapest(term, Extents()).term is term


POOLED = """
func.func @main(%x: tensor<?x96xf32>, %w: tensor<96x80xf32>, %b: tensor<80xf32>) -> tensor<80xf32> {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x96xf32>
  %wide = tensor.empty(%rows) : tensor<?x80xf32>
  %biases = linalg.broadcast ins(%b : tensor<80xf32>) outs(%wide : tensor<?x80xf32>) dimensions = [0]
  %y = linalg.matmul ins(%x, %w : tensor<?x96xf32>, tensor<96x80xf32>)
                     outs(%biases : tensor<?x80xf32>) -> tensor<?x80xf32>
  %start = tensor.splat %zero : tensor<80xf32>
  %sum = linalg.reduce { arith.addf } ins(%y : tensor<?x80xf32>) outs(%start : tensor<80xf32>)
                                      dimensions = [0]
  return %sum : tensor<80xf32>
}
"""


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_a_pooled_projection_runs_right_at_run_time_sizes(target):
    module, report = trial.superoptimize(POOLED, target)
    assert not report["left_alone"]
    for rows in (1, 300):
        x, w, b = (
            np.random.default_rng(0).standard_normal(s, np.float32) for s in ((rows, 96), (96, 80), 80)
        )
        expected = (x.astype(float) @ w + b).sum(0)
        np.testing.assert_allclose(trial.call(module, target, [x, w, b])[0], expected, atol=2e-3)


def random_term(dice, axes, depth):
    """Products, additions, quotients, one-hots and sums, over some of the axes."""
    kind = dice.choice("***+-/=esss") if depth else "load"
    if kind == "load":
        own = dice.sample(axes, min(len(axes), dice.choice([1, 2, 2])))
        return tensor(f"x{dice.randrange(3)}_" + "_".join(str(axis.extent) for axis in own), *own)
    if kind == "s":
        axis = Axis(f"s{depth}", dice.choice([3, 7, 12]))
        return reduce("sum", axis, random_term(dice, [*axes[-2:], axis], depth - 1))
    a, b = (random_term(dice, axes, depth - 1) for _ in range(2))
    if kind == "=":
        return select(apply("eq", axes[-1], dice.choice(axes) + dice.randrange(2)), a, 0) * b
    return {"*": a * b, "+": a + b, "-": a - b, "/": a / (b * b + 1), "e": apply("tanh", a)}[kind]


@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.slow)])
def test_random_sums_keep_their_values_in_the_cheapest_and_in_the_normal_form(count):
    axes, changed = [Axis("i", 7), Axis("j", 12)], 0
    points = {axis: np.arange(axis.extent) for axis in axes}

    def values(term):
        def read(source, at):
            return np.random.default_rng(hash(source)).standard_normal(source.shape)[at]

        return Evaluator(read)(term, points).along(axes) + np.zeros((7, 12))

    for seed in range(count):
        term = canonical(random_term(random.Random(seed), axes, 4))
        found = cheapest(term, Extents()).term
        changed += found is not term
        for form in (found, Normalizer().term(term)):
            np.testing.assert_allclose(values(form), values(term), rtol=1e-6, atol=1e-6, err_msg=str(seed))
    assert changed > count / 10
