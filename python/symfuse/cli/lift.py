"""`symfuse lift`: turn sequential loops into a proved tensor program."""

import argparse

from symfuse.cli.project import add_project_arguments, project_of
from symfuse.lift.api import TARGETS, lift


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="FILE", help="a C, C++, Python or MLIR file")
    parser.add_argument("--to", choices=TARGETS, default="mlir", help="what to write (default: mlir)")
    parser.add_argument(
        "-o", "--output", metavar="OUT", default="-", help="where to write it (default: standard output)"
    )
    parser.add_argument("--function", metavar="NAME", help="the function to lift, if the file has several")
    parser.add_argument(
        "--sizes", metavar="NAME=N,...", help="for mlir: fix integers and shapes, as in n=4096,w=64x128"
    )
    parser.add_argument(
        "--shapes",
        metavar="NAME=_x_,...",
        help="for Python: the dimensions of arrays, as in a=_x_,column=_x1",
    )
    add_project_arguments(parser)


def run(args: argparse.Namespace) -> int:
    lift(
        args.source,
        args.to,
        function=args.function,
        sizes=args.sizes,
        shapes=args.shapes,
        output=args.output,
        **project_of(args),
    )
    return 0
