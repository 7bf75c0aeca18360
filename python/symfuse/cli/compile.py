"""`symfuse compile`."""

import argparse
import sys

from symfuse import report
from symfuse.cli.project import add_project_arguments, project_of
from symfuse.driver import compile as driver
from symfuse.passes.options import Option, options_of
from symfuse.passes.progress import activity
from symfuse.passes.registry import pass_class
from symfuse.runtime.loading import signatures
from symfuse.toolchain.source import opened
from symfuse.toolchain.targets import TARGETS

FORWARDS_IREE_FLAGS = True


def _pipeline_options() -> list[Option]:
    return options_of(pass_class(driver.PIPELINE))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Other flags go to iree-compile unchanged. Write them as --flag=value."
    parser.add_argument(
        "input", help="an .mlir, .mlirbc, .onnx or .pt2 file, loops in C, C++ or Python, or - for stdin"
    )
    parser.add_argument("-o", "--output", required=True, help="the .vmfb to write, or - for standard output")
    parser.add_argument("--target", default="cpu", help=f"{', '.join(TARGETS)} (default: cpu, the host's)")
    parser.add_argument("--function", metavar="NAME", help="the function to lift from a file of loops")
    add_project_arguments(parser)
    parser.add_argument("--check", action="store_true", help="prove that the emitted PTX computes the source")
    parser.add_argument("--remarks", action="store_true", help="print every remark, with its source line")
    parser.add_argument("--quiet", action="store_true", help="print no summary")
    for option in _pipeline_options():
        flag, summary = f"--{option.name}", option.help.replace("%", "%%")
        if option.type is bool:
            action = argparse.BooleanOptionalAction if option.default else "store_true"
            parser.add_argument(flag, action=action, default=None, help=summary)
        else:
            default = f" (default: {option.default})" if option.default else ""
            metavar = option.metavar or "|".join(option.choices) or None
            parser.add_argument(flag, type=option.parse, metavar=metavar, help=summary + default)


def run(args: argparse.Namespace) -> int:
    options = {option.field: getattr(args, option.field) for option in _pipeline_options()}
    build = driver.Build(args.target, args.iree_flags, options, args.check)
    with (
        activity(f"compiling {args.input}"),
        opened(
            args.input,
            sizes=options.get("sizes"),
            function=args.function,
            project=project_of(args),
            for_cpu=build.is_for_cpu,
        ) as module,
        build.destination(module, args.output) as scratch,
    ):
        result = build.run(module, scratch)
        declared = [] if args.quiet else signatures(scratch)
    sys.stderr.write(result.log if args.remarks else result.warnings)
    if result.report and not args.quiet:
        print(*declared, report.summary(result.report), *result.verdicts, sep="\n", file=sys.stderr)
    return 0
