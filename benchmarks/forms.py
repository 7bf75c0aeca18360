"""Random programs at model sizes: the form that the search chose, the written form fused, and stock IREE.

    python benchmarks/forms.py FOLDER [--first 0] [--count 40] [--cpu x86-64-v3] [--build-only]

Modules are kept in the folder, so delete it after a change. Times are lower quartiles of interleaved calls.
"""

import argparse
import contextlib
import io
import random
import statistics
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

import symfuse
from symfuse import native
from symfuse.frontend.saved_program import import_pt2
from symfuse.runtime.modules import Function
from symfuse.toolchain.stock import compile_stock

AS_WRITTEN = (
    "sgraph-import{as-written},sgraph-generate,sgraph-prune,sgraph-verify{first},sgraph-tune,sgraph-lower"
)
WIDTHS = (16, 64, 96, 256, 384, 512, 1000, 1024, 2048, 8191)
# A smaller program would time little but the call, and a larger one takes too long under stock IREE.
LEAST_WORK, MOST_WORK = 5e7, 1e10

# Each takes a matrix, a source of further arguments by shape, and a width.
STEPS = {
    "linear": lambda x, new, n: F.linear(x, new(n, x.shape[1])),
    "biased": lambda x, new, n: F.linear(x, new(n, x.shape[1]), new(n)),
    "product": lambda x, new, n: x @ new(x.shape[1], n),
    "mix": lambda x, new, n: new(n, len(x)) @ x,
    "adapter": lambda x, new, n: x @ new(x.shape[1], n) + x @ new(x.shape[1], 16) @ new(16, n),
    "merged": lambda x, new, n: x @ (new(x.shape[1], n) + new(x.shape[1], 64) @ new(64, n)),
    "pair": lambda x, new, n: F.linear(x, new(n, x.shape[1])) - F.linear(x, new(n, x.shape[1])),
    "gated": lambda x, new, n: F.silu(F.linear(x, new(n, x.shape[1]))) * F.linear(x, new(n, x.shape[1])),
    "attend": lambda x, new, n: (x @ new(n, x.shape[1]).T).softmax(1) @ new(n, 64),
    "gram": lambda x, new, n: x @ x.T / x.shape[1],
    "norm": lambda x, new, n: F.rms_norm(x, x.shape[1:], new(x.shape[1])),
    "layer_norm": lambda x, new, n: F.layer_norm(x, x.shape[1:]),
    "log_softmax": lambda x, new, n: x.log_softmax(1),
    "gelu": lambda x, new, n: F.gelu(x),
    "scale": lambda x, new, n: x * new(x.shape[1]),
    "pool": lambda x, new, n: x.mean(0, True),
    "heads": lambda x, new, n: x.reshape(len(x), 8, -1).sum(1) if x.shape[1] % 8 == 0 else x + 1,
    "last": lambda x, new, n: x[-1:] * 2,
}


class Program(torch.nn.Module):
    """Its operands are weights or arguments, by the throw of a die."""

    def __init__(self, seed):
        super().__init__()
        dice, self.weights, self.is_weight = random.Random(seed), torch.nn.ParameterList(), []
        torch.manual_seed(seed)
        while True:
            self.steps = [(dice.choice(list(STEPS)), dice.choice(WIDTHS)) for _ in range(dice.randint(2, 4))]
            shape = dice.choice((1, 8, 64, 256, 1024)), dice.choice(WIDTHS)
            with torch.device("meta"), FlopCounterMode(display=False) as counter:
                self.run(torch.empty(shape), torch.empty)
            if LEAST_WORK < counter.get_total_flops() < MOST_WORK:
                break
        self.arguments, share = [torch.randn(shape)], dice.choice((0, 1))

        def new(*shape):
            self.is_weight.append(dice.random() < share)
            tensor = torch.randn(shape) / shape[-1] ** (0.5 if len(shape) > 1 else 0)
            (self.weights if self.is_weight[-1] else self.arguments).append(tensor)
            return tensor

        self.expected = self.run(self.arguments[0], new).numpy()

    def run(self, x, new):
        for name, width in self.steps:
            x = STEPS[name](x, new, width)
        return x

    def forward(self, x, *rest):
        sources, kinds = (iter(rest), iter(self.weights)), iter(self.is_weight)
        return self.run(x, lambda *shape: next(sources[next(kinds)]))

    def __str__(self):
        steps = ", ".join(f"{name} {width}" for name, width in self.steps)
        return f"{'x'.join(map(str, self.arguments[0].shape))}: {steps}" + " (weights)" * any(self.is_weight)


def modules(program, stem, cpu):
    flags = [f"--iree-llvmcpu-target-cpu={cpu}"]
    plugin = [
        f"--iree-load-plugin={native.plugin_path()}",
        f"--iree-preprocessing-pass-pipeline=builtin.module({AS_WRITTEN})",
    ]
    source = stem.with_suffix(".mlirbc")
    if not source.exists():
        torch.export.save(torch.export.export(program, tuple(program.arguments)), stem.with_suffix(".pt2"))
        import_pt2(stem.with_suffix(".pt2"), source)
    builds = {
        "chosen": lambda: symfuse.compile(source, iree_flags=flags),
        "written": lambda: compile_stock(source, iree_flags=flags + plugin),
        "stock": lambda: compile_stock(source, iree_flags=flags),
    }
    for name, build in builds.items():
        if not (path := stem.with_suffix(f".{name}.vmfb")).exists():
            with contextlib.redirect_stderr(io.StringIO()):
                path.write_bytes(build())
        yield path.read_bytes()


def race(program, built):
    functions, arrays = [Function(module) for module in built], [own.numpy() for own in program.arguments]
    error = np.linalg.norm(functions[0](*arrays)[0] - program.expected) / np.linalg.norm(program.expected)
    calls, times = [function.bind(*arrays) for function in functions], [[] for _ in functions]
    start = time.perf_counter()
    while len(times[0]) < 8 or (time.perf_counter() < start + 1 and len(times[0]) < 200):
        for call, seen in zip(calls, times):
            call()  # The other modules have had the caches.
            before = time.perf_counter()
            call()
            seen.append(time.perf_counter() - before)
    return [statistics.quantiles(seen)[0] * 1e3 for seen in times], error


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--cpu", default="host")
    parser.add_argument("--build-only", action="store_true")
    options, ratios = parser.parse_args(), []
    options.folder.mkdir(parents=True, exist_ok=True)
    for seed in range(options.first, options.first + options.count):
        program = Program(seed)
        built = list(modules(program, options.folder / f"{options.cpu}-{seed}", options.cpu))
        if not options.build_only:
            (chosen, written, stock), error = race(program, built)
            ratios.append((chosen / written, chosen / stock))
            figures = f"{chosen:.3f} ms, {chosen / written:.2f} of written, {chosen / stock:.2f} of stock"
            print(f"{seed}: {figures}, error {error:.0e}; {program}", flush=True)
    for name, column in zip(("written", "stock"), zip(*ratios)):
        print(f"over {name}: {statistics.geometric_mean(column):.2f} in the mean, {max(column):.2f} at worst")


if __name__ == "__main__":
    main()
