"""The passes by name. Each is imported when asked for, so that a worker loads only the solvers it needs."""

import importlib
import typing

if typing.TYPE_CHECKING:
    from symfuse.passes.base import Pass

# passes/registration.cpp lists the same names.
PASSES = {
    "sgraph-import": ("importing", "Import"),
    "sgraph-rewrite": ("rewrite", "Rewrite"),
    "sgraph-generate": ("generate", "Generate"),
    "sgraph-prune": ("prune", "Prune"),
    "sgraph-verify": ("verify", "Verify"),
    "sgraph-tune": ("tune", "Tune"),
    "sgraph-lower": ("lower", "Lower"),
    "sgraph-superoptimize": ("pipeline", "Superoptimize"),
    "sgraph-validate": ("validate", "Validate"),
}


def pass_class(name: str) -> "type[Pass]":
    module, attribute = PASSES[name]
    return getattr(importlib.import_module(f"symfuse.passes.{module}"), attribute)
