"""The `sgraph` dialect: regions as IR, and back. `read` gives exactly what `write` was given."""

from symfuse.sgraph.dialect.outline import (
    create,
    find,
    has_source,
    operands_of,
    replace,
    restore_source,
    results_of,
    write,
)
from symfuse.sgraph.dialect.reader import read
from symfuse.sgraph.dialect.syntax import VERSION, load
from symfuse.sgraph.dialect.text import from_text, to_text
from symfuse.sgraph.dialect.verifier import verify

__all__ = [
    "VERSION", "create", "find", "from_text", "has_source", "load", "operands_of", "read", "replace",
    "restore_source", "results_of", "to_text", "verify", "write",
]  # fmt: skip
