"""The lifter's own CPU kernels, beside the sources."""

from pathlib import Path

import numpy as np
import pytest
from lifting import saved, written

import symfuse
from support.loops import cases_in, compare, summary_of
from symfuse.errors import Unsupported
from symfuse.lift.api import analyze, emit_for_cpu
from symfuse.lift.kernels import host, teams, time_tiles
from symfuse.lift.kernels.choice import print_kernels
from symfuse.runtime.modules import SERIAL_KEY, Function, Loaded
from symfuse.toolchain.stock import compile_stock

HERE = Path(__file__).parent
CASES = cases_in(
    *sorted(
        path for name in ("cases", "stages") for path in (HERE / name).glob("*.*") if path.suffix != ".mlir"
    )
)
QUICK = {"set_then_added", "branch_on_data"}
# Two shared loops, of which the second ends when the data says so. All the arithmetic is exact.
ROUNDS = """
void f(int *u, int *v, const int *at, int *rounds, int n, int steps) {
  for (int t = 0; t < steps; t++) {
    for (int i = 1; i < n - 1; i++) v[i] = (u[i - 1] + 3 * u[i + 1] + t) % 101;
    v[at[t]] = 7;
    for (int i = 1; i < n - 1; i++) u[i] = v[i - 1] ^ v[i + 1];
  }
  for (int total = 1; total > 0; rounds[0]++) {
    total = 0;
    for (int i = 0; i < n; i++) total += u[i] /= 2;
  }
}"""


@pytest.mark.parametrize(
    "case", [pytest.param(c, id=c.name, marks=[pytest.mark.slow] * (c.name not in QUICK)) for c in CASES]
)
def test_kernels_match_the_original(case):
    try:
        print_kernels(summary_of(case))
    except Unsupported as reason:
        pytest.skip(reason.message)
    # These sizes leave a remainder after whole register tiles and whole vectors. At the larger one, the
    # source's own sums in the convolution lose too many digits.
    assert compare(
        case, "kernels", rounds=1, extremes=False, sizes=(13,) if case.name == "conv2d" else (13, 37)
    )


def test_cores_share_a_sequential_loop_and_stop_at_a_bad_index(monkeypatch):
    monkeypatch.setattr(teams, "_WORTH_IN_A_LOOP", 1)
    monkeypatch.setattr(host, "_cores", lambda: 3)
    text = print_kernels(analyze(saved(ROUNDS, ".c")))
    assert "memref.atomic_rmw" in text
    module, random = compile_stock(text), np.random.default_rng(0)
    for driver in ("local-task", "local-sync"):
        u, v, at, rounds = (random.integers(0, 99, n).astype(np.int32) for n in (5001, 5001, 200, 1))
        sizes, f = (np.array(5001, np.int32), np.array(200, np.int32)), Function(module, "f", driver)
        ours = f(u, v, at, rounds, *sizes)
        written(ROUNDS)(u, v, at, rounds, 5001, 200)
        np.testing.assert_equal(ours, [u, v, rounds])
        at[150] = 5001
        with pytest.raises(Exception, match="'v' is too short"):
            f(u, v, at, rounds, *sizes)


@pytest.mark.slow
@pytest.mark.parametrize("element", ["x[line][t]", "x[t][line]"])
def test_independent_lines_run_in_strips(element):
    before = element.replace("t]", "t - 1]")
    loops = "for (int line = 0; line < 531; line++) for (int t = 1; t < 531; t++)"
    text = f"void f(int x[531][531]) {{ {loops} {element} = ({element} + 3 * {before}) % 101; }}"
    x = np.random.default_rng(0).integers(0, 99, (531, 531)).astype(np.int32)
    (ours,) = Function(symfuse.compile(saved(text, ".c"), sizes="x=531x531"), "f")(x)
    written(text)(x)
    np.testing.assert_array_equal(ours, x)


