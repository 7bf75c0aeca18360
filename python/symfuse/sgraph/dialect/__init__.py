"""The `sgraph` dialect: regions as IR, and back. `read` gives exactly what `write` was given."""

from symfuse.sgraph.dialect.outline import create, find, operands_of, replace, restore_source, write
from symfuse.sgraph.dialect.reader import read
from symfuse.sgraph.dialect.syntax import load
from symfuse.sgraph.dialect.text import from_text, parse, regions_in, to_text, with_locations
from symfuse.sgraph.dialect.verifier import verify

__all__ = [
    "create", "find", "from_text", "load", "operands_of", "parse", "read", "regions_in", "replace",
    "restore_source", "to_text", "verify", "with_locations", "write",
]  # fmt: skip
