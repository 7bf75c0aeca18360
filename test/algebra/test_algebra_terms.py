import math
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.programs import program, tensor
from symfuse.algebra import (
    Axis,
    Definition,
    DType,
    Tensor,
    apply,
    canonical,
    cast,
    const,
    index,
    indices,
    inline,
    reduce,
    size,
    substitute,
)
from symfuse.algebra.evaluate import Evaluator, evaluate

a, b, c = Axis("a", 3), Axis("b", 8), Axis("c", 12)
POINTS = {axis: np.arange(axis.extent) for axis in (a, b, c)}
NUMBERS = dict(zip((a, b, c), np.ix_(*POINTS.values())))

leaves = st.sampled_from([(index(axis), NUMBERS[axis]) for axis in NUMBERS]) | st.integers(-20, 20).map(
    lambda n: (index(n), np.int64(n))
)


def combined(children):
    both = st.tuples(st.sampled_from([operator.add, operator.sub]), children, children)
    numbers = st.sampled_from([1, 2, 3, 4, 8, 12, 24, 96]).map(lambda n: (n, n))
    scaled = st.tuples(st.sampled_from([operator.mul, operator.floordiv, operator.mod]), children, numbers)
    return (both | scaled).map(lambda x: (x[0](x[1][0], x[2][0]), x[0](x[1][1], x[2][1])))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.recursive(leaves, combined, max_leaves=8))
def test_simplified_indices_keep_their_values_and_bounds(pair):
    term, expected = pair
    values = Evaluator(None)(term, POINTS).along((a, b, c))
    np.testing.assert_array_equal(*np.broadcast_arrays(values, expected))
    assert term.bounds[0] <= np.min(expected) and np.max(expected) <= term.bounds[1]


def test_a_reshape_and_its_inverse_cancel():
    flat = Axis("flat", 288)
    assert indices.flatten(indices.unflatten(index(flat), (3, 8, 12)), (3, 8, 12)) is index(flat)
    assert indices.unflatten(96 * a + 12 * b + c, (3, 8, 12)) == (index(a), index(b), index(c))


def test_run_time_extents_merge_and_split():
    batch, length = size("batch"), size("length")
    rows, i, j = Axis("rows", batch * length), Axis("i", batch), Axis("j", length)
    load = Tensor("x", (batch, length), DType.F32)[rows // length, rows % length]
    assert indices.in_bounds(load) and indices.address(load) is index(rows)
    assert substitute(load, {rows: i * length + j}).args == (index(i), index(j))


def test_substitution_does_not_capture():
    k = Axis("k", 8)
    x = Tensor("x", (8, 8), DType.F32)
    moved = substitute(reduce("sum", k, x[b, k]), {b: k})
    values = np.arange(64.0).reshape(8, 8)
    np.testing.assert_array_equal(evaluate(program((k,), moved), [values])[0], values.sum(1))


def test_terms_equal_up_to_bound_names_become_one():
    x, j, k = Tensor("x", (8,), DType.F32), Axis("j", 8), Axis("k", 8)
    assert canonical(reduce("sum", j, x[j])) is canonical(reduce("sum", k, x[k]))


def test_constants_are_told_apart_by_their_bits():
    assert const(0.0, DType.F32) is not const(-0.0, DType.F32)
    assert const(math.nan, DType.F32) is const(math.nan, DType.F32)


def test_a_pickled_term_is_the_same_term():
    term = reduce("max", b, apply("exp", tensor("x", a, b)))
    assert pickle.loads(pickle.dumps(term)) is term


def test_integers_wrap_and_divide_as_their_type_says():
    x = tensor("x", a, dtype=DType.I8)
    values = np.array([100, -7, 7], np.int8)
    assert evaluate(program((a,), x + x), [values])[0].tolist() == [-56, -14, 14]
    assert evaluate(program((a,), apply("quotient", x, 2)), [values])[0].tolist() == [50, -3, 3]
    assert evaluate(program((a,), x // 2), [values])[0].tolist() == [50, -4, 3]


def test_exact_evaluation_ignores_rounding():
    source = program((a,), cast(cast(tensor("x", a), DType.F16), DType.F32))
    values = np.array([1e5, 1.0001, 0], np.float32)
    np.testing.assert_array_equal(evaluate(source, [values])[0], values)
    np.testing.assert_array_equal(evaluate(source, [values], exact=False)[0], [np.inf, 1, 0])


def test_a_load_outside_its_tensor_reads_zero_even_when_inlined():
    inner = Definition(Tensor("t", (3,), DType.F32), (a,), tensor("x", a) + 1)
    shifted = program((a,), inline(inner.tensor[a + 1], [inner]))
    assert evaluate(shifted, [np.array([1.0, 2, 3])])[0].tolist() == [3, 4, 0]


def test_operands_of_two_types_are_refused():
    with pytest.raises(TypeError, match="differ in type: f16, f32"):
        tensor("x", a) + tensor("h", a, dtype=DType.F16)
