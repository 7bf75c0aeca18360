"""bf16 and int8 layers under torch.compile, beside PyTorch and the peak of the instruction that they run on.

    python benchmarks/cpu_narrow.py

PyTorch is slow at narrow types where the processor lacks their instructions, so the same layer in f32 is a
peer too. The peaks need x86-64 with AVX2, and a C compiler.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

os.environ.setdefault("OMP_WAIT_POLICY", "passive")
import torch
from torch.nn import functional

from symfuse.runner.timing import interleave, wall_clock

THREADS = len(os.sched_getaffinity(0))
FEATURES = set(Path("/proc/cpuinfo").read_text(encoding="utf-8").split())
REGISTER, LANES = ("zmm", 16) if "avx512bw" in FEATURES else ("ymm", 8)
PASSES, SUMS = 1_000_000, 12
# The feature that each needs, its products in a lane, and one step of the sum in the register `{total}`.
STEPS = {
    "vfmadd231ps": ("fma", 1, "vfmadd231ps {a}, {b}, {total}"),
    "vdpbf16ps": ("avx512_bf16", 2, "vdpbf16ps {a}, {b}, {total}"),
    "vpmaddwd": ("avx2", 2, "vpmaddwd {a}, {b}, {spare}; vpaddd {spare}, {total}, {total}"),
    "vpdpbusd": ("avx512_vnni", 4, "vpdpbusd {a}, {b}, {total}"),
}
if LANES == 8:
    STEPS["vpdpbusd"] = ("avx_vnni", 4, "%{{vex%}} vpdpbusd {a}, {b}, {total}")


def peak(instruction: str, folder: Path, pool: ThreadPoolExecutor) -> tuple[Callable[[], object], int]:
    """A call that runs nothing but the instruction on every thread, and its number of products."""
    _, products, step = STEPS[instruction]
    names = {name: f"%%{REGISTER}{number}" for name, number in (("a", 13), ("b", 14), ("spare", 15))}
    body = "; ".join(step.format(total=f"%%{REGISTER}{number}", **names) for number in range(SUMS))
    loop = f'for (int i = 0; i < {PASSES}; i++) asm volatile("{body}" :::);'
    source = f'void run(void) {{ asm volatile("vzeroall"); {loop} asm volatile("vzeroupper"); }}'
    library = folder / f"{instruction}.so"
    subprocess.run(["cc", "-O2", "-shared", "-xc", "-", "-o", library], input=source, text=True, check=True)
    run = ctypes.CDLL(str(library)).run
    return lambda: list(pool.map(lambda _: run(), range(THREADS))), THREADS * PASSES * SUMS * LANES * products


def bf16_mlp() -> tuple[Callable, list[torch.Tensor], int, list[str]]:
    def model(x: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
        return functional.linear(functional.gelu(functional.linear(x, up)), down)

    arguments = torch.randn(256, 1024), torch.randn(2816, 1024) / 32, torch.randn(1024, 2816) / 53
    return (
        model,
        [tensor.bfloat16() for tensor in arguments],
        2 * 256 * 1024 * 2816,
        ["vdpbf16ps", "vfmadd231ps"],
    )


def int8_linear() -> tuple[Callable, list[torch.Tensor], int, list[str]]:
    def model(x: torch.Tensor, weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        return ((x @ weight.T if x.is_floating_point() else torch._int_mm(x, weight.T)) * scale).relu()

    x, weight = (torch.randint(-128, 128, (rows, 1024), dtype=torch.int8) for rows in (256, 2048))
    return model, [x, weight, torch.randn(2048) / 1e5], 256 * 1024 * 2048, ["vpdpbusd", "vpmaddwd"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=1, help="for each contender")
    seconds, errors = parser.parse_args().seconds, []
    torch.set_grad_enabled(False)
    print("| Case | symfuse, ms | Best peer, ms | Speed | GMAC/s | Peak, GMAC/s | Of | Error |")
    print("|---|--:|--:|--:|--:|--:|---|--:|")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(THREADS) as pool:
        for case in (bf16_mlp, int8_linear):
            model, arguments, products, instructions = case()
            instruction = next(name for name in instructions if STEPS[name][0] in FEATURES)
            spin, spun = peak(instruction, Path(folder), pool)
            calls = {
                name: partial(torch.compile(model, backend=name), *arguments)
                for name in ("symfuse", "inductor")
            }
            calls["eager"] = partial(model, *arguments)
            calls["f32"] = partial(model, *(tensor.float() for tensor in arguments))
            results = {name: call().float() for name, call in calls.items()}
            errors.append(float((results["symfuse"] - results["f32"]).norm() / results["f32"].norm()))
            times = interleave(
                {name: wall_clock(call) for name, call in {**calls, "peak": spin}.items()}, seconds
            )
            ours, best = (
                times["symfuse"].seconds,
                min(times[name].seconds for name in calls if name != "symfuse"),
            )
            rates = (
                f"{products / ours / 1e9:.0f} | {spun / times['peak'].seconds / 1e9:.0f} | `{instruction}`"
            )
            speed = f"{ours * 1e3:.2f} | {best * 1e3:.2f} | {best / ours:.2f}x"
            print(f"| {case.__name__} | {speed} | {rates} | {errors[-1]:.0e} |", flush=True)
    return 0 if max(errors) < 2e-2 else 1


if __name__ == "__main__":
    sys.exit(main())
