"""Finds the native plugin, and makes the calls that MLIR's Python bindings lack."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from symfuse.errors import CompileError, UsageError

if TYPE_CHECKING:
    from iree.compiler import ir

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT_IRDL = _PACKAGE.parents[1] / "dialects" / "sgraph.irdl.mlir"
IRDL_PATH = _CHECKOUT_IRDL if _CHECKOUT_IRDL.exists() else _PACKAGE.with_suffix(".libs") / "sgraph.irdl.mlir"

# Arguments: the context, the module, the pass's name and its options. The result is a `HandlerResult`.
PassHandler = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p
)

_OPERATION_CAPSULE = b"iree.compiler.ir.Operation._CAPIPtr"


def plugin_path() -> Path:
    """The shared library that `iree-compile --iree-load-plugin` takes."""
    return library_path("libsymfuse.so")


def library_path(name: str) -> Path:
    # An editable install keeps the Python files in the checkout, and only the libraries in site-packages.
    for folder in (str(_PACKAGE.parent), *sys.path):
        path = Path(folder, "symfuse.libs", name)
        if path.exists():
            return path.absolute()
    raise UsageError(f"the native library {name} is not built; install symfuse with pip")


def new_context() -> ir.Context:
    """One without threads: the bindings share a pool among contexts, and a forked child would wait on it."""
    from iree.compiler import ir

    context = ir.Context()
    context.enable_multithreading(False)
    return context


def load_irdl(context: ir.Context, path: Path) -> None:
    """Define the dialects of an IRDL file in `context`."""
    _call(_plugin().symfuseLoadIrdl, address(context), os.fsencode(path))


def register_passes(handler: Any) -> None:
    """Make the pass names known in this process. The caller keeps the `PassHandler` alive."""
    _call(_plugin().symfuseRegisterPasses, handler)


def emit_diagnostic(severity: Literal["Remark", "Warning"], location: ir.Location, text: str) -> None:
    emit = getattr(_compiler(), f"mlirEmit{severity}")
    emit(address(location), text.encode(errors="replace"))


def address(wrapper: Any) -> ctypes.c_void_p:
    """The C API's handle for an object of the Python bindings."""
    capsule = wrapper._CAPIPtr
    name = _python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    get_pointer = _python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return ctypes.c_void_p(get_pointer(capsule, name))


def operation_at(handle: int) -> ir.Operation:
    """Wrap an operation whose context Python already owns."""
    from iree.compiler import ir

    new = _python_api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return ir.Operation._CAPICreate(new(handle, _OPERATION_CAPSULE, None)).operation


def _python_api(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _call(function: Any, *arguments: Any) -> None:
    function.restype = ctypes.c_char_p
    if error := function(*arguments):
        raise CompileError(error.decode(errors="replace"))


@functools.cache
def _compiler() -> ctypes.PyDLL:
    from iree.compiler import _mlir_libs

    return ctypes.PyDLL(str(Path(_mlir_libs.__file__).with_name("libIREECompiler.so")))


@functools.cache
def _plugin() -> ctypes.PyDLL:
    _compiler()
    return ctypes.PyDLL(str(plugin_path()))
