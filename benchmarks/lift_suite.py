"""Lift the kernels of `loops/suite`, check each against its source, and time them beside the source.

    python benchmarks/lift_suite.py [--build FOLDER] [--only lift|build|time] [PATTERN]

`lift` runs the command at small sizes, and compares the NumPy that it writes. `build` runs `symfuse compile`
at large sizes. `time` compares that with `gcc -O3 -march=native`, or for a Python source with NumPy.
"""

import argparse
import re
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import symfuse
from symfuse.errors import SymfuseError
from symfuse.runner.calls import available_threads
from symfuse.runner.timing import interleave, wall_clock
from symfuse.runtime.modules import Function, use_threads

sys.path.insert(0, str(Path(__file__).parent / "loops" / "suite"))
from suite_kernels import KERNELS, Kernel, as_tuple, assert_close

GCC = "-O3", "-march=native"


def check_lifting(kernels: list[Kernel], folder: Path) -> None:
    print("| Kernel | Lines that stay sequential | Processor seconds |\n|---|---|---|")
    for kernel in kernels:
        output, before = folder / f"{kernel}.py", resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "symfuse", "lift", kernel.path, "--function", kernel.name]
        flags = kernel.project(large=False).flags(kernel.path) if kernel.is_c else []
        done = subprocess.run(
            [*command, *flags, "--to", "numpy", "-o", output], capture_output=True, text=True
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            verdict = "refused at line " + done.stderr.strip().partition(f"{kernel.path.name}:")[2]
        else:
            summary = kernel.lifted()
            kernel.check(summary, runpy.run_path(str(output))[kernel.name], folder)
            verdict = ", ".join(loop.location.rpartition(":")[2] for loop in summary.sequential) or "none"
        print(f"| {kernel} | {verdict} | {sum(after[:2]) - sum(before[:2]):.1f} |", flush=True)


def fixed_sizes(kernel: Kernel, summary, arguments: dict) -> dict:
    """Every shape, and the integers that are sizes."""
    sizes = {name: np.shape(value) for name, value in arguments.items() if np.ndim(value)}
    names = (parameter.name for parameter in summary.function.parameters if not parameter.dtype.is_float)
    return sizes | {name: arguments[name] for name in names if name in kernel.sizes(large=True)}


def build(kernel: Kernel, folder: Path) -> None:
    summary, start = kernel.lifted(large=True), time.perf_counter()
    sizes = fixed_sizes(kernel, summary, kernel.arguments(summary, large=True))
    text = ",".join(f"{name}={'x'.join(map(str, np.atleast_1d(size)))}" for name, size in sizes.items())
    project = {key: value for key, value in vars(kernel.project(large=True)).items() if value}
    symfuse.compile(kernel.path, folder / f"{kernel}.vmfb", function=kernel.name, sizes=text, **project)
    kernel.original(summary, folder, large=True, flags=GCC)
    print(f"{kernel}: compiled in {time.perf_counter() - start:.1f} s", flush=True)


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, which IREE needs to use a buffer where it lies."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def speed_up(kernel: Kernel, folder: Path, seconds: float) -> float:
    """Each call of the source starts from the same data, which is put back outside the timing."""
    summary = kernel.lifted(large=True)
    pristine = kernel.arguments(summary, large=True)
    sizes = fixed_sizes(kernel, summary, pristine)
    own = {name: aligned(value) if np.ndim(value) else value for name, value in pristine.items()}
    source = kernel.original(summary, folder, large=True, flags=GCC)(own)
    taken = (each for each in summary.function.parameters if not isinstance(sizes.get(each.name), int))
    inputs = [aligned(np.asarray(pristine[each.name], each.dtype.numpy)) for each in taken]
    compiled = Function((folder / f"{kernel}.vmfb").read_bytes(), kernel.name)
    expected = *as_tuple(source()), *(own[update.parameter.name] for update in summary.updates)
    for place, (ours, theirs) in enumerate(zip(compiled(*inputs), expected, strict=True)):
        assert_close(ours, theirs, f"output {place} of {kernel}")

    def timed_source() -> float:
        for update in summary.updates:
            own[update.parameter.name][...] = pristine[update.parameter.name]
        return wall_clock(source)()

    timings = interleave({"source": timed_source, "symfuse": wall_clock(compiled.bind(*inputs))}, seconds)
    theirs, ours = (timings[name].seconds for name in ("source", "symfuse"))
    print(f"| {kernel} | {theirs * 1e3:.2f} | {ours * 1e3:.2f} | {theirs / ours:.2f} |", flush=True)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression for names such as solvers.predictor"
    )
    parser.add_argument("--build", type=Path, metavar="FOLDER", help="keep the compiled kernels here")
    parser.add_argument("--only", choices=("lift", "build", "time"), help="do one of the three steps")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each contender (default: 0.3)")
    args = parser.parse_args()
    kernels = [kernel for kernel in KERNELS if re.search(args.pattern, str(kernel))]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.build or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if args.only in (None, "lift"):
            check_lifting(kernels, folder)
        for kernel in kernels if args.only in (None, "build") else ():
            try:
                build(kernel, folder)
            except SymfuseError as refusal:
                print(f"{kernel}: {refusal}")
        use_threads(available_threads())
        for is_c, baseline in ((True, "gcc"), (False, "NumPy")) if args.only in (None, "time") else ():
            if built := [
                each for each in kernels if each.is_c == is_c and (folder / f"{each}.vmfb").exists()
            ]:
                print(f"| Kernel | {baseline}, ms | symfuse, ms | Speed-up |\n|---|---|---|---|")
                mean = statistics.geometric_mean([speed_up(kernel, folder, args.seconds) for kernel in built])
                print(f"| geometric mean | | | {mean:.2f} |\n")


if __name__ == "__main__":
    main()
