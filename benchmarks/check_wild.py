"""Runs `symfuse check` on 100 kernels as people write them: `python benchmarks/check_wild.py [NAME ...]`.

`benchmarks/wild/` has 50 programs. In each, `«right¦wrong»` marks a planted fault, so each gives two kernels.
A program starts with `=== NAME OPTIONS`, and its reference's `init:`, `inputs:` and `forward:` lines. Each
check is a command of its own, so its time includes Python's start, the compilers and the reading of the
reference. `--log FILE` keeps the results, so that a run can be made in parts; `--write FOLDER` only writes
the files.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

IMPORTS = "import math\nimport torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
REFERENCE = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        {init}
    def forward(self, {parameters}):
        return {result}
def get_inputs():
    return [{inputs}]
def get_init_inputs():
    return []
"""
EXTENSION = """from torch.utils.cpp_extension import load_inline
source = r'''{source}'''
ext = load_inline("ext", {declaration!r}, source, functions=["run"], extra_cuda_cflags=["-O3"])
"""
FINDINGS = ("out-of-bounds", "race", "undefined", "different")


@dataclass(frozen=True)
class Kernel:
    name: str
    is_wrong: bool
    options: list[str]
    reference: str
    candidate: str
    suffix: str

    def write(self, folder: Path) -> list[str]:
        """The arguments of its check."""
        paths = folder / f"{self.name}_reference.py", folder / f"{self.name}{self.suffix}"
        for path, text in zip(paths, (self.reference, self.candidate), strict=True):
            path.write_text(text, encoding="utf-8")
        return [*map(str, paths), *self.options]


def candidate(style: str, prelude: str, text: str) -> str:
    module, _, methods = (prelude + text).partition("---\n")
    if style == "llmc":
        return module
    if style == "kernelbench":
        declaration = re.search(r"^\S+ run\(.*?\)(?= \{)", module, re.M)[0] + ";"
        module = EXTENSION.format(source=module, declaration=declaration)
    return f"{IMPORTS}{module}\nclass ModelNew(nn.Module):\n{textwrap.indent(methods, '    ')}"


def kernels():
    for path in sorted(Path(__file__).with_name("wild").glob("*.txt")):
        _, prelude, *programs = path.read_text(encoding="utf-8").split("\n=== ")
        for program in programs:
            head, fields, text = re.match(
                r"(.*)\n((?:(?:init|inputs|forward): .*\n)+)((?s:.*))", program
            ).groups()
            given = {"init": ""} | dict(line.split(": ", 1) for line in fields.splitlines())
            parameters, result = given["forward"].split(": ", 1)
            reference = IMPORTS + REFERENCE.format(**given, parameters=parameters, result=result)
            name, *options = head.split()
            for is_wrong in (False, True):
                chosen = re.sub("«(.*?)¦(.*?)»", rf"\{1 + is_wrong}", text)
                source = candidate(path.stem, prelude.partition("\n")[2], chosen)
                suffix = ".cu" if path.stem == "llmc" else ".py"
                yield Kernel(name + "_wrong" * is_wrong, is_wrong, options, reference, source, suffix)


def measure(kernel: Kernel) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        witness = Path(scratch, "witness.npz")
        command = [sys.executable, "-m", "symfuse", "check", *kernel.write(Path(scratch)), "--json"]
        command += ["--witness", str(witness), "--time-limit", "50"]
        started, used = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"TRITON_CACHE_DIR": scratch}
        )
        times = {"wall": time.perf_counter() - started, "processor": sum(os.times()[2:4]) - used}
        answer = (
            json.loads(done.stdout) if done.stdout else {"verdict": "error", "message": done.stderr[-400:]}
        )
        saved = np.load(witness) if witness.exists() else None
        has_witness = saved is not None and bool(saved["reference"] != saved["candidate"])
    verdict = answer["verdict"]
    is_false = verdict == "equivalent" if kernel.is_wrong else verdict in FINDINGS
    facts = {"false": is_false, "lacks_witness": verdict == "different" and not has_witness}
    return {"name": kernel.name, "verdict": verdict, "message": answer["message"], **facts, **times}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--log", type=Path)
    parser.add_argument("--write", type=Path)
    args = parser.parse_args()
    chosen = [kernel for kernel in kernels() if not args.names or kernel.name in args.names]
    if args.write:
        print("\n".join(" ".join(kernel.write(args.write)) for kernel in chosen))
        return 0
    rows = list(map(json.loads, args.log.read_text().splitlines())) if args.log and args.log.exists() else []
    for kernel in chosen:
        if all(row["name"] != kernel.name for row in rows):
            rows.append(row := measure(kernel))
            is_plain = row["verdict"] in (FINDINGS if kernel.is_wrong else ["equivalent"])
            print(
                f"{kernel.name:32}{row['verdict']:15}{row['wall']:5.1f} s",
                row["message"] * (not is_plain),
                flush=True,
            )
            if args.log:
                args.log.write_text("".join(json.dumps(done) + "\n" for done in rows))
    undecided = sum(row["verdict"] not in (*FINDINGS, "equivalent") for row in rows)
    false, unshown = (sum(row[key] for row in rows) for key in ("false", "lacks_witness"))
    print(f"{len(rows)} kernels: {undecided} undecided, {false} false verdicts, {unshown} without a witness")
    for kind in ("wall", "processor"):
        seconds = [row[kind] for row in rows]
        print(f"{kind} time: median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s")
    return int(false + unshown > 0 or 20 * undecided >= len(rows))


if __name__ == "__main__":
    sys.exit(main())
