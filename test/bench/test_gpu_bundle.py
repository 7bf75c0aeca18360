"""The GPU command. IREE's CUDA runtime and our driver calls both run, on a stand-in for the driver."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import types
from dataclasses import replace

import numpy as np
import pytest

from support import stand_in_gpu
from support.workloads import BENCHMARKS, with_weights, workload
from symfuse import ptx
from symfuse.cli.main import main
from symfuse.runner import peers, table
from symfuse.runner.arguments import Argument
from symfuse.runner.gpu import ceilings, torch_peers
from symfuse.runner.manifest import Manifest
from symfuse.runtime import cuda as driver
from symfuse.toolkit import find_tool
from symfuse.tune import devices

DOUBLE = """
func.func @main(%x: tensor<96xbf16>) -> tensor<96xbf16> {
  %y = stablehlo.add %x, %x : tensor<96xbf16>
  return %y : tensor<96xbf16>
}"""


def write(folder, *arguments):
    assert main(["bench", *map(str, arguments), "--target", "sm_90", "--bundle", str(folder)]) == 0


def run(folder, *arguments):
    command = [sys.executable, folder, "--seconds", "0.001", *arguments]
    environment = {**os.environ, **stand_in_gpu.environment()}
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert "Traceback" not in finished.stderr
    return finished, json.loads((folder / "results.json").read_text())


@pytest.mark.cuda_toolkit
def test_values_kernels_and_whole_calls(tmp_path):
    write(
        tmp_path,
        BENCHMARKS / "small/rmsnorm_linear_even.torch.f16.mlir",
        "--only",
        "symfuse,O0",
        "--candidates",
        2,
    )
    finished, results = run(tmp_path)
    assert finished.returncode == 0 and results["complete"]
    assert results["machine"]["name"] == "Stand-in" and results["machine"]["launch_seconds"] == pytest.approx(
        1e-6
    )
    (case,) = results["cases"].values()
    assert list(case["contenders"]) == ["symfuse", "candidate 2", "IREE O0"]
    for entry in case["contenders"].values():
        assert entry["status"] == "right" and entry["error"] > 0 and entry["input_copies"] == 5
        assert entry["seconds"] == pytest.approx(1e-6 * (entry["dispatches"] + entry["transfers"]))
        assert ("call_seconds" in entry) == (entry["role"] != "candidate")
    ours = case["contenders"]["symfuse"]
    assert [kernel["seconds"] for kernel in ours["kernels"]] == pytest.approx([1e-6] * ours["dispatches"])
    assert all(schedule["predicted_seconds"] > 0 for schedule in ours["schedules"])
    assert "Whole call" in finished.stdout
    assert main(["calibrate", str(tmp_path / "results.json"), "-o", str(tmp_path / "fitted.toml")]) == 0
    assert devices.load(tmp_path / "fitted.toml").launch_seconds < devices.load("h100").launch_seconds


@pytest.mark.slow
@pytest.mark.cuda_toolkit
def test_wgmma_runs_through_irees_runtime_beside_the_older_instructions(tmp_path):
    write(
        tmp_path,
        BENCHMARKS / "bf16/attention_prefill.torch.bf16.mlir",
        "--only",
        "symfuse",
        "--candidates",
        2,
    )
    (case,) = Manifest.load(tmp_path).cases
    layouts = {contender.name: contender.notes["schedules"][0]["layout"] for contender in case.contenders}
    assert (layouts["symfuse"], layouts["no wgmma"]) == ("wgmma", "mma")
    replace(Manifest.load(tmp_path), cases=[replace(case, contenders=case.contenders[:1])]).save(tmp_path)
    (found,) = run(tmp_path)[1]["cases"].values()
    assert found["contenders"]["symfuse"]["status"] == "right"


@pytest.mark.parametrize("peer", peers.ATTENTION_KERNELS)
def test_an_attention_peer_enables_only_its_own_back_end(peer):
    torch = pytest.importorskip("torch")
    cuda = torch.backends.cuda
    with torch.enable_grad():  # A peer turns it off.
        enabled = peers.torch_function(peer, lambda: (cuda.cudnn_sdp_enabled(), cuda.flash_sdp_enabled()))
    assert enabled() == enabled() == (peer == "cuDNN", peer == "FlashAttention")


@pytest.mark.cuda_toolkit
def test_a_fault_in_one_kernel_loses_no_other_result(tmp_path):
    write(tmp_path, workload(DOUBLE).path, "--only", "O0,O3")
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    first = manifest["cases"][0]["contenders"][0]
    plan = json.loads((tmp_path / first["plan"]).read_text())
    plan["commands"][0]["bindings"][0]["offset"] += 96
    first["plan"] = "faulty.json"
    (tmp_path / "faulty.json").write_text(json.dumps(plan))
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))

    _, results = run(tmp_path)
    (case,) = results["cases"].values()
    faulty, sound = case["contenders"].values()
    assert faulty["status"] == "failed" and "CUDA_ERROR_ILLEGAL_ADDRESS" in faulty["failure"]
    assert sound["status"] == "right" and sound["seconds"] == pytest.approx(1e-6)


@pytest.mark.slow
@pytest.mark.cuda_toolkit
def test_weights_are_made_where_the_bundle_runs(tmp_path):
    write(tmp_path, workload(with_weights(256)).path, "--only", "symfuse,O0", "--candidates", 1)
    assert len(Manifest.load(tmp_path).cases[0].contenders[0].problem.parameters) == 2
    (case,) = run(tmp_path)[1]["cases"].values()
    assert [(entry["status"], "seconds" in entry) for entry in case["contenders"].values()] == [
        ("right", True)
    ] * 2


def test_a_run_that_checked_nothing_is_undecided():
    contenders = {"symfuse": {"role": "ours"}}
    results = {"cases": {"model": {"contenders": contenders}}}
    assert table.exit_status(results) == 3
    contenders["symfuse"]["status"] = "right"
    assert table.exit_status(results) == 0


def test_no_gpu_is_one_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert main(["bench", "lora", "--target", "sm_80"]) == 2
    assert "--bundle DIR writes" in capsys.readouterr().err


@pytest.mark.cuda_toolkit
def test_driver_calls_agree_with_the_toolkit_headers(tmp_path):
    lines = [
        "#include <cuda.h>",
        "#include <array>",
        "#include <string_view>",
        "#undef cuEventElapsedTime",
        "CUresult cuEventElapsedTime(float *, CUevent, CUevent);",
        "template <class T> constexpr char kind = std::is_pointer_v<T> ? 'p' : '0' + sizeof(T);",
        "template <class... T> constexpr char kinds[] = {kind<T>..., 0};",
        "template <class... T> constexpr std::string_view of(CUresult (*)(T...)) { return kinds<T...>; }",
        "#define TEXT(name) #name",
        "#define EXPANDED(name) std::string_view(TEXT(name))",
        *(f"static_assert({name} == {value});" for name, value in driver.CONSTANTS.items()),
    ]
    pointers = (ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p)
    for name, parameters in driver.SIGNATURES.items():
        kinds = "".join(
            "p" if issubclass(each, pointers) else str(ctypes.sizeof(each)) for each in parameters
        )
        lines.append(f'static_assert(of({name}) == "{kinds}" && EXPANDED({name}) == "{name}");')
    (tmp_path / "check.cpp").write_text("\n".join(lines) + "\n")
    subprocess.run([find_tool("nvcc"), "-std=c++17", "-c", "check.cpp"], cwd=tmp_path, check=True)


@pytest.mark.cuda_toolkit
def test_the_ceiling_kernels_assemble(tmp_path):
    (tmp_path / "k.ptx").write_text(ceilings.PTX)
    command = [find_tool("ptxas"), "-arch=sm_90", "-v", "k.ptx"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert log.count(" 0 bytes spill stores") == 4


def test_the_ceiling_kernels_do_the_work_that_is_counted():
    kernels = ptx.parse(ceilings.PTX, "ceilings.ptx")
    source = np.linspace(0.1, 0.9, 2 * 256 * 16, dtype=np.float32)
    target = np.zeros_like(source)
    ptx.run(kernels["copy"], 2, 256, [source, target, 0])
    assert np.array_equal(source, target)

    ptx.run(kernels["fused_multiply_add"], 1, 256, [source, target, 8])
    expected = source.reshape(8, 256, 4).astype(float)
    scale, shift = expected[0, :, :1].copy(), expected[0, :, 1:2].copy()
    for _ in range(8):
        expected = expected * scale + shift
    np.testing.assert_allclose(target, expected.flat, rtol=1e-5)

    gains = []
    for steps in (4, 12):
        ptx.run(kernels["multiply_tiles"], 1, 256, [source, target, steps])
        gains.append(target - source)
    assert np.abs(gains[0]).max() > 0.1
    np.testing.assert_allclose(gains[1], 3 * gains[0], atol=1e-3)


@pytest.mark.parametrize("peer", ["torch-eager", "cuBLAS"])
def test_pytorch_peers_are_captured_with_rotating_inputs(peer, monkeypatch):
    torch = pytest.importorskip("torch")
    from torch.utils._python_dispatch import TorchDispatchMode

    captured = []

    class Capture(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            if operation is torch.ops.aten.mm.default:
                captured.append(args[1].data_ptr())
            return operation(*args, **(kwargs or {}))

    event = types.SimpleNamespace(record=int, synchronize=int, elapsed_time=lambda _: 50.0)
    fakes = {
        "Stream": object,
        "stream": contextlib.nullcontext,
        "synchronize": int,
        "CUDAGraph": lambda: types.SimpleNamespace(replay=int),
        "graph": lambda graph, stream: Capture(),
        "Event": lambda enable_timing: event,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(torch, "set_default_device", str)

    x, w, a, b = (Argument("act", (8, 8), "f32").make(seed) for seed in range(4))
    with torch.no_grad():
        sampler, outputs = torch_peers.load(
            peer, BENCHMARKS / "workloads/torch_models.py", "lora", [x, w, a, b], 2048
        )
    assert len(captured) == 100 * 3 and len(set(captured)) == 5 * 3
    assert sampler() == pytest.approx(0.05 / 100)
    if peer == "torch-eager":
        np.testing.assert_allclose(outputs[0], x @ w.T + 2 * x @ a.T @ b.T, atol=1e-4)
