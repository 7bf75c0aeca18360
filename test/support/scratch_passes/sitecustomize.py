"""With this folder on PYTHONPATH, `sgraph-superoptimize` is a pass that misbehaves on request."""

from symfuse.passes.registry import PASSES

PASSES["sgraph-superoptimize"] = "scratch_pass:Scratch"
