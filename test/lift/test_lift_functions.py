"""Functions as their programmers would write them, lifted and compared with the originals."""

import ast
from pathlib import Path

import numpy as np
import pytest

from support.loops import (
    Case,
    assert_same,
    cases_in,
    compare,
    draw_arguments,
    iree_caller,
    run_original,
    summary_of,
)
from symfuse.driver.compile import compile as compile_optimized
from symfuse.lift.api import analyze, emit

HERE = Path(__file__).parent
SAMPLES = [
    Case(HERE / "loops" / "dot_walk.c", "dot_walk"),
    Case(HERE / "loops" / "hard_light_blend.cpp", "hard_light_blend", "least=1"),
    Case(HERE / "loops" / "matmul.py", "matmul", "a=(m, k), b=(k, n)"),
    Case(HERE / "loops" / "matvec_bias.cpp", "matvec_bias", "bias=m"),
    Case(HERE / "loops" / "rms_scale.c", "rms_scale"),
    Case(HERE / "loops" / "softmax.py", "softmax"),
    Case(HERE / "loops" / "sum_to_sentinel.c", "sum_to_sentinel"),
]
WRITTEN = cases_in(*sorted((HERE / "cases").glob("*.*")))
CASES = SAMPLES + WRITTEN
BY_NAME = {case.name: case for case in CASES}


def with_slow(quick):
    """Every case; those that are not named are slow."""
    return [
        pytest.param(case, id=case.name, marks=[pytest.mark.slow] * (case.name not in quick))
        for case in CASES
    ]


@pytest.mark.parametrize("case", with_slow({case.name for case in SAMPLES + CASES[::5]}))
def test_numpy_matches_the_original_and_has_no_loops(case):
    assert compare(case, "numpy", rounds=4)
    module = ast.parse(emit(summary_of(case), "numpy"))
    tree = next(node for node in module.body if isinstance(node, ast.FunctionDef))
    assert not any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in ast.walk(tree))
    assert not {"map", "vectorize"} & {
        getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(tree)
    }


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("target", ["torch", "jax", "tensorflow", "mlx"])
def test_framework_matches_the_original(target, case):
    pytest.importorskip(target)
    assert compare(case, target, rounds=1)


@pytest.mark.parametrize("case", with_slow({"dot_walk", "matvec_bias"}))
def test_stock_iree_matches_the_original_at_any_size(case):
    assert compare(case, "mlir", rounds=1)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("rms_scale", "n=5"),
        pytest.param("igemv", "m=5,n=5", marks=pytest.mark.slow),
        pytest.param("softmax_rows", "rows=5,cols=5", marks=pytest.mark.slow),
        pytest.param("attention", "heads=5,len=5,d=5", marks=pytest.mark.slow),
        pytest.param("matmul", "a=5x5,b=5x5", marks=pytest.mark.slow),
    ],
)
def test_compile_lifts_and_optimizes_in_one_step(name, sizes):
    case = BY_NAME[name]
    summary = analyze(case.path, function=name, sizes=sizes)
    assert "?" not in emit(summary, "mlir")
    arguments = draw_arguments(case, np.random.default_rng(0), size=5)
    module = compile_optimized(
        case.path, function=name, sizes=sizes, iree_flags=["--iree-input-demote-f64-to-f32"]
    )
    outputs = iree_caller(module, summary)(arguments)
    written = {
        each.parameter.name: value for each, value in zip(summary.updates, outputs[len(summary.results) :])
    }
    assert_same(run_original(case, arguments), (outputs[: len(summary.results)], arguments | written))


@pytest.mark.parametrize(
    ("name", "call"),
    [("matmul", " @ "), ("matmul_walk", " @ "), ("attention", "einsum"), ("fir", "correlate")],
)
def test_a_contraction_is_a_library_call(name, call):
    assert call in emit(summary_of(BY_NAME[name]), "numpy")
