"""No output option of a command or a pass overwrites a file that it reads, under any name."""

import os
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import commands
from symfuse.cli.main import main

FILES = {
    "in.mlir": commands.ADD,
    "base.toml": 'version = 1\nlike = "a100"',
    "gpu.toml": 'version = 1\nlike = "base.toml"',
    "loop.c": '#include "twice.h"\nvoid f(float *x, int n) { for (int i = 0; i < n; i++) x[i] *= TWO; }',
    "twice.h": "#define TWO 2",
    "workloads.json": '{"format": 1, "workloads": {}}',
    "other.vmfb": "a module",
    "bundle/manifest.json": '{"format": 1, "target": "cpu", "versions": {}, "cases": []}',
    "bundle/runner/main.py": "",
    "bundle/modules/one.vmfb": "a module",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for name in ("link.json", "link.npz"):
        os.symlink("in.mlir", name)
    os.link("in.mlir", "hard.mlir")
    yield
    assert {name: Path(name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize(
    "line",
    [
        "compile in.mlir -o out --save-tuned bundle/../in.mlir",
        "compile in.mlir -o out --save-tuned hard.mlir",
        "compile in.mlir -o out --report link.json",
        "compile link.json -o in.mlir",
        "compile in.mlir -o out --iree-scheduling-dump-statistics-file=in.mlir",
        "compile in.mlir -o other.vmfb --iree-parameter-import=model=other.vmfb",
        "compile in.mlir -o base.toml --target sm_80 --device gpu.toml",
        "compile loop.c -o twice.h",
        "lift loop.c -o twice.h",
        "opt in.mlir -o hard.mlir",
        "opt in.mlir -o out -p 'builtin.module(sgraph-superoptimize{save-tuned=link.json})'",
        "check in.mlir in.mlir --witness link.npz",
        "bench . --json link.json",
        "bench in.mlir --json workloads.json",
        "bench in.mlir --module other.vmfb --json other.vmfb",
        "bench in.mlir --module bundle/modules/one.vmfb --bundle bundle",
        "bench bundle --json bundle/manifest.json",
    ],
)
def test_a_command_refuses(line, capfd):
    assert main(shlex.split(line)) == 2
    assert "choose another name for the output" in capfd.readouterr().err


@pytest.mark.parametrize("source", ["in.mlirbc", "-"])
def test_a_pass_in_iree_compile_refuses(source):
    commands.command("iree-opt", "in.mlir", "--emit-bytecode", "-o", "in.mlirbc", check=True)
    before = Path("in.mlirbc").read_bytes()
    flags = commands.plugin_flags("sgraph-superoptimize{save-tuned=./in.mlirbc}")
    with open("in.mlirbc" if source == "-" else os.devnull, "rb") as stdin:
        finished = commands.command("iree-compile", source, *flags, "-o", "out", stdin=stdin)
    assert finished.returncode == 1 and "is the input" in finished.stderr
    assert Path("in.mlirbc").read_bytes() == before


def test_the_weights_beside_an_onnx_model_are_an_input(capfd):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    weight = numpy_helper.from_array(np.ones(4, np.float32), "w")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "main", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert main(["compile", "m.onnx", "-o", "m.data"]) == 2
    assert "m.data is the input" in capfd.readouterr().err