@pytest.mark.parametrize(
    ("element", "end", "is_ours"), [("float", "n", False), ("float", "i", True), ("double", "n", True)]
)
def test_the_optimizer_gets_what_it_can_take(element, end, is_ours):
    text = f"void f({element} *a, {element} *y, int n) {{ for (int i = 0; i < n; i++) "
    text += f"for (int k = 0; k < {end}; k++) y[i] += a[i * n + k]; }}"
    assert ("stream.executable" in emit_for_cpu(analyze(saved(text, ".c")))) == is_ours


MIXED = "(3 * {} + 5 * {} + {} + t) % 101".format
ALONG = "for (int i = 2; i < n - 3; i++)"
ACROSS = f"{ALONG} for (int j = 1; j < 4; j++)"
STENCILS = {
    "uneven reach and a boundary": (
        f"{ALONG} v[i] = {MIXED('u[i - 2]', 'u[i + 1]', 'v[i]')}; v[40] = u[39];"
        f"{ALONG} u[i] = {MIXED('v[i - 1]', 'v[i + 3]', 'u[i]')};"
    ),
    "rows in a flat array": (
        f"{ACROSS} v[5 * i + j] = {MIXED('u[5 * i + j - 5]', 'u[5 * i + j + 1]', 'u[5 * i + j + 5]')};"
        f"{ACROSS} u[5 * i + j] = {MIXED('v[5 * i + j - 1]', 'v[5 * i + j + 5]', 'u[5 * i + j]')};"
    ),
    "in place and backward": (
        f"{ALONG} u[i] = {MIXED('u[i]', 'u[i + 2]', 'v[i - 1]')};"
        f"for (int i = n - 2; i > 0; i--) v[i] = {MIXED('u[i - 1]', 'u[i + 1]', 'v[i]')};"
    ),
    "red and black": "".join(
        f"for (int i = {first}; i < n - 1; i += 2) u[i] = {MIXED('u[i - 1]', 'u[i + 1]', 'v[i]')};"
        for first in (1, 2)
    )
    + "v[0] = u[1]; for (int i = 0; i < n; i++) v[i] ^= u[i];",
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (n > 0)) for n, name in enumerate(STENCILS)]
)
def test_tiles_in_time_give_the_sources_result(name, monkeypatch):
    monkeypatch.setattr(time_tiles, "_CACHES", ((1024, 2),))
    monkeypatch.setattr(host, "_cores", lambda: 3)
    tiled, blocked = [], time_tiles._blocked
    monkeypatch.setattr(time_tiles, "_blocked", lambda *given: tiled.append(given) or blocked(*given))
    loop = f"for (int t = 0; t < steps; t++) {{ {STENCILS[name]} }}"
    text = f"void f(int *u, int *v, int n, int steps) {{ {loop} }}"
    module = compile_stock(print_kernels(analyze(saved(text, ".c"))))
    assert tiled
    for driver, n, steps in ("local-task", 1501, 75), ("local-sync", 1280, 64), ("local-task", 4, 1):
        f, (u, v) = (
            Function(module, "f", driver),
            np.random.default_rng(n).integers(0, 99, (2, 5 * n + 41), np.int32),
        )
        ours = f(u, v, np.array(n, np.int32), np.array(steps, np.int32))
        written(text)(u, v, n, steps)
        np.testing.assert_equal(ours, [u, v])
    with pytest.raises(Exception, match="too short"):
        f(u, v, np.array(99, np.int32), np.array(3, np.int32))


def test_a_band_at_fixed_sizes_costs_its_width_and_checks_nothing():
    text = """void f(double a[50][50], double *x, double *y, int n) { for (int r = 0; r < n; r++)
        for (int c = r > 4 ? r - 4 : 0; c <= r + 4 && c < n; c++) y[r] += a[r][c] * x[c]; }"""
    summary = analyze(saved(text, ".c"), sizes="n=50,a=50x50,x=50,y=50")
    (write,) = summary.updates[0].writes
    assert [node.attr.extent for node in write.nodes() if node.is_reduction] == [9]
    module = print_kernels(summary)
    assert "cf.assert" not in module
    a, (x, y) = np.arange(2500.0).reshape(50, 50), np.arange(100.0).reshape(2, 50)
    (ours,) = Function(compile_stock(module), "f")(a, x, y)
    np.testing.assert_array_equal(ours, y + np.triu(np.tril(a, 4), -4) @ x)


