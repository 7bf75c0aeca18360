"""Chooses the subcommand, and turns every failure into one message and an exit status."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from symfuse.errors import SymfuseError, UsageError

COMMANDS = {
    "compile": "superoptimize a model and compile it to a .vmfb",
    "opt": "run passes on MLIR text, as mlir-opt does",
    "show": "print the kernels in sgraph IR as loop nests",
    "bench": "time symfuse beside stock IREE",
    "calibrate": "fit a GPU's cost model to the results of a bundle",
    "check": "prove two programs equal, or find where they differ",
    "lift": "turn sequential loops into a tensor program",
    "cache": "export, import or clear the tuning records",
    "plugin-path": "print the plugin's path, for iree-compile --iree-load-plugin",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def parse_forwarding(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Parse, and collect the flags that are not ours in `iree_flags`."""

        def is_foreign(word: str) -> bool:
            return word.startswith("--") and word.partition("=")[0] not in self._option_string_actions

        # argparse takes an unknown flag that holds a space for a positional argument.
        masked = [word.replace(" ", "\0") if is_foreign(word) else word for word in arguments]
        parsed, others = self.parse_known_args(masked)
        parsed.iree_flags = [word.replace("\0", " ") for word in others]
        return parsed


def main(arguments: Sequence[str] | None = None) -> int:
    # Unwinding removes scratch files and stops child processes, which the default action would not.
    # A signal that is ignored, as under nohup, stays so.
    fatal = [
        number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, _unwind) for number in fatal}
    try:
        status = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as failure:
        if os.environ.get("SYMFUSE_TRACEBACK"):
            raise
        return _report(failure)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _unwind(number: int, _frame: object) -> NoReturn:
    sys.exit(128 + number)


def _report(failure: Exception) -> int:
    if isinstance(failure, SymfuseError):
        place = f"{failure.location}: " if failure.location else ""
        print(f"{place}error: {failure.message}", file=sys.stderr)
        return failure.exit_status

    from symfuse.passes.diagnostics import describe

    print(f"error: {describe(failure)}", file=sys.stderr)
    return 1


def _dispatch(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] not in COMMANDS:
        _answer_without_command(arguments)
    name, *rest = arguments
    # Only the chosen command is imported: some load solvers and frameworks.
    command = importlib.import_module(f"symfuse.cli.{name.replace('-', '_')}")
    parser = _Parser(prog=f"symfuse {name}", description=COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    forwards = getattr(command, "FORWARDS_IREE_FLAGS", False)
    return command.run(parser.parse_forwarding(rest) if forwards else parser.parse_args(rest))


def _answer_without_command(arguments: Sequence[str]) -> NoReturn:
    from importlib.metadata import version

    parser = _Parser(prog="symfuse", description="A symbolic superoptimizer for tensor programs.")
    parser.add_argument("--version", action="version", version=f"symfuse {version('symfuse')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(arguments[:1])
    parser.error("the command comes first")
