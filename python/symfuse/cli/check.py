"""`symfuse check`: prove two programs equal, or find an input on which they differ."""

import argparse
import contextlib
import json
import math
import os
import re
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symfuse.errors import UsageError
from symfuse.files import keep_inputs
from symfuse.prove.context import APPROXIMATIONS, DEFAULTS

if TYPE_CHECKING:
    from symfuse.check.result import Result

_READING_SECONDS = 60


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form X,Y,Z") from None


def _range(text: str) -> tuple[int, tuple[int, int]]:
    if not (match := re.fullmatch(r"(?:input)?(\d+)=(-?\d+):(-?\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form INPUT=LOW:HIGH, as in 1=0:99")
    return int(match[1]), (int(match[2]), int(match[3]))


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _scalar(text: str) -> Any:
    if "," in text:
        return [_scalar(part) for part in text.split(",") if part]
    with contextlib.suppress(ValueError):
        return int(text)
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", help="an MLIR module, or any of the kinds that the candidate may be")
    add(
        "candidate",
        nargs="?",
        help="an MLIR module, a .py file with a ModelNew, a .cu, .cuh or .ptx file, a .json launch file, "
        "or a folder of those; its Python and host code run on this machine (default: the reference's file)",
    )
    add(
        "--grid",
        type=_sizes,
        metavar="X,Y,Z",
        help="without --grid and --block, a .cu file's host code is run",
    )
    add("--block", type=_sizes, metavar="X,Y,Z")
    add(
        "--argument",
        type=_scalar,
        action="append",
        default=[],
        metavar="NUMBER",
        help="the next scalar parameter; 2,3 is a list",
    )
    add("--order", metavar="NAMES", help="the tensor of each pointer, as in output0,input1,input0")
    add("--eval", action="store_true", help="put the models of .py files in evaluation mode")
    add(
        "--range",
        type=_range,
        action="append",
        default=[],
        metavar="INPUT=LOW:HIGH",
        help="the values that an integer input holds",
    )
    add("--entry", metavar="NAME", help="the kernel to launch, or the host function to run")
    add(
        "--shared-bytes",
        type=int,
        metavar="N",
        help="dynamic shared memory (default: as much as any device has)",
    )
    add(
        "--nvcc-flags",
        type=shlex.split,
        default=[],
        metavar="FLAGS",
        help="as in --nvcc-flags='-DN=64 --use_fast_math'",
    )
    add(
        "--allow",
        action="append",
        default=[],
        metavar="NAME",
        help=f"switch on an approximation: {', '.join(sorted(APPROXIMATIONS.keys() - DEFAULTS))}",
    )
    add(
        "--without",
        action="append",
        default=[],
        metavar="NAME",
        help=f"switch off an approximation: all, {', '.join(sorted(DEFAULTS))}",
    )
    add(
        "--input-limit",
        type=float,
        default=math.inf,
        metavar="SIZE",
        help="the largest input that is tried in floating point (default: no limit)",
    )
    add("--time-limit", type=float, default=120, metavar="SECONDS", help="(default: %(default)s)")
    add(
        "--witness",
        metavar="FILE.npz",
        help="where to save a breaking input; for a folder, a folder (default: a new temporary one)",
    )
    add("--json", action="store_true", help="print one JSON object")
    add("--jobs", type=_positive, metavar="N", help="for a folder: checks at a time (default: one a core)")
    add(
        "--memory-limit",
        type=_positive,
        default=8192,
        metavar="MB",
        help="for a folder: of each check (default: %(default)s)",
    )


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("proving locations", total=None)
        yield lambda covered, total: bar.update(task, completed=covered, total=total)


def _check(args: argparse.Namespace, reference: Any, candidate: Any, progress: Any = None) -> "Result":
    from symfuse.check.api import check

    same = ("grid", "block", "order", "entry", "shared_bytes", "nvcc_flags", "eval", "allow", "without")
    options = {name: getattr(args, name) for name in (*same, "input_limit", "time_limit")}
    return check(
        reference, candidate, arguments=args.argument, ranges=dict(args.range), progress=progress, **options
    )


def _record(result: "Result", witness: Callable[[], str]) -> dict[str, Any]:
    record = result.to_json()
    if result.witness:
        result.witness.save(path := witness())
        record["witness"]["file"] = path
    return record


def _run_folder(args: argparse.Namespace) -> int:
    from symfuse.check import folder
    from symfuse.check.api import allowed_approximations
    from symfuse.check.result import FINDINGS
    from symfuse.executor import Limits

    allowed_approximations(args.without, args.allow)
    if not args.time_limit > 0:
        raise UsageError(f"the time limit must be positive, not {args.time_limit}")
    if args.witness is not None and not os.path.isdir(args.witness):
        raise UsageError(f"the witnesses of a folder go to a folder that exists, not to {args.witness}")
    pairs = folder.pairs_in(Path(args.reference), Path(args.candidate))

    def check(reference: Path, candidate: Path) -> dict[str, Any]:
        def witness() -> str:
            path = Path(
                args.witness or tempfile.mkdtemp(prefix="symfuse-"),
                f"{candidate.relative_to(args.candidate)}.npz",
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            return str(path)

        return _record(_check(args, reference, candidate), witness)

    counts = Counter[str]()
    for record in folder.check_all(
        pairs, check, Limits(args.time_limit + _READING_SECONDS, args.memory_limit << 20), args.jobs
    ):
        counts[record["verdict"]] += 1
        print(json.dumps(record), flush=True)
    shares = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    print(f"{len(pairs)} checked: {shares}", file=sys.stderr)
    return (
        1
        if counts.keys() & FINDINGS
        else 2
        if "error" in counts
        else 0
        if counts.keys() == {"equivalent"}
        else 3
    )


def run(args: argparse.Namespace) -> int:
    if args.candidate is None and not (
        args.reference.lower().endswith(".py") or os.path.isdir(args.reference)
    ):
        raise UsageError("name a candidate too; only a .py file can hold both programs")
    args.candidate = args.reference if args.candidate is None else args.candidate
    if os.path.isdir(args.candidate):
        return _run_folder(args)
    if args.witness is not None and not args.witness.endswith(".npz"):
        raise UsageError(f"the witness is saved as a .npz file, not as {args.witness}")
    if args.witness is not None and not os.path.isdir(os.path.dirname(args.witness) or "."):
        raise UsageError(f"cannot write {args.witness}: its folder does not exist")
    keep_inputs([args.witness], [args.reference, args.candidate])
    with _progress_bar() as progress:
        result = _check(args, args.reference, args.candidate, progress)
    record = _record(
        result, lambda: args.witness or os.path.join(tempfile.mkdtemp(prefix="symfuse-"), "witness.npz")
    )
    saved = f"\n  witness: {record['witness']['file']}" if result.witness else ""
    print(json.dumps(record) if args.json else f"{result}{saved}")
    return result.exit_status
