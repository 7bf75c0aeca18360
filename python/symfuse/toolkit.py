"""Finds the programs of the CUDA toolkit."""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Assembly:
    """The most registers of any kernel, the bytes that all of them spill, and ptxas's `complaints`: that it
    serialized `wgmma`, put in a wait or a fence of its own, or ignored `setmaxnreg`."""

    registers: int
    spilled_bytes: int
    complaints: list[str]


def assemble(ptx: str, architecture: str) -> Assembly:
    """PTX for an architecture's own instructions, such as `sm_90a`, is assembled for that."""
    if f".target {architecture}a" in ptx:
        architecture += "a"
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
    return Assembly(
        max(registers), sum(spills), re.findall(r"^.*(?:\(C75\d\d\)|Performance Loss).*", report, re.M)
    )
