"""Launches a module's CPU kernels on the threads of the OpenMP runtime that the process already has.

IREE's runtime brings workers of its own, which sleep between calls and compete with OpenMP's for the cores.
"""

import ctypes
import functools
import os
import re
import struct
import tempfile
from collections.abc import Callable, Sequence
from ctypes import POINTER, Structure, c_char_p, c_int64, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from symfuse import native
from symfuse.errors import Unsupported
from symfuse.runtime.tables import Module, Table

_LIBRARY_VERSION = 6
_PAGE_BYTES = 4096
# A call that binds less than this starts on one thread, and gets more once it has been slow so often.
_SMALL_BYTES, _PATIENCE = 1 << 16, 3
_OUT_OF_MEMORY, _SOFT_PAUSE = 1, 1


class _Attributes(Structure):
    """IREE 3.14's `iree_hal_executable_dispatch_attrs_v0_t`."""

    _fields_ = (("flags", c_uint64), ("local_pages", c_uint16), ("rest", ctypes.c_char * 54))


class _Library(Structure):
    """The start of `iree_hal_executable_library_v0_t`."""

    _fields_ = (
        *(("header", c_void_p), ("imports", c_uint32), ("import_names", c_void_p), ("exports", c_uint32)),
        *(("functions", POINTER(c_void_p)), ("attributes", POINTER(_Attributes)), ("unused", c_void_p * 2)),
        ("names", POINTER(c_char_p)),
    )


class _Table(Structure):
    """`Table` in launcher/launcher.cpp."""

    _fields_ = (
        *(("words", c_void_p), ("end", c_void_p), ("kernels", POINTER(c_void_p))),
        *(("workspace_bytes", c_int64), ("local_bytes", c_int64)),
        *(("parallel", c_void_p), ("is_bound", c_int64), ("patience", c_int64), ("effort", c_int64)),
    )


class Threads:
    """The OpenMP runtime that a shared library is linked to. `count` says how many threads a call may use."""

    def __init__(self, library: str, count: Callable[[], int]) -> None:
        openmp = ctypes.CDLL(library)
        self.parallel = ctypes.cast(getattr(openmp, "GOMP_parallel", 0), c_void_p)
        self.is_bound = bool(self.parallel and openmp.omp_get_proc_bind())
        self.count = count if self.parallel else _one
        # GNU's runtime waits in a forked child for the parent's threads, unless it has ended them first.
        if hasattr(openmp, "omp_pause_resource_all"):
            os.register_at_fork(before=functools.partial(openmp.omp_pause_resource_all, _SOFT_PAUSE))
        else:
            os.register_at_fork(after_in_child=functools.partial(setattr, self, "count", _one))


def _one() -> int:
    return 1


class CpuKernels:
    """A module's kernels, loaded."""

    def __init__(self, module: Module, threads: Threads) -> None:
        exports = {name: found for binary in module.binaries for name, found in _exports(binary).items()}
        chosen = [exports[kernel.name] for kernel in module.kernels]
        self._functions = (c_void_p * len(chosen))(*(function for function, _ in chosen))
        self._local_bytes = max((local_bytes for _, local_bytes in chosen), default=0)
        self._threads = threads

    def bind(self, table: Table, bases: int) -> Callable[[Sequence[int]], None]:
        """A function that takes the addresses of so many bases, and returns when the launches are done.

        The launcher has a workspace of its own.
        """
        threads, start = self._threads, table.words.ctypes.data
        is_small = table.workspace_bytes + sum(table.result_bytes) < _SMALL_BYTES and (
            sum(size for it in table.launches() for _, _, size in it.bindings) < _SMALL_BYTES
        )
        described = _Table(
            *(start, start + table.words.nbytes, self._functions, table.workspace_bytes, self._local_bytes),
            *(threads.parallel, threads.is_bound, _PATIENCE if is_small else 0),
        )
        described.table = table  # Keeps the words alive.
        reference, pack, launch = ctypes.byref(described), struct.Struct(f"{bases}P").pack, _launcher()

        def run(addresses: Sequence[int]) -> None:
            if status := launch(reference, pack(*addresses), threads.count()):
                if status == _OUT_OF_MEMORY:
                    raise MemoryError(f"symfuse cannot allocate {table.workspace_bytes} bytes of temporaries")
                raise RuntimeError("a kernel that symfuse compiled reported a failure")

        return run


@functools.cache
def _launcher() -> Any:
    return ctypes.CDLL(str(native.library_path("libsymfuse_launcher.so"))).symfuseLaunch


@functools.cache
def _exports(binary: bytes) -> dict[str, tuple[int, int]]:
    """Each kernel's address, and the local memory that it needs. A library is loaded once, and stays."""
    # The file is in memory because /tmp may forbid execution. The link gives it a name that the dynamic
    # loader has not seen, as a descriptor's number is used again.
    with open(os.memfd_create("symfuse"), "wb") as file, tempfile.TemporaryDirectory() as folder:
        file.write(binary)
        file.flush()
        os.symlink(f"/proc/self/fd/{file.fileno()}", link := os.path.join(folder, "kernels.so"))
        query = ctypes.CDLL(link).iree_hal_executable_library_query
    query.restype = POINTER(_Library)
    if not (found := query(_LIBRARY_VERSION, None)) or (library := found.contents).imports:
        raise Unsupported("the module's kernels need IREE's own runtime")
    return {
        re.sub(r"\W", "_", library.names[number].decode()): (
            library.functions[number],
            library.attributes[number].local_pages * _PAGE_BYTES,
        )
        for number in range(library.exports)
    }
