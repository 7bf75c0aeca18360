"""Export the programs of `suites.py` to MLIR, and describe each suite in its `workloads.json`.

    python benchmarks/export.py [SUITE ...] [--again]

It needs the frontends of the missing files: torch with iree-turbine, jax, or onnx.
"""

import argparse
import json
import os
import re
import runpy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from suites import SUITES, Export

from symfuse.bench.workloads import CATALOG, FORMAT
from symfuse.runner.arguments import DTYPES
from symfuse.runner.peers import to_torch

ROOT = Path(__file__).parent


def from_torch(model: Any, arrays: list[np.ndarray]) -> str:
    import torch
    from iree.turbine import aot

    class Model(torch.nn.Module):
        def forward(self, *arguments: Any) -> Any:
            return model(*arguments)

    program = torch.export.export(Model(), tuple(map(to_torch, arrays)))
    return aot.export(program).mlir_module.get_asm(enable_debug_info=False)


def from_jax(model: Any, arrays: list[np.ndarray]) -> str:
    import jax

    return jax.jit(model).lower(*arrays).as_text()


def from_onnx(model: str, _: list[np.ndarray]) -> str:
    import onnx.parser

    from symfuse.frontend.onnx_model import import_onnx

    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(model), Path(folder, "model.onnx"))
        import_onnx(Path(folder, "model.onnx"), Path(folder, "model.mlir"))
        return Path(folder, "model.mlir").read_text(encoding="utf-8")


FRONTENDS = {"torch": from_torch, "jax": from_jax, "onnx": from_onnx}


def source_of(export: Export) -> Path:
    return ROOT / export.models / f"{export.frontend}_models.py"


def to_mlir(export: Export) -> str:
    arrays = []
    for kind, shape, *_ in export.arguments:
        dtype = export.integers if kind in ("index", "distinct") else export.dtype
        arrays.append(np.zeros(shape, DTYPES[dtype]))
    model = runpy.run_path(str(source_of(export)))[export.function]
    return FRONTENDS[export.frontend](model, arrays).rstrip() + "\n"


def describe(export: Export, folder: Path) -> dict[str, Any]:
    fused, is_torch = f"{export.function}_sdpa", export.frontend == "torch"
    has_fused = is_torch and re.search(rf"\b{fused}\b", source_of(export).read_text(encoding="utf-8"))
    entry = {
        "model": f"{export.model}.{export.dtype}",
        "source": f"{os.path.relpath(source_of(export), folder)}:{export.function}",
        "frontend": export.frontend,
        "sdpa": fused if has_fused else None,
        "kernels": export.kernels,
        "flops": export.flops,
        "arguments": export.arguments,
    }
    return {key: value for key, value in entry.items() if value is not None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)} (all)")
    parser.add_argument("--again", action="store_true", help="also export the files that exist")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    for suite in options.suites or SUITES:
        folder = ROOT / suite
        folder.mkdir(exist_ok=True)
        exports = sorted(SUITES[suite](), key=lambda export: export.name)
        for export in exports:
            if options.again or not (folder / f"{export.name}.mlir").exists():
                print(f"{suite}/{export.name}", flush=True)
                (folder / f"{export.name}.mlir").write_text(to_mlir(export), encoding="utf-8")
        lines = ",\n".join(f'  "{each.name}": {json.dumps(describe(each, folder))}' for each in exports)
        (folder / CATALOG).write_text(
            f'{{"format": {FORMAT}, "workloads": {{\n{lines}\n}}}}\n', encoding="utf-8"
        )


if __name__ == "__main__":
    main()
