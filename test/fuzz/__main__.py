"""Runs many random programs, and keeps a small reproducer of each failure."""

import argparse
import os
import random
import re
import sys
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzz import algebraic, indexed
from fuzz import programs as general
from fuzz.trial import Outcome, attempt
from symfuse.executor import Limits, open_executor


def run(seeds, target, folder, minimize, generate):
    """A verdict and an outcome for each seed."""
    programs = [generate(random.Random(seed)) for seed in seeds]
    found = []
    for seed, program, outcome in zip(seeds, programs, attempt(programs, target, staged=True)):
        if outcome.fault is None:
            found.append(("right", outcome))
        elif outcome.stage != "the tile program" and _same_kind(
            attempt([program], target, stock=True)[0].fault, outcome.fault
        ):
            found.append(("fail in stock IREE too", outcome))
        else:
            if minimize:
                program, outcome = _smallest(program, outcome, target)
            _keep(program, folder / f"{seed}.{target}")
            found.append(("failed", outcome))
    return found


def _same_kind(fault, other):
    """A wrong value is not excused by a compile that fails without us."""
    return fault is not None and fault.startswith("does not") == other.startswith("does not")


def _smallest(program, outcome, target):
    """Every intermediate has a reference, so each can be the only output of a smaller program."""
    text = repr(program)
    smaller = [
        replace(program, outputs=(each,)) for each in program.builder.values if f"{each.name} = " in text
    ]
    while smaller:
        middle = len(smaller) // 2
        (trial,) = attempt([smaller[middle]], target, staged=True)
        if trial.fault:
            program, outcome = smaller[middle], replace(outcome, fault=trial.fault)
        smaller = smaller[:middle] if trial.fault else smaller[middle + 1 :]
    return program, outcome


def _keep(program, stem):
    """The arrays are the arguments, then the expected outputs."""
    text, arrays = program.builder.function(program.outputs)
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.mlir").write_text(text)
    np.savez(f"{stem}.npz", *arrays, *(each.numbers.value for each in program.outputs))


def main():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--target", action="append", help="may be repeated (default: cpu and sm_80)")
    parser.add_argument("--algebraic", action="store_true", help="chains of products, pools and slices")
    parser.add_argument("--indexed", action="store_true", help="windows, gathers, orders and scans")
    parser.add_argument("--batch", type=int, default=10, help="programs in one module")
    parser.add_argument("--minimize", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, default=Path("../build/fuzz"), help="the folder for reproducers")
    args = parser.parse_args()
    generate = (algebraic if args.algebraic else indexed if args.indexed else general).generate

    counts, reasons = {target: Counter() for target in args.target or ["cpu", "sm_80"]}, Counter()
    seeds = range(args.first, args.first + args.count)
    batches = [
        (seeds[at : at + args.batch], target) for at in range(0, args.count, args.batch) for target in counts
    ]

    def record(batch, target, future):
        error = future.exception()
        found = [("failed", Outcome(f"its batch {error}"))] * len(batch) if error else future.result()
        for seed, (verdict, outcome) in zip(batch, found):
            counts[target].update(
                {verdict: 1, "with our kernels": int(outcome.kernels > 0), "fused": int(outcome.fused)}
            )
            reasons.update({re.sub(r"\d+", "N", reason) for reason in outcome.reasons})
            details = [
                outcome.fault,
                f"{outcome.kernels} kernels{', fused' * outcome.fused}",
                *outcome.reasons,
            ]
            print(
                f"seed {seed}, {target}: {verdict}:",
                *"; ".join(filter(None, details))[:500].split(),
                flush=True,
            )

    with open_executor(limits=Limits(seconds=300 * args.batch), workers=args.jobs) as executor:
        pending = []
        for batch in batches:
            pending.append((*batch, executor.submit(run, *batch, args.keep, args.minimize, generate)))
            while len(pending) > (0 if batch is batches[-1] else args.jobs):
                wait([future for *_, future in pending], return_when=FIRST_COMPLETED)
                record(*pending.pop(next(at for at, (*_, future) in enumerate(pending) if future.done())))
    for reason, count in reasons.most_common():
        print(f"left to IREE {count} times: {reason}")
    for target, counted in counts.items():
        print(f"{target}: {args.count} programs; {', '.join(f'{n} {what}' for what, n in counted.items())}")
    return any(counted["failed"] for counted in counts.values())


sys.exit(main())
