"""Corners of each language: a function means what it does there, or it is refused."""

from pathlib import Path

import numpy as np
import pytest
from lifting import FRAMEWORKS, lifted

import symfuse
from support.loops import Case, cases_in, compare, lifted_function
from symfuse.lift.statements import Refusal

CORNERS = Path(__file__).parent / "corners"
NUMPY = "import numpy as np\n"
STRUCT = "int f(int n) { S s{}, t{}; s.a += n; return s.a; }"

REFUSED = {
    "bit-field": (".c", "typedef struct { unsigned a : 3; } S; int f(int n) { S s = {n}; return s.a; }"),
    "array of structures": (".c", "typedef struct { int a; } S; int f(S *s, int n) { return s[n].a; }"),
    "default value": (".cpp", "struct S { int a = 3; };" + STRUCT),
    "constructor": (".cpp", "struct S { int a; S() { a = 3; } };" + STRUCT),
    "a base": (".cpp", "struct B { int b; }; struct S : B { int a; };" + STRUCT),
    "static member": (".cpp", "struct S { static int a; };" + STRUCT),
    "one structure to another": (
        ".cpp", "struct S { int a; }; int f() { S s{1}, t{2}; S *p = &s; p = &t; return s.a; }",
    ),
    "which 'K'": (
        ".cpp", "namespace a { const int K = 1; } namespace b { const int K = 2; } int f() { return a::K; }",
    ),
    "which 'X'": (".cpp", "enum class A { X, Y }; enum class B { Y, X }; int f() { return (int)A::X; }"),
    "'first' keeps its value": (".cpp", "int f(int n) { static const int first = n; return first; }"),
    "'p' keeps its value": (
        ".c", "const int t[2] = {1, 2}; int f(void) { static const int *p = t; return *p++; }",
    ),
    "used up": (".py", "def f(x, y):\n z = zip(x, y)\n return sum(a for a, b in z) + sum(b for a, b in z)"),
    "may be used up": (
        ".py", "def f(x):\n r, s = reversed(x), 0\n for v in x:\n  s += sum(r)\n return s",
    ),
    "stop early": (
        ".py",
        "def g(x, i):\n x[i] += 1\n return x[i] > 0\ndef f(x):\n return any(g(x, i) for i in range(9))",
    ),
    "numbers of values": (".py", "def f(n: int):\n if n:\n  return 1, 2\n return 1, 2, 3"),
    "shared": (".py", "def g(v, all=[]):\n all.append(v)\n return len(all)\ndef f(n):\n return g(n) + g(n)"),
    "'T' is not a constant": (".py", "T = [1]\nT.append(2)\ndef f():\n return len(T)"),
    "'M' is not a constant": (".py", "M = [[1]]\nM[0][0] = 2\ndef f():\n return M[0][0]"),
    "'A' is not a constant": (".py", "A = [1]\nB = A\nB[0] = 2\ndef f():\n return A[0]"),
    "'g' is not a constant": (".py", "def g(): return 1\nif True:\n def g(): return 2\ndef f(): return g()"),
    "whole lists": (".py", "def f(x: list[float]):\n return x - 1"),
    "a mask selects": (".py", NUMPY + "def f(x: np.ndarray):\n return x[x > 0]"),
    "slice of it": (".py", NUMPY + "def f(x: np.ndarray):\n flat = x.ravel()\n x[1] = 5\n return flat[1]"),
    "shared with another": (
        ".py", NUMPY + "def f(x: np.ndarray, n):\n for t in range(n):\n  x[0] = t\n  x = x * 2\n return x",
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", cases_in(*sorted(CORNERS.glob("*.*"))), ids=str)
def test_a_corner_matches_the_original(case):
    assert compare(case, "numpy", rounds=2, extremes=False)


@pytest.mark.parametrize("reason", REFUSED)
def test_a_corner_is_refused(tmp_path, reason):
    suffix, text = REFUSED[reason]
    (path := tmp_path / f"f{suffix}").write_text(text)
    with pytest.raises(Refusal, match=reason):
        symfuse.lift(path, "numpy", function="f")


def test_arguments_for_which_the_source_returns_none_are_declined():
    with pytest.raises(ValueError, match="does not handle"):
        lifted_function(Case(CORNERS / "corners.py", "none_when_empty"), "numpy")(np.zeros(0, int))


def test_mlir_never_shifts_by_more_than_the_width():
    assert "arith.minsi" in symfuse.lift(CORNERS / "corners.py", "mlir", function="long_shift")


@pytest.mark.slow
@pytest.mark.parametrize("case", cases_in(*sorted(CORNERS.glob("empty_loops.*"))), ids=str)
@pytest.mark.parametrize("target", ["torch", "jax", "mlir"])
def test_an_empty_loop_computes_nothing_in_any_target(target, case):
    if target != "mlir":
        pytest.importorskip(target)
    assert compare(case, target, rounds=1, extremes=False)


@pytest.mark.parametrize("statement", ["y[at[i]] += 1", "{ y[i] = 1; break; }", "s += y[at[i]]"])
@pytest.mark.parametrize("target", FRAMEWORKS)
def test_an_empty_array_that_no_step_touches(target, statement):
    loop = f"for (int i = 0; i < n; i++) if (at[i] >= 0) {statement};"
    f = lifted(f"float f(float *y, int *at, int n) {{ float s = 2; {loop} return s; }}", target=target)
    found = f(np.zeros(0, np.float32), np.full(3, -1, np.int32), 3)
    assert float(found[0] if isinstance(found, tuple) else found) == 2
    with pytest.raises(IndexError, match="'y' is too short"):
        f(np.zeros(0, np.float32), np.zeros(3, np.int32), 3)
