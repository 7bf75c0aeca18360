"""Loops that stay sequential, NumPy's whole-array operations, and the suite of benchmark-style kernels."""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from lifting import FRAMEWORKS, lifted, saved

import symfuse
from support.loops import cases_in, compare, summary_of
from symfuse.errors import SymfuseError
from symfuse.lift.api import analyze, emit

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "benchmarks" / "loops" / "suite"))
from suite_kernels import KERNELS  # noqa: E402

CASES = cases_in(*sorted(path for path in (HERE / "stages").glob("*.*") if path.suffix != ".mlir"))
BY_NAME = {case.name: case for case in CASES}
NOTHING_PARALLEL = "stencils.relax_in_place"
QUICK = {
    "algebra.symmetric_product",
    "solvers.predictor",
    "stencils.recursive_blur",
    "arrays.poisson",
}
STEPS = """
void f(float *x, const int *at, int n, int steps) {
  for (int t = 0; t < steps; t++) {
    for (int i = 0; i < n; i++) x[i] = x[i] * x[i] + 1;
    x[at[t]] = 0;
  }
}"""


def slow_but(items, quick):
    return [
        pytest.param(item, id=str(item), marks=[pytest.mark.slow] * (str(item) not in quick))
        for item in items
    ]


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("target", FRAMEWORKS)
def test_a_framework_matches_the_original(target, case):
    pytest.importorskip(target)
    assert compare(case, target, rounds=3, extremes=False)


@pytest.mark.parametrize("case", slow_but(CASES, {"power_iteration", "arrangements"}))
def test_stock_iree_matches_the_original(case):
    assert compare(case, "mlir", rounds=3, extremes=False)


@pytest.mark.parametrize("kernel", slow_but([k for k in KERNELS if str(k) != NOTHING_PARALLEL], QUICK))
def test_a_kernel_of_the_suite_lifts_as_it_is(kernel, tmp_path):
    summary = kernel.lifted()
    exec(emit(summary, "numpy"), scope := {})
    kernel.check(summary, scope[kernel.name], tmp_path)


@pytest.mark.parametrize(
    ("name", "depth"),
    [
        ("newton_steps", 1),
        ("swapped_buffers", 1),
        ("filter_each_row", 1),
        ("detours", 2),
        ("sort_by_selection", 1),
    ],
)
def test_only_the_loops_that_must_stay_do(name, depth):
    assert len(summary_of(BY_NAME[name]).sequential) == depth


@pytest.mark.parametrize("target", ["numpy", "mlir"])
def test_the_output_says_which_line_stays_and_why(target):
    assert "Line 3 stays sequential: " in symfuse.lift(saved(STEPS, ".c"), target)


def test_a_header_with_an_odd_name_stays_text(tmp_path):
    name = "a'''\\b.h"
    (tmp_path / name).write_text(STEPS)
    (tmp_path / "f.c").write_text(
        f"#include <{name}>\n" + STEPS.replace(" f(", " g(").partition("{")[0] + "{ f(x, at, n, steps); }"
    )
    exec(symfuse.lift(tmp_path / "f.c", "numpy"), scope := {})
    assert "Line 3 of a'''?b.h stays sequential" in scope["g"].__doc__


def test_an_error_in_a_late_iteration_leaves_the_arguments_as_they_were():
    x = np.float32([1, 2])
    with pytest.raises(IndexError, match="'x'"):
        lifted(STEPS)(x, np.int32([0, 1, 2]), 2, 3)
    assert x.tolist() == [1, 2]


def test_arrays_that_overlap_are_refused_around_a_sequential_loop():
    exec(emit(summary_of(BY_NAME["newton_steps"]), "numpy"), scope := {})
    with pytest.raises(ValueError, match="overlaps"):
        scope["newton_steps"](same := np.ones(3, np.float32), same, 3, 2)


def test_a_message_in_a_sequential_loop_is_refused():
    with pytest.raises(SymfuseError, match=r":5: .*print"):
        analyze(saved(STEPS.replace("x[at[t]] = 0;", 'if (t % 8 == 0) printf("%d", t);'), ".c"))


def test_integers_that_grow_from_step_to_step_raise():
    text = "def f(x, n: int):\n for t in range(n):\n  for i in range(len(x)):\n"
    text += "   x[i] = x[i] * x[i] % 1000000007"
    with pytest.raises(OverflowError):
        lifted(text, ".py")([3, 5], 9)


def test_branches_in_a_row_take_work_in_proportion():
    def work(count):
        steps = "".join(f"if (v > {k}) v = v * 0.5f + {k}; else v = v + 1;" for k in range(count))
        text = "void f(float *x, int n) { for (int i = 0; i < n; i++) { float v = x[i];"
        text += steps + "x[i] = v; } }"
        return len(emit(analyze(saved(text, ".c")), "numpy").partition("class Arguments")[0])

    assert work(24) < 3 * work(12)


