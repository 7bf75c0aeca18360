"""`symfuse bench` on the CPU."""

import json
import subprocess
import sys
import weakref

import numpy as np
import pytest

from support.workloads import BENCHMARKS, assert_values, with_weights, workload
from symfuse.bench.builds import build_stock
from symfuse.bench.reference import expect
from symfuse.bench.workloads import find_workloads
from symfuse.cli.main import main
from symfuse.runner.arguments import Argument
from symfuse.runner.manifest import Manifest
from symfuse.runtime.modules import Function

QUICK = ["--seconds", "0.01", "--threads", "1"]
SWIGLU = BENCHMARKS / "small" / "swiglu_ragged.jax.f32.mlir"


def elementwise(operation, name="main"):
    return f"""
    func.func @{name}(%x: tensor<?x5xf32>, %unused: tensor<3xi32>) -> tensor<?x5xf32> {{
      %y = {operation} %x : tensor<?x5xf32>
      return %y : tensor<?x5xf32>
    }}"""


def bench(*arguments):
    return main(["bench", *map(str, arguments)])


def test_table_json_and_plot(tmp_path, capsys):
    assert bench(SWIGLU, *QUICK, "--json", tmp_path / "r.json", "--plot", tmp_path / "r.svg") == 0
    results = json.loads((tmp_path / "r.json").read_text())
    (case,) = results["cases"].values()
    assert results["complete"] and results["machine"]["bandwidth"] > 0
    assert (case["bytes"], case["flops"]) == (4 * (7000 + 2 * 333_000 + 7 * 333), 4 * 7 * 1000 * 333)
    assert list(case["contenders"]) == ["symfuse", "IREE O0", "IREE O3"]
    for entry in case["contenders"].values():
        assert entry["status"] == "right" and 0 < entry["error"] < 1e-5 and entry["seconds"] > 0
    assert case["contenders"]["IREE O0"]["dispatches"] == 2
    assert "over the faster stock build" in capsys.readouterr().out
    assert "IREE O3" in (tmp_path / "r.svg").read_text()


