"""The preprocessor's options, which `lift` and `compile` share."""

import argparse
from typing import Any


def add_project_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-I", dest="include", action="append", default=[], metavar="FOLDER", help="look for headers here"
    )
    parser.add_argument(
        "-D", dest="define", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro"
    )
    parser.add_argument(
        "--compile-commands",
        metavar="FILE",
        help="take a C or C++ file's flags from this compile_commands.json",
    )


def project_of(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keyword arguments."""
    return {name: value for name in ("include", "define", "compile_commands") if (value := vars(args)[name])}
