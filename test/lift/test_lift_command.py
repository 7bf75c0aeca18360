"""The command: refusals, bad input, limits, and files as people save them."""

import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import symfuse
from symfuse.cli.main import main
from symfuse.errors import SymfuseError
from symfuse.lift import limits

LOOPS = Path(__file__).parent / "loops"


def lifted(tmp_path, name, text):
    path = tmp_path / name
    path.write_text(text)
    scope = {}
    exec(symfuse.lift(path, "numpy", function="f"), scope)
    return scope["f"]


def c_loop(statement):
    head = "void f(float *x, float *y, int *at, int n) {\n  float s = 0;\n"
    return head + f"  for (int i = 1; i < n; i++) {{\n{statement}\n}}}}"


REFUSALS = [
    ("f.c", c_loop("y[i] = y[i - 1] * y[i - 1] + x[i];"), 4, "recurrence"),
    ("f.c", c_loop("s = s > x[i] ? s : x[i]; y[i] = s;"), 4, "running value of 's'"),
    ("f.c", c_loop("y[at[i]] = x[i];"), 4, "same element of 'y'"),
    ("f.c", c_loop("s = y[at[i]]; y[0] += 1; y[at[i]] = s + 1;"), 4, "same element of 'y'"),
    ("f.c", c_loop("while (x[i] > 1) x[i] /= 2;"), 4, "depends on the data"),
    ("f.c", c_loop("y[i] = rand();"), 4, "'rand'"),
    ("f.c", c_loop("goto done; done: y[i] = 0;"), 4, "goto"),
    ("f.c", c_loop("static int calls; y[i] = calls++;"), 4, "between calls"),
    ("f.c", c_loop("((int *)y)[i] = 0;"), 4, "another type"),
    ("f.c", c_loop("float *t = i ? x : y; y[0] = !t;"), 4, "tested for null"),
    ("f.c", c_loop('printf("%f", x[i]);'), 4, "print"),
    ("f.c", c_loop("y[i] = x[i] +;"), 4, "syntax"),
    ("f.c", "int f(int n) {\n  return n ? n * f(n - 1) : 1;\n}", 2, "recursion"),
    ("f.py", "def f(x):\n    return [v for v in x if v > 0]", 2, "same element"),
    ("f.py", "def f(x, n):\n    m = [[0.0] * n] * n\n    m[0][0] = x\n    return m", 3, "shared"),
    ("f.py", "def f(x):\n r, m = [0], []\n for v in x:\n  r[0] = v\n  m.append(r)\n return m", 4, "shared"),
    ("f.py", "def f(x):\n    for v in x:\n        x.append(v)", 3, "iterated"),
    ("f.py", "def f(n: int):\n    return [[j for j in range(i)] for i in range(n)]", 1, "differ in length"),
    ("f.py", "def f(x):\n    return sorted(x)", 2, "'sorted'"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text", "line", "reason"), REFUSALS)
def test_a_refusal_names_the_line_and_writes_nothing(tmp_path, capfd, name, text, line, reason):
    source, output = tmp_path / name, tmp_path / "out.py"
    source.write_text(text)
    assert main(["lift", str(source), "--to", "numpy", "-o", str(output)]) == 1
    printed = capfd.readouterr()
    assert printed.err.startswith(f"{source}:{line}: error: ") and reason in printed.err
    assert not printed.out and not output.exists()


def test_a_function_with_nothing_parallel_is_refused(capfd):
    assert main(["lift", str(LOOPS / "refuse_feedback.cpp"), "--to", "numpy"]) == 1
    assert "refuse_feedback.cpp:8: error" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("f.c", None, [], "cannot read"),
        ("f.txt", b"", [], "language"),
        ("f.c", b"", [], "no function"),
        ("f.c", b"\xff\xfe\x00", [], "UTF-8"),
        ("f.py", b"def f(:", [], "not Python"),
        ("f.c", b"void f() {} void g() {}", [], "--function: f, g"),
        ("f.c", b"void f() {}", ["--function", "g"], "choose one of f"),
        ("f.c", b"void f(int n) {}", ["--sizes", "m=1"], "choose from n"),
        ("f.c", b"void f(int n) {}", ["--sizes", "n=big"], "not a size"),
        ("f.c", b"float f(float *x) { return x[7]; }", ["--sizes", "x=4"], "too short"),
    ],
)
def test_bad_usage(tmp_path, capfd, name, content, flags, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert main(["lift", str(tmp_path / name), *flags]) == 2
    assert message in capfd.readouterr().err


def test_the_source_is_never_overwritten(tmp_path):
    source = tmp_path / "f.py"
    source.write_text("def f(x): return x")
    assert main(["lift", str(source), "--to", "numpy", "-o", str(source)]) == 2
    assert source.read_text() == "def f(x): return x"


@pytest.mark.parametrize("name", ["rms_scale.c", "matvec_bias.cpp", "softmax.py"])
def test_a_file_as_windows_saves_it(tmp_path, name):
    clean, saved = LOOPS / name, tmp_path / "my éxamples" / name.upper()
    saved.parent.mkdir()
    saved.write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    assert symfuse.lift(saved, "numpy") == symfuse.lift(clean, "numpy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("f.c", "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40)) + "void f() { M40 }", "tokens"),
        ("f.c", "int f(int x) { return " + "- " * 20_000 + "x; }", "too deeply"),
        (
            "f.c",
            "void f(int *x, int n) {" + "for (int i = 0; i < n; i++) " * 13 + "x[i]++; }",
            "nested more than",
        ),
        ("f.py", "def f(x):\n" + "    x = x + 1\n" * 6_000, "statements"),
        ("f.c", " " * 2_000_001, "larger than"),
    ],
    ids=["macros", "depth", "loops", "statements", "bytes"],
)
def test_limits(tmp_path, monkeypatch, name, text, message):
    monkeypatch.setattr(limits, "PREPROCESSED_BYTES", 500_000)
    (tmp_path / name).write_text(text)
    with pytest.raises(SymfuseError, match=message):
        symfuse.lift(tmp_path / name, "numpy")


