"""A project's C as it is: flags, globals, structures, and pointers that move."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from lifting import lifted

import symfuse
from symfuse.cli.main import main
from symfuse.errors import SymfuseError, UsageError

SCALE = "#include <real.h>\nvoid f(REAL *x, int n) { for (int i = 0; i < n; i++) x[i] *= FACTOR; }\n"


@pytest.fixture
def source(tmp_path):
    for folder in ("my headers", "src", "build"):
        (tmp_path / folder).mkdir()
    (tmp_path / "my headers" / "real.h").write_text("typedef double REAL;")
    (tmp_path / "src" / "f.c").write_text(SCALE)
    return tmp_path / "src" / "f.c"


def factor_of(text):
    exec(text, scope := {})
    scope["f"](x := np.ones(1), 1)
    return x[0]


def test_folders_and_macros_on_the_command_line(source, capfd):
    assert (
        main(
            ["lift", str(source), "-I", str(source.parents[1] / "my headers"), "-DFACTOR=3", "--to", "numpy"]
        )
        == 0
    )
    assert factor_of(capfd.readouterr().out) == 3


@pytest.mark.parametrize(
    "command",
    [
        {"command": "never-run '-I../my headers' -D FACTOR=4 -fplugin=never-loaded -c ../src/f.c -o f.o"},
        {"arguments": ["cc", "-isystem", "../my headers", "-DFACTOR=4", "-std=c11", "../src/f.c"]},
    ],
)
def test_a_database_is_found_and_the_users_macro_wins(source, command):
    build = source.parents[1] / "build"
    entries = [{"directory": str(build), "file": "../src/f.c", **command}]
    (build / "compile_commands.json").write_text(json.dumps(entries), encoding="utf-8-sig")
    assert factor_of(symfuse.lift(source, "numpy")) == 4
    assert factor_of(symfuse.lift(source, "numpy", define=["FACTOR=5"])) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[\n{", r"json:2: this is not JSON"),
        ("[]", "no entry"),
        ('[{"file": "f.c"}]', "each with 'directory'"),
        ('[{"directory": "../src", "file": "f.c", "command": "cc -funsigned-char"}]', "-funsigned-char"),
    ],
)
def test_a_bad_database(source, content, message):
    (database := source.parents[1] / "build" / "flags.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        symfuse.lift(source, "numpy", compile_commands=database)


def test_a_header_is_never_overwritten(source):
    header = source.parents[1] / "my headers" / "real.h"
    with pytest.raises(UsageError):
        symfuse.lift(source, "numpy", include=[header.parent], define=["FACTOR=2"], output=header)
    assert header.read_text() == "typedef double REAL;"


def test_a_header_in_angle_brackets_beside_the_file(source):
    (source.parent / "real.h").write_text("#define REAL double\n#define FACTOR 6")
    assert factor_of(symfuse.lift(source, "numpy")) == 6


def test_the_function_with_a_scop_is_the_one_to_lift(tmp_path):
    (path := tmp_path / "f.c").write_text("void g(int *x) {}\nvoid f(int *x) {\n#pragma scop\nx[0] = 1;\n}")
    assert "def f(" in symfuse.lift(path, "numpy")


def test_a_global_that_the_file_only_reads_keeps_its_value():
    f = lifted("float gain = 2, taps[2] = {1, 3};\nfloat f(int i) { return gain * taps[i]; }")
    assert f(1) == 6 and "gain keeps its initial value" in f.__doc__


@pytest.mark.parametrize(
    ("other", "suffix"),
    [
        ("void g(void) { gain++; }", ".c"),
        ("float *g(void) { return &gain; }", ".c"),
        ("void h(float &); void g() { h(gain); }", ".cpp"),
    ],
)
def test_a_global_that_may_change_is_a_parameter(other, suffix):
    assert (
        lifted(f"float gain = 2;\n{other}\nfloat f(float x) {{ return gain * x; }}", suffix)(3, gain=5) == 15
    )


def test_global_arrays_are_parameters_in_the_order_of_use():
    f = lifted("static int a[2][3], total;\nvoid f(void) { for (int i = 0; i < 3; i++) total += a[1][i]++; }")
    assert f(total=10, a=(a := np.ones((2, 3), np.int32))) == 13 and a.tolist() == [[1, 1, 1], [2, 2, 2]]


def test_a_field_that_is_pointed_at_another_array():
    text = "typedef struct { float *ring, *slot; void *file; } Log;\n"
    f = lifted(text + "void f(Log *g, int at) { g->slot = g->ring + at; g->slot[0] = 7; }")
    f(log := SimpleNamespace(ring=np.zeros(2, np.float32), slot=None), 1)
    assert log.ring.tolist() == [0, 7] and "g.slot" in f.__doc__
    with pytest.raises(SymfuseError, match=r":2: .*'g\.file'"):
        lifted(text + "int f(Log *g) { return !g->file; }")


def test_a_reference_keeps_its_array_when_the_pointer_moves():
    f = lifted("void f(int *x, int *y) { int &first = x[0]; x = y; first = 1; x[0] = 2; }", ".cpp")
    f(x := np.zeros(1, np.int32), y := np.zeros(1, np.int32))
    assert (x[0], y[0]) == (1, 2)
