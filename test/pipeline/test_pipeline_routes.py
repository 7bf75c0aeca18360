"""The dialect carries the whole search: the passes give the same kernels however they are run."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fuzz.trial import call, superoptimize
from support.workloads import assert_right

SOURCE = Path(__file__).parents[1] / "lit" / "passes" / "Inputs" / "normalized_projection.mlir"
PASSES = ["import", "rewrite", "generate{device=h100}", "prune{keep=2}", "verify", "tune", "lower"]
TOOLS = Path(sys.executable).parent
CUDA = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"]

SCRIPT = """
import sys
from iree.compiler import ir, passmanager
import symfuse
from symfuse.passes.lower import Lower

with ir.Context() as context:
    symfuse.register(context)
    module = ir.Module.parse(sys.stdin.read())
    manager = passmanager.PassManager.parse(
        "builtin.module(sgraph-import,canonicalize,sgraph-rewrite,sgraph-generate{device=h100},"
        "sgraph-prune,sgraph-verify{first},cse,sgraph-tune)"
    )
    manager.add(Lower())
    manager.run(module.operation)
    print(module)
"""


def run(command, text):
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True)


def opt(text, *passes):
    pipeline = ",".join(f"sgraph-{name}" for name in passes)
    return run([TOOLS / "symfuse", "opt", "-", f"--pass-pipeline=builtin.module({pipeline})"], text)


def executables(text):
    found = re.findall(r"^  stream\.executable .*?^  }$", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def ptx(text, folder):
    flags = [*CUDA, f"--iree-hal-dump-executable-binaries-to={folder}", "-o", folder / "module.vmfb"]
    folder.mkdir()
    run([TOOLS / "iree-compile", "-", *flags], text)
    return [path.read_text() for path in sorted(folder.glob("*.ptx"))]


@pytest.fixture(scope="module")
def stages():
    """The text after each pass, each run by a process of its own."""
    texts = [SOURCE.read_text()]
    for name in PASSES:
        texts.append(opt(texts[-1], name).stdout)
    return dict(zip((name.partition("{")[0] for name in PASSES), texts[1:]))


def test_seven_processes_give_the_kernels_of_the_pipeline(stages):
    whole = opt(SOURCE.read_text(), "superoptimize{device=h100}").stdout
    assert executables(stages["lower"]) == executables(whole)


def test_a_python_script_gives_them_too(stages):
    assert executables(run([sys.executable, "-c", SCRIPT], SOURCE.read_text()).stdout) == executables(
        stages["lower"]
    )


def test_an_edited_tile_changes_the_ptx(stages, tmp_path):
    edited, count = re.subn(
        r"(tiles = {[^}]*k512 = )(\d+)", lambda found: found[1] + str(int(found[2]) // 2), stages["tune"]
    )
    assert count == 1
    before, after = (
        ptx(stages["lower"], tmp_path / "before"),
        ptx(opt(edited, "lower{strict}").stdout, tmp_path / "after"),
    )
    assert len(before) == len(after) == 1
    assert re.sub(r"sgraph_\w+", "", before[0]) != re.sub(r"sgraph_\w+", "", after[0])


def test_lowering_needs_no_source(stages):
    bare, count = re.subn(
        r'("sgraph.region"\([^)]*\) \({\n).*?^(    }, {)', r"\1\2", stages["tune"], flags=re.M | re.S
    )
    assert count == 1 and "linalg.matmul" not in bare
    assert executables(opt(bare, "lower").stdout) == executables(stages["lower"])


@pytest.mark.parametrize(("old", "new"), [("math.sqrt", "math.absf"), ("5.000000e-01", "2.500000e-01")])
def test_verify_removes_an_edited_family(stages, old, new):
    head, mark, families = stages["prune"].partition('"sgraph.family"')
    result = opt(head + mark + families.replace(old, new, 1), "verify")
    assert result.stdout.count('"sgraph.family"') == stages["verify"].count('"sgraph.family"') - 1
    assert "remark: removed a family" in result.stderr


def test_a_spent_budget_leaves_the_source_with_a_remark(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    result = opt(SOURCE.read_text(), "superoptimize{budget=0}")
    assert "linalg.matmul" in result.stdout and "stream.executable" not in result.stdout
    assert "left to IREE: the search ran out of its budget" in result.stderr


@pytest.mark.slow
def test_builds_are_byte_identical_with_any_cache(tmp_path, monkeypatch):
    modules = []
    for cache in ("first", "second", "second"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
        subprocess.run([TOOLS / "symfuse", "compile", SOURCE, "-o", tmp_path / "m.vmfb"], check=True)
        modules.append((tmp_path / "m.vmfb").read_bytes())
    assert len(set(modules)) == 1


@pytest.mark.slow
def test_a_generous_budget_changes_nothing():
    assert assert_right(SOURCE, budget=300, strict=True).dispatches == 1


@pytest.mark.parametrize(("width", "is_ours"), [(3, False), (16, True)])
def test_a_product_of_very_short_rows_stays_with_iree_on_a_cpu(width, is_ours):
    rows, square = f"tensor<20000x{width}xf32>", f"tensor<{width}x{width}xf32>"
    source = f"""func.func @main(%x: {rows}, %w: {square}) -> {rows} {{
      %zero = arith.constant dense<0.0> : {rows}
      %y = linalg.matmul ins(%x, %w : {rows}, {square}) outs(%zero : {rows}) -> {rows}
      return %y : {rows}
    }}"""
    assert bool(assert_right(source, strict=True).kernels) == is_ours


def test_a_cuda_kernel_that_reads_only_constants_is_not_run_by_the_compiler():
    """IREE computes a tensor from constants, and a kernel of ours reads only that."""
    source = """func.func @main(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, tensor<4x4xf32>) {
      %table = arith.constant dense<[[1.0, 2.0], [3.0, 5.0], [7.0, -1.0]]> : tensor<3x2xf32>
      %rows = arith.constant dense<[2, 0, 1, 1]> : tensor<4xi32>
      %empty = tensor.empty() : tensor<4x2xf32>
      %picked = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
          iterator_types = ["parallel", "parallel"]}
          ins(%rows : tensor<4xi32>) outs(%empty : tensor<4x2xf32>) {
      ^bb0(%row: i32, %_: f32):
        %i = arith.index_cast %row : i32 to index
        %j = linalg.index 1 : index
        %value = tensor.extract %table[%i, %j] : tensor<3x2xf32>
        %same = math.copysign %value, %value : f32
        linalg.yield %same : f32
      } -> tensor<4x2xf32>
      %other = arith.constant dense<[[1.0, 0.0, 2.0, 1.0], [0.0, 1.0, 1.0, 3.0]]> : tensor<2x4xf32>
      %zero = arith.constant dense<0.0> : tensor<4x4xf32>
      %y = linalg.matmul ins(%picked, %other : tensor<4x2xf32>, tensor<2x4xf32>)
          outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
      return %x, %y : tensor<4x8xf32>, tensor<4x4xf32>
    }"""
    module, report = superoptimize(source, "sm_80", strict=True)
    assert report["regions"]
    _, found = call(module, "sm_80", [np.zeros((4, 8), np.float32)])
    assert found.tolist() == [[7, -1, 13, 4], [1, 2, 4, 7], [3, 5, 11, 18], [3, 5, 11, 18]]
