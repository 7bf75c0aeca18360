"""`symfuse cache`: carries tuning records from one machine to another."""

import argparse
import sys

from symfuse.tune import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    actions.add_parser("export", help="write the records into one file").add_argument("file")
    actions.add_parser("import", help="add the records of an exported file").add_argument("file")
    actions.add_parser("clear", help="remove the records")
    actions.add_parser("path", help="print the folder that holds the records")


def run(args: argparse.Namespace) -> int:
    if args.action == "path":
        print(cache.folder())
    elif args.action == "export":
        _report(
            "exported",
            cache.export_records(args.file, lambda text: print(f"warning: {text}", file=sys.stderr)),
        )
    elif args.action == "import":
        _report("imported", cache.import_records(args.file))
    else:
        _report("removed", cache.clear())
    return 0


def _report(action: str, records: int) -> None:
    print(f"{action} {records} record{'s' * (records != 1)}", file=sys.stderr)
