"""Clean installs, used from outside the checkout by all three routes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.commands import run_module

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}

MODEL = """
// RUN: symfuse opt %s --sgraph-import | filecheck %s
// CHECK: sgraph.region
func.func @main(%x: tensor<8x64xf32>, %w: tensor<64x32xf32>) -> tensor<8x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<8x32xf32>
  %h = linalg.matmul ins(%x, %w : tensor<8x64xf32>, tensor<64x32xf32>) outs(%zero : tensor<8x32xf32>)
      -> tensor<8x32xf32>
  %empty = tensor.empty() : tensor<8x32xf32>
  %y = linalg.map { math.tanh } ins(%h : tensor<8x32xf32>) outs(%empty : tensor<8x32xf32>)
  return %y : tensor<8x32xf32>
}
"""

TOOLS = """
iree-compile model.mlir --load="$(symfuse plugin-path)" \
  --iree-preprocessing-pass-pipeline='builtin.module(sgraph-superoptimize{strict report=report.html})' \
  --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu \
  --iree-llvmcpu-target-cpu=host -o model.vmfb
echo 'import lit.formats; config.test_format = lit.formats.ShTest(); config.suffixes = [".mlir"]' > lit.cfg.py
lit -v model.mlir
"""

SCRIPT = """
import symfuse
from iree.compiler import ir, passmanager

with ir.Context() as context:
    symfuse.register(context)
    module = ir.Module.parse(open("model.mlir").read())
    passmanager.PassManager.parse("builtin.module(sgraph-import,canonicalize)").run(module.operation)
    print(symfuse.__file__, module)
"""


def run(*line, **options):
    result = subprocess.run(line, capture_output=True, text=True, **{"env": ENVIRONMENT, **options})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def interpreter(version):
    path = shutil.which(f"python{version}")
    if path is None or subprocess.run([path, "-m", "ensurepip", "--version"], capture_output=True).returncode:
        pytest.skip(f"needs python{version}")
    return path


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """The wheel is built from the sdist, so it shows that the sdist is whole."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


def assert_works(scripts, python, folder, environment):
    folder.mkdir()
    (folder / "model.mlir").write_text(MODEL)
    run("bash", "-ec", TOOLS, cwd=folder, env={**environment, "PATH": f"{scripts}:/usr/bin:/bin"})
    assert "Fused 1 of 1 region" in (folder / "report.html").read_text(encoding="utf-8")
    generator = np.random.default_rng(0)
    x, w = (generator.standard_normal(shape, dtype=np.float32) for shape in ((8, 64), (64, 32)))
    np.testing.assert_allclose(
        run_module((folder / "model.vmfb").read_bytes(), x, w), np.tanh(x @ w), atol=1e-4
    )
    printed = run(python, "-c", SCRIPT, cwd=folder, env=environment)
    assert "sgraph.region" in printed and printed.startswith(str(scripts.parent))


@pytest.mark.parametrize("origin", ["wheel", "sdist", "git"])
@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_a_new_virtual_environment(version, origin, distributions, tmp_path):
    scripts = tmp_path / "venv-é" / "bin"
    run(interpreter(version), "-m", "venv", scripts.parent)
    run(scripts / "python", "-m", "pip", "install", "--no-compile", distributions[origin], "lit", "filecheck")
    assert_works(scripts, scripts / "python", tmp_path / "work", ENVIRONMENT)
    shutil.rmtree(scripts.parent)


def test_a_user_install(distributions, tmp_path):
    python, base = Path(sys.base_prefix, "bin", "python3"), tmp_path / ".local"
    environment = {**ENVIRONMENT, "PYTHONUSERBASE": str(base), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    packages = distributions["wheel"], "lit", "filecheck"
    run(
        python,
        "-m",
        "pip",
        "install",
        "--user",
        "--ignore-installed",
        "--no-compile",
        *packages,
        env=environment,
    )
    # lit keeps HOME for its tests, but not PYTHONUSERBASE.
    assert_works(base / "bin", python, tmp_path / "work", {**environment, "HOME": str(tmp_path)})
    shutil.rmtree(base)