def test_the_users_names_do_not_clash_with_ours(tmp_path):
    text = "int f(int *np, int *lambda, int max, int quotient, int new) { int s = 0; "
    f = lifted(
        tmp_path,
        "f.c",
        text + "for (int i = 0; i < max; i++) s += np[i] * lambda[i] / quotient + new; return s; }",
    )
    assert f(np=np.array([-7, 9]), lambda_=np.array([1, 1]), max=2, quotient=2, new=10) == -3 + 4 + 20


def test_a_guarded_division_neither_faults_nor_warns(tmp_path):
    body = "for (int i = 0; i < n; i++) { q[i] = b[i] && a[i] > -9 ? a[i] / b[i] : 7; "
    body += "r[i] = b[i] ? 1.0f / b[i] : 0; }"
    f = lifted(tmp_path, "f.c", f"void f(int *a, int *b, int *q, float *r, int n) {{ {body} }}")
    q, r = np.zeros(3, np.int32), np.zeros(3, np.float32)
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        f(np.array([-7, 1, -(2**31)]), np.array([2, 0, -1]), q, r, 3)
    assert q.tolist() == [-3, 7, 7] and r.tolist() == [0.5, 0, -1]


def test_a_negative_count_runs_no_iterations(tmp_path):
    f = lifted(
        tmp_path,
        "f.c",
        "int f(int *x, int n) { int s = 5; for (int i = 0; i < n; i++) s += x[i]++; return s; }",
    )
    x = np.arange(4, dtype=np.int32)
    assert f(x, -1) == 5 and x.tolist() == [0, 1, 2, 3]


def test_a_stride_that_was_assumed_is_checked(tmp_path):
    loops = "for (int i = 0; i < m; i++) for (int j = 0; j < n; j++) c[i * ld + j] = i;"
    f = lifted(tmp_path, "f.c", f"void f(int *c, int m, int n, int ld) {{ {loops} }}")
    with pytest.raises(ValueError, match="ld < n"):
        f(np.zeros(9, np.int32), 2, 3, 2)


def test_a_structure_a_null_pointer_and_a_header(tmp_path):
    (tmp_path / "matrix.h").write_text("typedef struct { int rows, cols; float **vals; } matrix;")
    loops = (
        "for (int i = 0; i < m.rows; i++) for (int j = 0; j < m.cols; j++) m.vals[i][j] *= by ? by[j] : 2;"
    )
    f = lifted(tmp_path, "f.c", f'#include "matrix.h"\nvoid f(matrix m, const float *by) {{ {loops} }}')
    m = SimpleNamespace(rows=1, cols=2, vals=np.ones((2, 2), np.float32))
    f(m, None)
    f(m, np.array([3, 4]))
    assert m.vals.tolist() == [[6, 8], [1, 1]]


def test_a_vector_that_the_source_resizes_is_returned(tmp_path):
    text = "void f(const vector<int>& x, vector<int>& y) { y.clear(); for (int v : x) y.push_back(-v); }"
    f, y = lifted(tmp_path, "f.cpp", text), np.zeros(2, np.int32)
    assert f(np.array([1, 2, 3]), y).tolist() == [-1, -2, -3] and not y.any()
    f(np.array([1, 2]), y)
    assert y.tolist() == [-1, -2]
