"""Finds the programs of the CUDA toolkit."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from symfuse import processes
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


def assemble(ptx: str, architecture: str) -> tuple[int, int]:
    """The most registers of any kernel, and the bytes that all of them spill."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ptx")
        source.write_text(ptx, encoding="utf-8")
        command: list[str | Path] = [
            find_tool("ptxas"),
            f"-arch={architecture}",
            "-v",
            source,
            "-o",
            source.with_suffix(".cubin"),
        ]
        finished = processes.run(command, leftovers=[folder])
    finished.check_returncode()
    report = finished.stderr.decode(errors="replace")
    registers, spills = (
        map(int, re.findall(it, report)) for it in (r"Used (\d+) reg", r"(\d+) bytes spill stores")
    )
    return max(registers), sum(spills)
