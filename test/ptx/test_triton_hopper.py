"""The interpreter against another compiler: Triton's Hopper kernels are right on the hardware."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import symfuse
from symfuse import ptx

FOLDER = Path(__file__).parent / "from_triton"
LAUNCHES = json.loads((FOLDER / "launches.json").read_text())
PRODUCTS = [name for name in LAUNCHES if name.startswith(("pointers", "maps", "turned", "cluster"))]


def source(name, folder=FOLDER):
    return (folder / f"{name}.ptx").read_text()


def operands(name):
    """Small integers, so that every sum is exact; and the result."""
    draw = np.random.default_rng(0).integers
    if name == "chained":
        q, k, v = (draw(-1, 2, (2, rows, 64)) for rows in (100, 192, 192))
        return [q, k, v], q @ k.mT @ v
    if name.startswith("bytes"):
        x, w = draw(-3, 4, (128, 256)), draw(-3, 4, (32, 256))
        return [x, w], x @ w.T
    x, w = draw(-3, 4, (256, 256)), draw(-3, 4, (256, 128))
    return [x.T if name.startswith("turned") else x, w.T if name.endswith("nk") else w], x @ w


def outcome(name, text, launches=LAUNCHES):
    """The kinds of the findings, and whether the result is right."""
    (inputs, wanted), launch = operands(name), launches[name]
    result = np.zeros(wanted.shape, bfloat16)
    operand = np.int8 if "s8" in name else float8_e4m3fn if "e4m3" in name else bfloat16
    arguments = [np.ascontiguousarray(array, operand) for array in inputs]
    arguments += [result, np.zeros(launch["scratch_bytes"], np.uint8), 0]
    options = {"shared_bytes": launch["shared_bytes"], "global_races": True, "raise_findings": False}
    run = ptx.run(ptx.only_kernel(ptx.parse(text)), launch["grid"], launch["block"], arguments, **options)
    return {finding.kind for finding in run.findings}, np.array_equal(result, wanted.astype(bfloat16))


def verdict(name, text, folder):
    x, w, y = "256x256xbf16", "128x256xbf16" if name.endswith("nk") else "256x128xbf16", "256x128x"
    indices = ["k, m" if name.startswith("turned") else "m, k", ", ".join(name[-2:]), "m, n"]
    maps = ", ".join(f"affine_map<(m, n, k) -> ({index})>" for index in indices)
    reference = f"""func.func @main(%x: tensor<{x}>, %w: tensor<{w}>) -> tensor<{y}bf16> {{
      %zero = arith.constant dense<0.0> : tensor<{y}f32>
      %sums = linalg.contract indexing_maps = [{maps}]
        ins(%x, %w : tensor<{x}>, tensor<{w}>) outs(%zero : tensor<{y}f32>) -> tensor<{y}f32>
      %y = arith.truncf %sums : tensor<{y}f32> to tensor<{y}bf16>
      return %y : tensor<{y}bf16>
    }}"""
    launch = {key: LAUNCHES[name][key] for key in ("grid", "block", "shared_bytes")}
    launch |= {"file": "kernel.ptx", "arguments": ["input0", "input1", "output0", "scratch", 0]}
    scratch = {"shape": [LAUNCHES[name]["scratch_bytes"] // 4 + 1], "dtype": "i32"}
    (folder / "kernel.ptx").write_text(text)
    document = {"version": 1, "buffers": {"scratch": scratch}, "launches": [launch]}
    (folder / "launch.json").write_text(json.dumps(document))
    return symfuse.check(reference, folder / "launch.json")


@pytest.mark.parametrize("name", LAUNCHES)
def test_result_is_exact_and_clean(name):
    assert outcome(name, source(name)) == (set(), True)


def _slow_but(quick, name):
    return pytest.param(name, marks=[] if name in quick else [pytest.mark.slow])


@pytest.mark.parametrize("name", [_slow_but({"pointers_16_nk", "maps_64_kn"}, name) for name in PRODUCTS])
def test_product_is_proved(name, tmp_path):
    result = verdict(name, source(name), tmp_path)
    assert result.verdict == "equivalent", result


def _descriptors(change):
    return lambda found: str(change(int(found[0]) % 2**64))


DESCRIPTOR = r"(?<=, )-?\d{19}(?=;)"
# The kernel, a pattern and what replaces it, and the finding; None where only the result tells.
DAMAGE = {
    "swizzle of a descriptor": ("pointers_64_nk", DESCRIPTOR, _descriptors(lambda it: it + 2**62), None),
    "stride of a descriptor": ("maps_32_nk", DESCRIPTOR, _descriptors(lambda it: it - 2**36), None),
    "distance between panels": ("maps_64_kn", r"33554432", "16777216", None),
    "transposition": ("maps_64_kn", r"1, 1, 0, 1;", "1, 1, 0, 0;", None),
    "swizzle of a map": ("maps_64_nk", r"(swizzle_mode.*)0x3", r"\g<1>0x0", None),
    "box wider than its swizzle": ("maps_64_nk", r"(swizzle_mode.*)0x3", r"\g<1>0x2", "undefined"),
    "phase": ("maps_64_nk", r"(try_wait.*\], )%r\d+", r"\g<1>0", "deadlock"),
    "no wait for a copy": ("maps_64_nk", r"mbarrier.try_wait.*", "mov.pred complete, 1;", "async-read"),
    "too many bytes expected": ("maps_64_nk", r"(expect_tx.*)32768", r"\g<1>32784", "deadlock"),
    "too few bytes expected": ("maps_64_nk", r"(expect_tx.*)32768", r"\g<1>16384", "async-read"),
    "no proxy fence": ("pointers_32_nk", r"fence.proxy.async.*", "", "missing-fence"),
    "no wgmma fence": ("maps_32_kn", r"wgmma.fence.*", "", "missing-fence"),
    "no fence on a map": ("maps_32_kn", r".*fence.proxy.tensormap.*", "", "missing-fence"),
    "accumulator in flight": ("maps_16_nk", r"(wgmma.wait_group.*)0;", r"\g<1>1;", "async-read"),
    "copy of an accumulator in flight": ("f16_nk", r"(wgmma.wait_group.*)0;", r"\g<1>9;", "async-read"),
    "slot refilled too early": ("maps_64_nk", r"(wgmma.wait_group.*)1;", r"\g<1>2;", "race"),
    "no wait for cp.async": ("pointers_64_kn", r"cp.async.wait_group.*", "", "async-read"),
    "registers not given up": ("roles_nk", r"setmaxnreg.dec.*", "", "deadlock"),
}


def damaged(damage):
    name, pattern, replacement, _ = DAMAGE[damage]
    text, count = re.subn(pattern, replacement, source(name))
    assert count
    return name, text


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_caught(damage):
    kinds, is_right = outcome(*damaged(damage))
    assert DAMAGE[damage][-1] in kinds if DAMAGE[damage][-1] else not is_right


@pytest.mark.parametrize("damage", [_slow_but({"phase"}, damage) for damage in DAMAGE])
def test_damage_is_refuted(damage, tmp_path):
    result = verdict(*damaged(damage), tmp_path)
    assert result.verdict in ("different", "race", "undefined", "out-of-bounds"), result


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton: pip install 'symfuse[triton]'")
def test_kernels_of_the_installed_triton(tmp_path):
    subprocess.run([sys.executable, FOLDER / "build.py", tmp_path], check=True)
    launches = json.loads((tmp_path / "launches.json").read_text())
    for name in launches:
        assert outcome(name, source(name, tmp_path), launches) == (set(), True), name
