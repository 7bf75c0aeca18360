"""`symfuse plugin-path`."""

import argparse

from symfuse.native import plugin_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes no arguments."""


def run(args: argparse.Namespace) -> int:
    print(plugin_path())
    return 0
