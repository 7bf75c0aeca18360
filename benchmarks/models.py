"""Whole models beside stock IREE, PyTorch and the hardware's floor.

    python benchmarks/models.py speed smollm minilm    # values and times; also gpt2, vit
    python benchmarks/models.py decode                 # one token with a KV cache: f32, bf16, int8, int4
    python benchmarks/models.py compile smollm         # time and memory: stock, cold and warm
    python benchmarks/models.py scaling smollm         # the same, at 3 and at 30 layers

Exports and modules are kept in `--build`. It needs `pip install torch transformers iree-turbine psutil`.
"""

import argparse
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

import symfuse
from symfuse.errors import CompileError
from symfuse.runner import cpu_ceilings
from symfuse.runner.timing import wall_clock
from symfuse.runtime.modules import behind_workers, use_threads
from symfuse.toolchain.stock import compile_stock

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import pretrained
import stateful

THREADS = len(os.sched_getaffinity(0))
TOLERANCE, BF16_TOLERANCE = 1e-4, 5e-2
_STOCK = "import sys; from symfuse.toolchain.stock import *; compile_stock(Path(sys.argv[1]), sys.argv[2])"


def exported(name: str, options: argparse.Namespace, layers: int | None = None) -> Path:
    parts = name, options.attention, "dynamic" * options.dynamic, f"{layers}layers" if layers else ""
    folder = options.build / "_".join(filter(None, parts))
    if not (folder / "model.mlir").exists():
        recipe = pretrained.RECIPES[name]
        pretrained.export(recipe.load(options.attention, layers), recipe.arguments(), folder, options.dynamic)
    return folder


def modules(folder: Path, options: argparse.Namespace) -> dict[str, object]:
    """Our module and the stock ones that compile, loaded."""
    if not (options.reuse and (folder / "symfuse.vmfb").exists()):
        symfuse.compile(folder / "model.mlir", folder / "symfuse.vmfb")
    for level in options.levels:
        module, failure = folder / f"{level}.vmfb", folder / f"{level}.error"
        if not module.exists() and not failure.exists():
            try:
                compile_stock(folder / "model.mlir", module, iree_flags=[f"--iree-opt-level={level}"])
            except CompileError as error:
                failure.write_text(str(error), encoding="utf-8")
    paths = (folder / f"{name}.vmfb" for name in ("symfuse", *options.levels))
    return {path.stem: pretrained.load(path, folder / "weights.irpa") for path in paths if path.exists()}


def weight_bytes(module: torch.nn.Module) -> int:
    """What one call reads: every weight but the embedding tables, of which it takes a few rows."""
    readers = (each for each in module.modules() if not isinstance(each, torch.nn.Embedding))
    return sum(weight.nbytes for each in readers for weight in each.parameters(recurse=False))


def report(
    title: str,
    calls: dict[str, Callable],
    expected: np.ndarray,
    floor: Callable,
    seconds: float,
    tolerance: float = TOLERANCE,
) -> bool:
    """Check and time the contenders, print a table, and say whether ours is right."""
    errors = {
        name: np.abs(np.asarray(call()) - expected).max() / np.abs(expected).max()
        for name, call in calls.items()
    }
    if not seconds:
        print(title, *(f"{name}: error {error:.1e}" for name, error in errors.items()), sep="\n  ")
        return bool(errors["symfuse"] <= tolerance)
    samplers = {name: wall_clock(call) for name, call in calls.items()}
    machine, timings = cpu_ceilings.measure_beside(samplers, THREADS, seconds, with_torch=True)
    least, ours = floor(machine), timings["symfuse"].seconds
    rates = f"{machine['bandwidth'] / 1e9:.0f} GB/s, {machine['flops']['f32'] / 1e9:.0f} GFLOP/s"
    print(f"\n{title}\n{machine['name']}, {THREADS} threads, {rates}\n")
    print("| | ms | time over ours | error |\n|---|---|---|---|")
    for name, timing in timings.items():
        print(f"| {name} | {timing.seconds * 1e3:.2f} | {timing.seconds / ours:.2f} | {errors[name]:.1e} |")
    print(f"| floor | {least * 1e3:.2f} | {least / ours:.2f} | |", flush=True)
    return bool(errors["symfuse"] <= tolerance)