@pytest.mark.parametrize(("length", "is_serial"), [(100, True), (1_000_000, False)])
def test_a_small_function_runs_on_the_calling_thread(length, is_serial, monkeypatch):
    monkeypatch.setattr(host, "_cores", lambda: 2)
    text = "void f(double *x, int n) { for (int i = 0; i < n; i++) x[i] *= 3; }"
    module = compile_stock(print_kernels(analyze(saved(text, ".c"), sizes=f"n={length}")))
    loaded = Loaded(module)
    assert (loaded.device is Loaded(module, "local-sync").device) == is_serial
    np.testing.assert_array_equal(Function(loaded, "f")(np.ones(length))[0], 3)


def test_cores_share_the_total_of_a_matrix(monkeypatch):
    monkeypatch.setattr(host, "_cores", lambda: 2)
    text = """double f(double a[][600], int n) { double total = 0;
        for (int i = 0; i < n; i++) for (int j = 0; j <= i; j++) total += a[i][j];
        return total; }"""
    module, a = print_kernels(analyze(saved(text, ".c"))), np.arange(360_000.0).reshape(600, 600)
    assert SERIAL_KEY not in module
    f = Function(compile_stock(module), "f")
    for n in (0, 1, 599):
        assert f(a, np.array(n, np.int32)) == [np.tril(a[:n]).sum()]


def test_a_return_from_a_loop_on_the_host():
    text = """#include <math.h>
    int f(double a[][5], int *p, int n) {
      for (int k = 0; k < n; k++) {
        int m = k;
        for (int i = k + 1; i < n; i++) if (fabs(a[i][k]) > fabs(a[m][k])) m = i;
        if (a[m][k] == 0) return k + 1;
        p[k] = m;
        if (m != k) for (int j = 0; j < n; j++) { double x = a[k][j]; a[k][j] = a[m][j]; a[m][j] = x; }
        for (int i = k + 1; i < n; i++) {
          a[i][k] /= a[k][k];
          for (int j = k + 1; j < n; j++) a[i][j] -= a[i][k] * a[k][j];
        }
      }
      return 0;
    }"""
    f = Function(compile_stock(symfuse.lift(saved(text, ".c"), "mlir")), "f")
    a, rest = np.random.default_rng(0).normal(size=(5, 5)), (np.zeros(5, np.int32), np.array(5, np.int32))
    assert f(a, *rest)[0] == 0
    a[:, 2] = 0
    assert f(a, *rest)[0] == 3


def test_an_array_of_loop_bounds_is_taken_whole():
    text = """void f(int *p, double *v, double *y, int n) {
      for (int i = 0; i < n; i++) { y[i] = 0; for (int k = p[i]; k < p[i + 1]; k++) y[i] += v[k]; }
    }"""
    f = Function(compile_stock(emit_for_cpu(analyze(saved(text, ".c"), sizes="n=3"))), "f")
    starts, rest = np.array([0, 1, 1, 4], np.int32), (np.arange(1.0, 5), np.zeros(3))
    assert f(starts, *rest)[0].tolist() == [1, 0, 9]
    with pytest.raises(RuntimeError, match="'p' is too short"):
        f(starts[:3], *rest)


def test_a_packed_triangle_is_as_long_as_the_source_needs():
    text = """void f(double *packed, double *y, int n) {
      for (int j = 0, k = 0; j < n; j++) {
        for (int i = 0; i < j; i++) y[i] += packed[k++];
        y[j] += packed[k++];
      }
    }"""
    packed, y = np.arange(55.0), np.zeros(10)
    (ours,) = Function(compile_stock(emit_for_cpu(analyze(saved(text, ".c"), sizes="n=10"))), "f")(packed, y)
    written(text)(packed, y, 10)
    np.testing.assert_array_equal(ours, y)
