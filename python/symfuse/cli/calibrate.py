"""`symfuse calibrate`: a device file whose figures fit the times that a bundle measured."""

import argparse
import sys
from pathlib import Path

from symfuse.bench.predictions import read_samples
from symfuse.cuda.calibration import FIGURES, figure, fit
from symfuse.files import keep_inputs, replacing
from symfuse.tune.devices import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, help="the results.json of a bundle that ran on a GPU")
    parser.add_argument("-o", "--output", default="-", help="the device file (default: standard output)")


def run(args: argparse.Namespace) -> int:
    keep_inputs([args.output], [args.results])
    device, samples = read_samples(args.results)
    found = fit(device, samples)
    errors = f"by {found.error_before:.2f}x before, and by {found.error_after:.2f}x now"
    summary = f"Fitted to {len(samples)} kernel{'s' * (len(samples) > 1)}. Predictions missed {errors}."
    with replacing(args.output) as path:
        path.write_text(f"# {summary}\n{as_text(found.device)}", encoding="utf-8")
    changes = (
        f"  {name}: {figure(device, name):.4g} to {figure(found.device, name):.4g}" for name in FIGURES
    )
    print(summary, *changes, sep="\n", file=sys.stderr)
    return 0
