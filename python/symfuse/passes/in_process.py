"""Runs the named passes inside a Python process, for `PassManager.parse`."""

import enum
import weakref

from iree.compiler import ir

from symfuse import native
from symfuse.passes.diagnostics import failure_diagnostics
from symfuse.passes.registry import pass_class
from symfuse.sgraph import dialect

_contexts: weakref.WeakValueDictionary[int | None, ir.Context] = weakref.WeakValueDictionary()


class _Outcome(enum.IntEnum):
    FAILED = 0
    SUCCEEDED = 1
    DECLINED = 2


def register(context: ir.Context | None = None) -> None:
    """Load the sgraph dialect into `context` (by default the current one) and make the pass names known."""
    context = context or ir.Context.current
    if context is None:
        raise ValueError("symfuse.register needs a context: pass one, or call it inside `with ir.Context():`")
    native.register_passes(_run_pass)
    dialect.load(context)
    # A pass on one of MLIR's threads would wait forever for the interpreter lock that `run` holds.
    context.enable_multithreading(False)
    _contexts[native.address(context).value] = context


@native.PassHandler
def _run_pass(context: int, handle: int, name: bytes, options: bytes) -> int:
    # A wrapper would take ownership of a context that Python did not create, so those go to the worker.
    if context not in _contexts:
        return _Outcome.DECLINED
    module = native.operation_at(handle)
    try:
        pass_class(name.decode()).parse(options.decode()).run(module)
    except BaseException as failure:
        for location, message in failure_diagnostics(name.decode(), failure, module.location):
            location.emit_error(message)
        return _Outcome.FAILED
    return _Outcome.SUCCEEDED
