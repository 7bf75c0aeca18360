"""The passes by name. Each is imported when asked for, so that a worker loads only the solvers it needs."""

import pkgutil
import typing

if typing.TYPE_CHECKING:
    from symfuse.passes.base import Pass

# passes/registration.cpp lists the same names.
PASSES = {
    "sgraph-lift": "symfuse.passes.lifting:Lift",
    "sgraph-import": "symfuse.passes.importing:Import",
    "sgraph-rewrite": "symfuse.passes.rewrite:Rewrite",
    "sgraph-generate": "symfuse.passes.generate:Generate",
    "sgraph-prune": "symfuse.passes.prune:Prune",
    "sgraph-verify": "symfuse.passes.verify:Verify",
    "sgraph-tune": "symfuse.passes.tune:Tune",
    "sgraph-lower": "symfuse.passes.lower:Lower",
    "sgraph-superoptimize": "symfuse.passes.pipeline:Superoptimize",
    "sgraph-validate": "symfuse.passes.validate:Validate",
}


def pass_class(name: str) -> "type[Pass]":
    return pkgutil.resolve_name(PASSES[name])
