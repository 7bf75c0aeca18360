"""Runs a bundle: `python BUNDLE`."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import cpu, table
from .calls import Place, available_threads
from .gpu.run import run as run_on_gpu
from .isolation import JobFailed
from .manifest import BundleError, Manifest, files_of
from .results import Results, check_destination
from .session import Session


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise ValueError(text)
        return value

    parse.__name__ = f"positive {kind.__name__}"
    return parse


def add_arguments(parser: "argparse.ArgumentParser | argparse._ArgumentGroup") -> None:
    add = parser.add_argument
    add("--json", type=Path, metavar="FILE", help="write the results here, as they come")
    add("--seconds", type=positive(float), help="time to spend on each contender (0.5; on a GPU 0.1)")
    add("--threads", type=positive(int), help="CPU threads for every contender (all)")
    add("--limit", type=positive(float), metavar="SECONDS", help="end the run by then (on a GPU 450)")


def run_bundle(folder: Path, options: argparse.Namespace, progress: Callable[[str], None]) -> dict[str, Any]:
    """Check and time a bundle's contenders, with the options of `add_arguments`."""
    manifest = Manifest.load(folder)
    if options.json:
        check_destination(options.json)
        if options.json.exists() and any(map(options.json.samefile, files_of(folder))):
            raise BundleError(f"{options.json} is a part of the bundle; choose another name for the output")
    on_cpu = manifest.target == "cpu"
    threads = options.threads or available_threads()
    if threads > available_threads():
        raise BundleError(f"--threads {threads} is more than the {available_threads()} processors here")
    place = Place(folder.resolve(), "local-task" if on_cpu else "cuda", threads)
    results = Results(manifest, options.json)
    session = Session(manifest.cases, place, results, options.seconds or (0.5 if on_cpu else 0.1), progress)
    if limit := options.limit or (None if on_cpu else 450):
        session.deadline = time.monotonic() + limit
    try:
        (cpu.run if on_cpu else run_on_gpu)(session)
        session.finish()
    except JobFailed as failure:
        raise BundleError(f"cannot measure the {'CPU' if on_cpu else 'GPU'}: {failure}") from None
    return results.data


def main(folder: Path, argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=f"python {folder}", description="Check and time this bundle.")
    add_arguments(parser)
    parser.set_defaults(json=Path("results.json"))
    try:
        results = run_bundle(folder, parser.parse_args(argv), lambda line: print(line, file=sys.stderr))
    except BundleError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 130
    print(table.render(results))
    return table.exit_status(results)
