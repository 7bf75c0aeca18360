"""`symfuse compile` and `symfuse opt` on bad and odd input. A scratch pass stands in for the search."""

import codecs
import json
import os
import stat

import numpy as np
import pytest

from support.commands import ADD, SCRATCH_PASSES, command, run_module, symfuse
from symfuse.cli.main import main
from symfuse.passes.registry import PASSES

X = np.arange(4, dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", SCRATCH_PASSES["PYTHONPATH"])
    monkeypatch.syspath_prepend(SCRATCH_PASSES["PYTHONPATH"])
    monkeypatch.setitem(PASSES, "sgraph-superoptimize", "scratch_pass:Scratch")
    (tmp_path / "in.mlir").write_text(ADD)
    (tmp_path / "out").write_text("earlier")
    return tmp_path


UNCOMPILABLE = "func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> { return %x : tensor<*xf32> }"


@pytest.mark.parametrize(
    ("contents", "arguments", "status", "message"),
    [
        (None, ["missing.mlir"], 2, "error: cannot read missing.mlir: No such file or directory"),
        (None, ["."], 2, "error: cannot read .: Is a directory"),
        (b"", ["in.mlir"], 2, "error: in.mlir is empty"),
        (b"\nDear diary,", ["in.mlir"], 2, "in.mlir:2:1: error: not valid MLIR: custom op 'Dear' is unknown"),
        (codecs.BOM_UTF8 + b"}", ["in.mlir"], 2, "in.mlir:1:1: error: not valid MLIR"),
        (ADD.encode("utf-16"), ["in.mlir"], 2, "not valid MLIR"),
        (b"ML\xefR\x0d", ["in.mlir"], 2, "not valid MLIR"),
        (b'"sgraph.region"() : () -> ()', ["in.mlir"], 1, "in.mlir:1:1: error: "),
        (UNCOMPILABLE.encode(), ["in.mlir"], 1, "error: "),
        (None, ["in.mlir", "--target=sm_9"], 2, "unknown target 'sm_9'; choose one of cpu, sm_80, sm_90"),
        (None, ["in.mlir", "--iree-go-faster"], 2, "Unknown command line argument '--iree-go-faster'"),
        (None, ["in.mlir", "--iree-opt-level=O9"], 2, "--iree-opt-level"),
        (None, ["in.mlir", "in.mlir"], 2, "Too many positional arguments"),
        (None, ["in.mlir", "--report=r.pdf"], 2, "must end in .json or .html"),
        (None, ["in.mlir", "--check"], 2, "--check reads PTX"),
        (None, ["in.mlir", "--do=refuse"], 2, "error: unknown device 'toaster'"),
        (None, ["in.mlir", "--do=die"], 1, "the Python worker died of signal 9"),
        (None, ["in.mlir", "--iree-preprocessing-pass-pipeline=misspelt"], 1, "nothing was optimized"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(contents, arguments, status, message, folder, capfd):
    if contents is not None:
        (folder / "in.mlir").write_bytes(contents)
    assert main(["compile", *arguments, "-o", "out"]) == status
    printed = capfd.readouterr().err
    assert message in printed and printed.count("\n") == 1, printed
    assert (folder / "out").read_text() == "earlier"
    assert sorted(os.listdir()) == ["in.mlir", "out"]


@pytest.mark.parametrize(
    ("output", "status", "message"),
    [
        ("in.mlir", 2, "in.mlir is the input"),
        (".", 2, "it is a folder"),
        ("no/such/out", 2, "cannot write no/such/out: No such file"),
        ("/dev/full", 1, "No space left on device"),
    ],
)
def test_a_bad_output_is_named(output, status, message, folder, capfd):
    assert main(["compile", "in.mlir", "-o", output]) == status
    assert message in capfd.readouterr().err
    assert (folder / "in.mlir").read_text() == ADD


@pytest.mark.parametrize("arguments", [[], ["compiler"], ["compile"], ["plugin-path", "extra"]])
def test_bad_usage_points_to_the_help(arguments, capfd):
    assert main(arguments) == 2
    assert capfd.readouterr().err.endswith("--help`\n")


def reprinted(*flags):
    return command("iree-opt", "in.mlir", *flags, text=False).stdout


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("mon modèle {1}.MLIR", lambda: codecs.BOM_UTF8 + ADD.replace("\n", "\r\n").encode()),
        ("@generic.mlir", lambda: reprinted("--mlir-print-op-generic", "--mlir-print-debuginfo")),
        ("model.mlirbc", lambda: reprinted("--emit-bytecode")),
    ],
)
def test_files_as_people_save_them(name, contents, folder):
    (folder / name).write_bytes(contents())
    assert main(["compile", name, "-o", "résultat final.vmfb"]) == 0
    np.testing.assert_array_equal(run_module((folder / "résultat final.vmfb").read_bytes(), X), 2 * X)


def test_a_pipe_at_both_ends():
    result = symfuse("compile", "-", "-o", "-", input=ADD.replace("@main", "@twice").encode(), text=False)
    np.testing.assert_array_equal(run_module(result.stdout, X, function="twice"), 2 * X)


def test_the_output_keeps_its_link_and_its_mode(folder):
    (folder / "out").chmod(0o640)
    (folder / "link").symlink_to("out")
    assert main(["compile", "in.mlir", "-o", "link"]) == 0
    assert (folder / "link").is_symlink() and stat.S_IMODE((folder / "out").stat().st_mode) == 0o640
    assert (folder / "out").read_bytes() != b"earlier"


def test_other_flags_reach_iree(folder):
    flags = [
        "--dump-compilation-phases-to=the phases",
        "--iree-llvmcpu-target-cpu=generic",
        "--iree-preprocessing-pass-pipeline=builtin.module(util.func(cse), canonicalize)",
    ]
    assert main(["compile", *flags, "in.mlir", "-o", "out", "--compile-to", "flow"]) == 0
    assert 'cpu = "generic"' in (folder / "out").read_text()
    assert "sgraph.passes" in next((folder / "the phases").glob("*preprocessing.mlir")).read_text()


def test_warnings_are_shown_and_remarks_on_request(capfd):
    main(["compile", "in.mlir", "-o", "out", "--do=comment"])
    printed = capfd.readouterr().err
    assert "warning: second" in printed and "remark" not in printed
    main(["compile", "in.mlir", "-o", "out", "--do=comment", "--remarks"])
    assert "remark: first" in capfd.readouterr().err


def test_stock_iree_takes_over_when_it_rejects_the_optimized_module(folder, capfd):
    assert main(["compile", "in.mlir", "-o", "out", "--do=confuse_iree", "--strict"]) == 1
    assert main(["compile", "in.mlir", "-o", "out", "--do=confuse_iree", "--report=r.json"]) == 0
    assert "warning: nothing is optimized" in capfd.readouterr().err
    assert json.loads((folder / "r.json").read_text())["totals"]["optimized"] == 0
    np.testing.assert_array_equal(run_module((folder / "out").read_bytes(), X), 2 * X)


def test_kernels_are_tried_only_after_the_compile_has_failed(folder, capfd):
    assert (
        main(["compile", "in.mlir", "-o", "out", "--do=spoil_unless_tried", "--note=runs", "--strict"]) == 0
    )
    assert (folder / "runs").read_text() == "deferred tried " and not capfd.readouterr().err
    np.testing.assert_array_equal(run_module((folder / "out").read_bytes(), X), 2 * X)


def test_opt_keeps_the_output_when_it_fails(folder, capfd):
    (folder / "bad.mlir").write_bytes(codecs.BOM_UTF8 + b"nonsense")
    assert main(["opt", "bad.mlir", "-o", "out"]) == 2
    assert capfd.readouterr().err.startswith("bad.mlir:1:1: error: ")
    assert main(["opt", "in.mlir", "-o", "out", "--pass-pipeline", "builtin.module(sgraph-misspelt)"]) == 2
    assert main(["opt", "missing.mlir", "-o", "out"]) == 2
    assert (folder / "out").read_text() == "earlier"
    assert main(["opt", "in.mlir", "-o", "out", "--sgraph-superoptimize"]) == 0
    assert "sgraph.passes" in (folder / "out").read_text()
