"""The operator table's domains are true, and the checker and the prover both go by them."""

import numpy as np
import pytest

import symfuse
from symfuse.algebra import OPERATORS, Axis, DType, Tensor, apply, const, index
from symfuse.algebra.domains import conditions
from symfuse.algebra.evaluate import Evaluator
from symfuse.algebra.operators import NONZERO
from symfuse.prove.normal import Normalizer

GRID = [grid.ravel() for grid in np.meshgrid(*[[-3, -2, -1, -0.5, 0, 0.5, 1, 2]] * 2)]
AXIS = Axis("i", GRID[0].size)
OPERANDS = [Tensor(name, (AXIS.extent,), DType.F32)[index(AXIS),] for name in "01"]
ON_FLOATS = [name for name, operator in OPERATORS.items() if operator.mlir_float and operator.arity < 3]
TERMS = [apply(name, *OPERANDS[: OPERATORS[name].arity]) for name in ON_FLOATS]
TERMS += [apply("pow", OPERANDS[0], const(power, DType.F32)) for power in (-1.5, -20, 0.3, 20)]


@pytest.mark.parametrize("term", TERMS, ids=str)
def test_an_operator_is_finite_exactly_on_its_domain(term):
    def values(term):
        evaluator = Evaluator(lambda tensor, at: GRID[int(tensor.name)][at])
        return evaluator(term, {AXIS: np.arange(AXIS.extent)}).array

    inside = np.ones(AXIS.extent, bool)
    for kind, operand in conditions(term):
        inside &= values(operand) != 0 if kind == NONZERO else values(operand) >= 0
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(np.isfinite(values(term)), inside)
    if term.dtype.is_float:
        assert bool(Normalizer().requirements(term)) == (not inside.all())


def module(*lines, shape="8"):
    body = "\n".join(f"{line} : T" for line in lines)
    return f"func.func @main(%x: T) -> T {{\n{body}\n}}".replace("T", f"tensor<{shape}xf32>")


def cancelling(*lines):
    return module(*lines, "%s = arith.addf %x, %v", "%y = arith.subf %s, %v", "return %y")


SAME = module("return %x")


@pytest.mark.parametrize("op", ["log2", "sqrt"])
def test_a_cancelled_operator_takes_its_domain_along(op):
    partial = cancelling(f"%v = math.{op} %x")
    assert symfuse.check(SAME, partial).verdict == "different"
    result = symfuse.check(partial, SAME)
    assert result.verdict == "different" and np.isnan(result.witness.reference)


def test_the_logarithm_of_zero_does_not_cancel():
    assert symfuse.check(SAME, cancelling("%a = math.absf %x", "%v = math.log %a")).verdict == "different"


def test_a_candidate_may_clamp_an_operand_or_drop_a_harmless_root():
    clamp = ["%zero = arith.constant dense<0.0>", "%p = arith.maximumf %x, %zero", "%y = math.sqrt %p"]
    root = module("%y = math.sqrt %x", "return %y")
    assert symfuse.check(root, module(*clamp, "return %y")).verdict == "equivalent"
    assert symfuse.check(cancelling("%a = math.absf %x", "%v = math.sqrt %a"), SAME).verdict == "equivalent"


def test_a_returned_argument_is_read():
    assert symfuse.check(module("%y = math.tanh %x", "return %y"), SAME).verdict == "different"
    twice = module(
        "%n = math.exp %x", "%s = arith.addf %x, %n", "%y = arith.subf %s, %n", "return %y", shape="?x3"
    )
    assert symfuse.check(twice, module("return %x", shape="?x3")).verdict == "equivalent"
    second = "func.func @main(%a: tensor<2xi32>, %b: T) -> (T, T) { return %b, %b : T, T }"
    assert symfuse.check(*[second.replace("T", "tensor<4xf32>")] * 2).verdict == "equivalent"
