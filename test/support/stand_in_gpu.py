"""A GPU for tests: a CUDA driver over the PTX interpreter. Mark tests that use it `cuda_toolkit`.

It is 2 multiprocessors of sm_90, whose every launch, copy and fill takes one microsecond.
"""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from symfuse.toolkit import find_tool

_SOURCES = Path(__file__).with_name("stand_in")
_FOLDER = tempfile.TemporaryDirectory(prefix="symfuse-tests-")


@functools.cache
def environment():
    """The variables that make a new process find it. As in a container, there is no `libcuda.so`."""
    paths = {"PYTHON": sys.executable, "INTERPRETER": str(_SOURCES / "interpreter.py")}
    header, library = Path(_FOLDER.name, "paths.h"), Path(_FOLDER.name, "libcuda.so.1")
    header.write_text("".join(f"#define {name} {json.dumps(path)}\n" for name, path in paths.items()))
    flags = ["-std=c++17", "-shared", "-cudart=none", "-Xcompiler=-fPIC", "-include", header, "-o", library]
    subprocess.run([find_tool("nvcc"), _SOURCES / "libcuda.cpp", *flags, "-ldl"], check=True)
    return {"LD_LIBRARY_PATH": _FOLDER.name}