def test_a_bundle_runs_alone_and_tells_wrong_and_broken_modules(tmp_path):
    source, folder = tmp_path / "my model.mlir", tmp_path / "my bundle"
    source.write_text(elementwise("stablehlo.exponential"), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "wrong.vmfb").write_bytes(build_stock(elementwise("stablehlo.abs")).module)
    (tmp_path / "broken.vmfb").write_bytes(b"not a module")
    modules = ["--module", tmp_path / "broken.vmfb", "--module", tmp_path / "wrong.vmfb"]
    assert bench(source, "--only", "O0", *modules, "--size", 9, "--bundle", folder) == 0

    run = subprocess.run([sys.executable, folder, *QUICK], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    case = json.loads((tmp_path / "results.json").read_text())["cases"]["my model"]
    assert [entry["status"] for entry in case["contenders"].values()] == ["right", "failed", "wrong"]
    assert "wrong.vmfb is wrong" in run.stdout and "broken.vmfb failed" in run.stdout


def test_guessed_inputs_stay_in_the_domain_of_the_function():
    expected = expect(workload(elementwise("stablehlo.log", "logarithm")), size=4)
    assert expected.problem.function == "logarithm"
    assert expected.outputs[0].shape == (4, 5) and np.isfinite(expected.outputs[0]).all()


def test_scalar_arguments_and_integer_results():
    source = """
    func.func @main(%x: tensor<8xi32>, %n: i32) -> tensor<8xi32> {
      %y = linalg.map ins(%x : tensor<8xi32>) outs(%x : tensor<8xi32>) (%a: i32, %_: i32) {
        %sum = arith.addi %a, %n : i32
        linalg.yield %sum : i32
      }
      return %y : tensor<8xi32>
    }"""
    assert_values(source, build_stock(source))


def test_stock_is_the_reference_for_what_the_algebra_cannot_say(tmp_path):
    source = workload("""
    func.func @main(%x: tensor<300xf32>) -> tensor<300xf32> {
      %y = "stablehlo.sort"(%x) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }) {dimension = 0} : (tensor<300xf32>) -> tensor<300xf32>
      return %y : tensor<300xf32>
    }""")
    assert bench(source.path, "--only", "O0", "--bundle", tmp_path) == 0
    assert Manifest.load(tmp_path).cases[0].contenders[0].problem.reference_kind == "stock"


def test_a_bundle_carries_no_weights(tmp_path):
    (tmp_path / "model.mlir").write_text(with_weights(512))
    folder = tmp_path / "bundle"
    assert bench(tmp_path / "model.mlir", "--only", "symfuse,O0", "--bundle", folder) == 0
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 512 * 512 * 4 / 2
    assert bench(folder, *QUICK, "--json", tmp_path / "r.json") == 0
    case = json.loads((tmp_path / "r.json").read_text())["cases"]["model"]
    assert case["reference"] == "float64" and case["bytes"] > 2 * 512 * 512 * 4
    assert {entry["status"] for entry in case["contenders"].values()} == {"right"}


def test_a_bound_call_keeps_the_arrays_that_it_shares():
    x = Argument("act", (4, 5), "f32").make(0)
    alive = weakref.ref(x)
    call = Function(build_stock(elementwise("stablehlo.abs")).module).bind(x, np.zeros(3, np.int32))
    del x
    assert alive() is not None and len(call()) == 1


def test_default_workloads_by_name():
    assert len(find_workloads([])) == 32
    assert len(find_workloads(["*.f16"])) == 10
    (lora,) = find_workloads(["lora.torch.f32"])
    assert [each.name for each in lora.siblings()] == ["lora.torch.f32", "lora.jax.f32"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mlir"], "cannot read missing.mlir"),
        (["notes.mlir"], "not valid MLIR"),
        (["lora", "--target", "sm_9"], "unknown target 'sm_9'"),
        (["lora", "--only", "O2"], "unknown contender 'O2'"),
        (["lora", "--options", "speed=11"], "unknown option 'speed'"),
        (["lora", "--seconds", "0"], "invalid positive float"),
        (["lora", "--sconds=1"], "unrecognized argument --sconds"),
        (["lora", "--json", "nowhere/r.json"], "cannot write nowhere/r.json"),
        (["lora", "--plot", "r.txt"], "end its name with"),
        (["lora", "--bundle", "."], "is not a bundle"),
        (["two.mlir"], "the module has first, second"),
        (["described"], "argument 0 is described as [2, 6], and is [?, 5]"),
        (["two.mlir", "--json", "two.mlir"], "two.mlir is the input"),
        (["old", "--only", "O0"], "is already built"),
        (["old"], "bundle format 0"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, tmp_path, monkeypatch, capsys):
    catalog = {"format": 1, "workloads": {"a": {"arguments": [["act", [2, 6]], ["index", [3], 2]]}}}
    files = {
        "notes.mlir": "buy milk",
        "two.mlir": elementwise("stablehlo.exponential", "first")
        + elementwise("stablehlo.exponential", "second"),
        "described/a.mlir": elementwise("stablehlo.exponential"),
        "described/workloads.json": json.dumps(catalog),
        "old/manifest.json": '{"format": 0}',
        "old/runner/main.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    assert bench(*arguments) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1


def test_a_failure_leaves_the_earlier_bundle(tmp_path):
    folder = tmp_path / "bundle"
    assert bench(SWIGLU, "--only", "O0", "--bundle", folder) == 0
    (folder / "results.json").write_text("{}")
    (tmp_path / "notes.mlir").write_text("buy milk")
    assert bench(tmp_path / "notes.mlir", "--bundle", folder) == 2
    assert [each.name for each in Manifest.load(folder).cases[0].contenders] == ["IREE O0"]
    assert bench(SWIGLU, "--only", "O3", "--bundle", folder) == 0
    assert [each.name for each in Manifest.load(folder).cases[0].contenders] == ["IREE O3"]
    assert (folder / "results.json").exists()


@pytest.mark.slow
def test_peers_compute_the_same_function(tmp_path):
    for module in ("torch", "jax", "onnxruntime", "onnxscript"):
        pytest.importorskip(module)
    assert bench(SWIGLU, "--only", "O0", "--peers", *QUICK, "--json", tmp_path / "r.json") == 0
    (case,) = json.loads((tmp_path / "r.json").read_text())["cases"].values()
    peers = {name: entry["status"] for name, entry in case["contenders"].items() if entry["role"] == "peer"}
    assert peers == dict.fromkeys(["torch-eager", "torch.compile", "xla", "onnxruntime"], "right")
