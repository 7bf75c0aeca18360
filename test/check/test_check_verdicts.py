"""Verdicts on small PTX kernels: their order, their honesty, bundles of blocks, and bad input."""

import json
import shutil

import numpy as np
import pytest

import symfuse
from support import ptx_text
from support.kernel_corpus import FOLDER
from support.ptx_text import DOUBLE, INDEX, POSITIVE, STORE, judge
from symfuse.algebra import Axis, Definition, DType, Program, Tensor, apply, reduce
from symfuse.check import coverage
from symfuse.check.api import compare
from symfuse.check.sides import Formula
from symfuse.cli.main import main

IN_BLOCK = "setp.eq.u32 %p0, %r20, 777; setp.eq.and.u32 %p0, %t, 5, %p0;"
MLIR = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.addf %x, %x : tensor<64xf32>
  return %y : tensor<64xf32>
}"""


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (DOUBLE + STORE, "equivalent"),
        (IN_BLOCK + "@!%p0 " + DOUBLE + STORE, "different"),
        (IN_BLOCK + "@%p0 ld.global.f32 %r0, [%d0+4];" + DOUBLE + STORE, "different"),
        (
            "and.b32 %r1, %r22, 0x3FFF; mad.wide.u32 %d0, %r1, 4, %a0; ld.global.f32 %r0, [%d0];"
            + DOUBLE
            + STORE,
            "different",
        ),
        ("ld.global.f32 %r0, [%at0];" + DOUBLE + STORE, "different"),
        (IN_BLOCK + DOUBLE + "@!%p0 " + STORE, "undefined"),
        (IN_BLOCK + DOUBLE + STORE + "@%p0 st.global.f32 [%d1+128], %r0;", "race"),
        (DOUBLE + "st.global.f32 [%at1], %r0;", "race"),
        ("ld.global.f32 %r1, [%d0+4];" + DOUBLE + STORE, "out-of-bounds"),
        ("st.shared.f32 [tile], %r0; ld.global.f32 %r1, [%d0+4];" + STORE, "out-of-bounds"),
        ("st.shared.f32 [tile], %r0;", "race"),
        (IN_BLOCK + "@!%p0 " + STORE, "undefined"),
    ],
)
def test_one_thread_among_many_blocks(body, verdict):
    result = judge(body, grid=1000)
    assert result.verdict == verdict, result


@pytest.mark.parametrize(
    ("body", "verdict", "message"),
    [
        (DOUBLE + POSITIVE + "@%p0 " + STORE + "@!%p0 " + STORE, "equivalent", "all 64"),
        (DOUBLE + POSITIVE + "@%p0 " + STORE, "undefined", "on some inputs"),
        (POSITIVE + "@%p0 ld.global.f32 %r1, [%d0+400];" + DOUBLE + STORE, "out-of-bounds", "input0"),
        (
            "abs.f32 %r1, %r0; setp.lt.f32 %p0, %r1, -1.0; @%p0 trap;" + DOUBLE + STORE,
            "unknown",
            "no input was found",
        ),
        ("sqrt.rn.f32 %r1, %r0; mul.f32 %r0, %r1, %r1;" + DOUBLE + STORE, "different", "nan"),
        ("add.f32 %r1, %r0, 1e9; sub.f32 %r0, %r1, 1e9;" + DOUBLE + STORE, "different", "floating point"),
        (
            "ld.shared.f32 %r1, [tile]; fma.rn.f32 %r0, %r1, 0.0, %r0;" + DOUBLE + STORE,
            "undefined",
            "shared tile",
        ),
        ("ld.shared.u32 %r1, [tile]; mad.wide.u32 %d1, %r1, 4, %d1;" + STORE, "undefined", "an address"),
        ("ld.shared.u32 %r1, [tile]; setp.eq.u32 %p0, %r1, 0; @%p0 ret;" + STORE, "undefined", "a branch"),
        (
            "cvt.rzi.u32.f32 %r1, %r0; mad.wide.u32 %d1, %r1, 4, %d1;" + STORE,
            "race",
            "output0",
        ),
        ("add.u32 %r0, %r0, 0x800000;" + STORE, "unsupported", "add.u32"),
        ("add.u32 %r0, %r0, 0x400000;" + STORE, "different", "the candidate"),
        ("atom.global.max.s16 %h0, [%d0], 1;" + DOUBLE + STORE, "equivalent", "all 64"),
        ("dp4a.u32.u32 %r0, %r0, %r0, %r0;" + STORE, "unsupported", "dp4a"),
        (
            "again: mul.f32 %r0, %r0, 0.5;" + POSITIVE + "@%p0 bra again;" + STORE,
            "different",
            "the candidate 0",
        ),
        (
            "mov.f32 %r1, %r0; again: mul.f32 %r1, %r1, 0.5; setp.gt.f32 %p0, %r1, 1e30; @%p0 bra again;"
            + DOUBLE
            + STORE,
            "unsupported",
            "iterations depends on data",
        ),
        ("again:" + DOUBLE + "bra again;", "unknown", "never ends"),
    ],
)
def test_paths_and_values(body, verdict, message):
    result = judge(body)
    assert (result.verdict, message in result.message) == (verdict, True), result


def test_a_counting_loop_that_never_ends_meets_the_time_limit():
    result = judge(
        "mov.u32 %r1, 1; again: add.u32 %r1, %r1, 2; setp.ne.u32 %p0, %r1, 0; @%p0 bra again;", time_limit=0.5
    )
    assert (result.verdict, result.exit_status) == ("unknown", 3)
    assert "loop that has not ended" in result.message


def test_approximations_are_listed_and_can_be_switched_off():
    body, third = "mul.f32 %r0, %r0, 0f3EAAAAAB;" + STORE, lambda x, i: x[i] / 3
    assert judge(body, third).approximations == ["rounded-constant"]
    assert judge(body, third, without=["all"]).verdict == "unknown"
    assert judge(body.replace("AAAB", "B000"), third).verdict == "different"


def test_unknown_reports_the_share_that_is_proved():
    body = (
        "setp.lt.u32 %p0, %t, 8; @%p0 div.rn.f32 %r0, %r0, 3.0; @!%p0 mul.f32 %r0, %r0, 0f3EAAAAAB;" + STORE
    )
    result = judge(body, lambda x, i: x[i] / 3, without=["all"])
    assert (result.verdict, result.covered, result.locations) == ("unknown", 16, 64)


@pytest.mark.parametrize("wrong", [False, True])
def test_locations_spread_over_processes(monkeypatch, wrong):
    in_chunks = coverage.Coverage._in_chunks
    monkeypatch.setattr(coverage.os, "sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr(
        coverage.Coverage,
        "_in_chunks",
        lambda self, rest, patience: rest if patience < 1e9 else in_chunks(self, rest, patience),
    )
    result = judge("setp.eq.u32 %p0, %r22, 700;" + "@!%p0 " * wrong + DOUBLE + STORE, grid=32)
    assert result.verdict == ("different" if wrong else "equivalent")
    assert result.witness.index == (700,) if wrong else result.covered == 1024


def test_formulas_that_only_z3_can_match():
    i, k = Axis("i", 4), Axis("k", 500)
    x, y = Tensor("x", (4, 500), DType.F32), Tensor("y", (4,), DType.F32)
    bodies = apply("maximum", x[i, k], 0), (x[i, k] + apply("abs", x[i, k])) / 2, apply("abs", x[i, k])
    a, b, c = (
        Formula(Program((x,), (Definition(y, (i,), reduce("sum", k, body * body)),), (y,))) for body in bodies
    )
    assert (compare(a, b).verdict, compare(a, c).verdict) == ("equivalent", "different")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mlir").write_text(MLIR)
    (tmp_path / "k.ptx").write_text(ptx_text.text(INDEX + DOUBLE + STORE))
    (tmp_path / "copy.ptx").write_text(ptx_text.text(INDEX + STORE))
    return tmp_path


def test_the_witness_is_saved_and_really_breaks_the_kernel(files, capsys):
    assert (
        main(
            [
                "check",
                "a.mlir",
                "copy.ptx",
                "--grid",
                "2,1,1",
                "--block",
                "32",
                "--json",
                "--witness",
                "w.npz",
            ]
        )
        == 1
    )
    answer, saved = json.loads(capsys.readouterr().out), np.load("w.npz")
    value = saved["input0"][tuple(saved["index"])]
    assert (answer["verdict"], answer["witness"]["reference"], answer["witness"]["candidate"]) == (
        "different",
        2 * value,
        value,
    )


def launches(*steps, **rest):
    entries = [{"file": file, "grid": [2], "block": [32], "arguments": names} for file, *names in steps]
    return json.dumps({"version": 1, "launches": entries, **rest})


def test_launch_files(files):
    vector = {"shape": [64], "dtype": "f32"}
    (files / "two.json").write_text(
        launches(("copy.ptx", "input0", "t"), ("k.ptx", "t", "output0"), buffers={"t": vector})
    )
    (files / "own.json").write_text(
        launches(("k.ptx", "input0", "input0"), buffers={"input0": vector}, outputs=["input0"])
    )
    assert symfuse.check("a.mlir", "two.json").verdict == "equivalent"
    assert symfuse.check("own.json", "two.json").verdict == "equivalent"
    assert symfuse.check("own.json", "copy.ptx", grid=2, block=32).verdict == "different"


@pytest.mark.parametrize(
    ("name", "text", "arguments", "message"),
    [
        ("k.ptx", "int main() {}", "--grid 2 --block 32", "k.ptx:1: error: malformed PTX"),
        ("k.ptx", "", "--grid 2 --block 32", "holds no kernel"),
        ("k.ptx", ptx_text.text("", 1), "--grid 2 --block 32", "takes 1 arguments"),
        ("k.ptx", ptx_text.text("", 3), "--grid 2 --block 32", "--argument"),
        ("k.ptx", None, "", "--grid and --block"),
        ("k.ptx", None, "--grid 2", "both a grid and a block"),
        ("k.ptx", None, "--grid 2 --block 2000", "at most 1024 threads"),
        ("k.ptx", None, "--grid 0 --block 32", "positive"),
        ("k.ptx", None, "--grid 2 --block 32 --entry other", "name one of probe"),
        ("k.ptx", None, "--grid 2 --block 32 --without luck", "unknown approximation"),
        ("missing.cu", None, "--grid 2 --block 32", "cannot read missing.cu"),
        ("b.mlir", MLIR.replace("64", "65"), "", "input 0 is 64xf32 in the reference and 65xf32"),
        ("l.json", "{", "", "l.json:1:2: error: not a launch file"),
        ("l.json", launches(("k.ptx", "input0", "out")), "", "no buffer 'out'"),
        ("l.json", launches(grid=1), "", "unknown key 'grid'"),
        pytest.param(
            "k.cu",
            "__global__ void f() { oops; }",
            "--grid 2 --block 32",
            'k.cu(1): error: identifier "oops"',
            marks=pytest.mark.cuda_toolkit,
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_bad_input(files, capsys, name, text, arguments, message):
    if text is not None:
        (files / name).write_text(text)
    assert main(["check", "a.mlir", name, *arguments.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.cuda_toolkit
def test_a_file_as_windows_saves_it_under_an_awkward_name(tmp_path):
    case, folder = FOLDER / "cases/kernels/row_sum_tree", tmp_path / "my kernels"
    folder.mkdir()
    kernel = folder / 'sum $(touch x) "2".cu'
    kernel.write_text((case / "kernel.cu").read_text(), encoding="utf-8-sig", newline="\r\n")
    result = symfuse.check(shutil.copy(case / "reference.mlir", folder), kernel, grid=4, block=128)
    assert (result.verdict, result.message.startswith(f"{kernel}:10: ")) == ("race", True)