def speed(name: str, options: argparse.Namespace) -> bool:
    recipe, folder = pretrained.RECIPES[name], exported(name, options)
    model, arguments = (
        recipe.load(options.attention),
        recipe.arguments(options.tokens if options.dynamic else None),
    )
    with FlopCounterMode(display=False) as counter:
        expected = model(*arguments).numpy()
    calls = {
        label: functools.partial(behind_workers()(module.main), *(argument.numpy() for argument in arguments))
        for label, module in modules(folder, options).items()
    }
    if options.peers:
        calls["PyTorch"] = functools.partial(model, *arguments)
        calls["torch.compile"] = functools.partial(torch.compile(model), *arguments)

    def floor(machine: dict) -> float:
        return max(
            counter.get_total_flops() / machine["flops"]["f32"], weight_bytes(model) / machine["bandwidth"]
        )

    return report(
        f"{folder.name}, input {tuple(arguments[0].shape)}", calls, expected, floor, options.seconds
    )


def decode(kind: str, options: argparse.Namespace) -> bool:
    """The time of one token after a prompt. The floor is the time that reading the weights takes."""
    recipe, folder = pretrained.RECIPES["smollm"], options.build / f"decoder_{kind}"
    model, (ids,) = recipe.load().model, recipe.arguments((options.tokens or recipe.tokens) + 1)
    # The checkpoint is in bf16, so f32 arithmetic on the same weights is the reference for that type.
    expected = model(ids).logits[0, -1].numpy()
    pretrained.narrow(model, kind)
    expected, position = expected if kind == "bf16" else model(ids).logits[0, -1].numpy(), ids.shape[1] - 1
    if not (folder / "model.mlir").exists():
        stateful.export(model, folder)
    calls = {}
    for label, module in modules(folder, options).items():
        module.prefill(ids[:, :-1].numpy(), np.array(0))
        calls[label] = functools.partial(
            behind_workers()(module.decode), ids[:, -1:].numpy(), np.array(position)
        )
    title = f"decoding with {kind} weights, at position {position}"

    def floor(machine: dict) -> float:
        return weight_bytes(model) / machine["bandwidth"]

    return report(
        title, calls, expected, floor, options.seconds, BF16_TOLERANCE if kind == "bf16" else TOLERANCE
    )


def cost(command: list[object], cache: str) -> str:
    """A command's time and CPU time, and the most memory that its processes held together."""
    start, before, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(
        list(map(str, command)), env={**os.environ, "XDG_CACHE_HOME": cache}, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(True))))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    used = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.perf_counter() - start:.1f} | {used:.1f} | {peak / 1e9:.2f}"


def compile_cost(name: str, options: argparse.Namespace, layers: int | None = None) -> bool:
    folder = exported(name, options, layers)
    print(f"\n{folder.name}\n\n| | seconds | CPU seconds | GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        source, output = folder / "model.mlir", Path(scratch, "model.vmfb")
        ours = [sys.executable, "-m", "symfuse", "compile", source, "-o", output]
        for label, command in (
            ("stock", [sys.executable, "-c", _STOCK, source, output]),
            ("cold", ours),
            ("warm", ours),
        ):
            print(f"| {label} | {cost(command, scratch)} |", flush=True)
    return True


def scaling(name: str, options: argparse.Namespace) -> bool:
    return all(compile_cost(name, options, layers) for layers in options.layers)


def main() -> int:
    commands = {"speed": speed, "decode": decode, "compile": compile_cost, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"of {', '.join(pretrained.RECIPES)}; for decode, {', '.join(pretrained.WEIGHTS)}",
    )
    parser.add_argument("--attention", choices=["sdpa", "eager"], default="sdpa")
    parser.add_argument(
        "--dynamic", action="store_true", help="export with a batch and a length that may vary"
    )
    parser.add_argument("--tokens", type=int, help="the length to run with --dynamic, or to decode after")
    parser.add_argument("--layers", type=int, nargs="+", default=[3, 30], help="the depths for scaling")
    parser.add_argument("--levels", nargs="*", default=["O0", "O3"], help="stock IREE's optimization levels")
    parser.add_argument(
        "--peers", action=argparse.BooleanOptionalAction, default=True, help="time PyTorch too"
    )
    parser.add_argument("--reuse", action="store_true", help="keep our module of the last run")
    parser.add_argument("--seconds", type=float, default=3, help="for each contender; 0 only checks values")
    parser.add_argument("--build", type=Path, default=Path("build/models"))
    options = parser.parse_args()
    known = pretrained.WEIGHTS if options.command == "decode" else list(pretrained.RECIPES)
    if unknown := set(options.names) - set(known):
        parser.error(f"unknown name '{min(unknown)}'; choose among {', '.join(known)}")
    use_threads(THREADS)
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    right = [
        commands[options.command](name, options)
        for name in options.names or (known if options.command == "decode" else known[:2])
    ]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