def test_a_sum_of_products_over_two_axes_is_a_number():
    text = "def f(a, b):\n return sum(a[i][j] * b[i][j] for i in range(len(a)) for j in range(len(a[0])))"
    assert lifted(text, ".py")(np.eye(2), np.full((2, 2), 3.0)) == 6


@pytest.mark.parametrize("target", FRAMEWORKS)
@pytest.mark.parametrize("order", [">", ">=", "<", "<="])
def test_the_position_of_an_extreme_with_nan_infinity_and_ties(order, target):
    text = "def f(x: list[float], best: float):\n at = -1\n for i, v in enumerate(x):\n"
    text += f"  if v {order} best:\n   best, at = v, i\n return at"
    exec(text, source := {})
    values, random = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0], np.random.default_rng(0)
    for _ in range(60):
        x, best = random.choice(values, random.integers(0, 5)), random.choice(values)
        assert int(lifted(text, ".py", target)(x, best)) == source["f"](x, best)


def test_a_best_value_that_is_rounded_has_no_law():
    loop = "for (int i = 0; i < n; i++) if (x[i] > best) { best = x[i]; at = i; }"
    with pytest.raises(SymfuseError):
        analyze(saved(f"int f(double *x, int n) {{ float best = 0; int at = 0; {loop} return at; }}", ".c"))


def test_a_list_is_rejected_where_only_an_array_means_the_same():
    add = lifted("import numpy as np\ndef f(x):\n return x[1:] + x[:-1]", ".py")
    join = lifted("def f(x):\n return x[1:] + x[:-1]", ".py")
    assert add(np.array([1.0, 2])).tolist() == [3] and join([1.0, 2]).tolist() == [2, 1]
    for function, wrong in ((add, [1.0, 2]), (join, np.array([1.0, 2]))):
        with pytest.raises(TypeError, match="was not lifted for"):
            function(wrong)


def test_shapes_say_what_the_text_does_not():
    path = saved("import numpy as np\ndef f(speed, mass):\n return np.sum(mass * speed, axis=0)", ".py")
    exec(symfuse.lift(path, "numpy", shapes="speed=_x_,mass=_x1"), scope := {})
    assert scope["f"](np.ones((2, 3)), np.array([[1.0], [2]])).tolist() == [3, 3, 3]
    with pytest.raises(ValueError, match="does not handle"):
        scope["f"](np.ones((2, 3)), np.ones((2, 3)))
    with pytest.raises(SymfuseError, match="not a shape"):
        symfuse.lift(path, "numpy", shapes="speed=2d")


def test_a_product_over_a_triangle_makes_no_cube():
    text = """void f(double c[200][200], double a[200][200], double b[200][200], double scale) {
      for (int i = 0; i < 200; i++) for (int j = 0; j < 200; j++) for (int k = 0; k < i; k++)
        c[i][j] += scale * b[k][j] * a[i][k];
    }"""
    f, (c, a, b) = lifted(text), np.random.default_rng(0).normal(size=(3, 200, 200))
    expected = c + 3 * np.tril(a, -1) @ b
    tracemalloc.start()
    f(c, a, b, 3.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * c.nbytes
    np.testing.assert_allclose(c, expected, atol=1e-10)
    # The last row of `b` lies outside the triangle.
    b[-1], c[...] = np.inf, 0
    f(c, a, b, 3.0)
    assert np.isfinite(c).all()


def test_a_summed_area_table_takes_two_passes():
    text = """void f(double *a, int n, int m) {
      for (int i = 0; i < n; i++) for (int j = 1; j < m; j++) a[i * m + j] += a[i * m + j - 1];
      for (int i = 1; i < n; i++) for (int j = 0; j < m; j++) a[i * m + j] += a[(i - 1) * m + j];
    }"""
    f, a = lifted(text), np.arange(6000.0).reshape(100, 60)
    expected = a.cumsum(0).cumsum(1)
    tracemalloc.start()
    f(a, 100, 60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * a.nbytes
    np.testing.assert_array_equal(a, expected)


def test_an_element_that_a_macro_repeats_is_checked_once():
    text = """#define MAX(a, b) ((a) > (b) ? (a) : (b))
    double f(double *a, int n, int m) {
      double x = 0;
      for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) x = MAX(x, a[i * m + j]);
      return x;
    }"""
    assert symfuse.lift(saved(text, ".c"), "mlir").count("is too short") == 1
    assert lifted(text)(np.arange(6.0), 2, 3) == 5
    with pytest.raises(IndexError, match="too short"):
        lifted(text)(np.arange(5.0), 2, 3)
