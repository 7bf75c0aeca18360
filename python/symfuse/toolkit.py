"""Finds the programs of the CUDA toolkit."""

import os
import shutil
import sys
from pathlib import Path

from symfuse.errors import UsageError


def find_tool(name: str) -> Path:
    """Return `nvcc`, `ptxas` or one of their siblings: from PATH, CUDA_HOME or NVIDIA's wheels."""
    folders = os.get_exec_path()
    folders.append(os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))
    folders += [str(folder) for root in sys.path for folder in sorted(Path(root).glob("nvidia/cu*/bin"))]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise UsageError(f"{name} was not found; install the CUDA toolkit, or: pip install 'symfuse[cuda]'")
    return Path(found)
