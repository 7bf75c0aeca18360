"""`symfuse compile`."""

import argparse
import sys

from symfuse.driver import compile as driver
from symfuse.driver.source import opened
from symfuse.driver.targets import TARGETS
from symfuse.files import replacing
from symfuse.passes.options import Option, options_of
from symfuse.passes.registry import pass_class

FORWARDS_IREE_FLAGS = True


def _pipeline_options() -> list[Option]:
    return options_of(pass_class(driver.PIPELINE))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Other flags go to iree-compile unchanged. Write them as --flag=value."
    parser.add_argument("input", help="an .mlir, .mlirbc or .onnx file, or - for standard input")
    parser.add_argument("-o", "--output", required=True, help="the .vmfb to write, or - for standard output")
    parser.add_argument("--target", default="cpu", help=f"{', '.join(TARGETS)} (default: cpu, the host's)")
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
    pipeline = driver.make_pipeline(args.target, options)
    with opened(args.input) as module, replacing(args.output) as scratch:
        driver.refuse_to_overwrite(module, args.output)
        sys.stderr.write(driver.superoptimize(module, scratch, pipeline, args.target, args.iree_flags))
    return 0
