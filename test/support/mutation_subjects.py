"""The right kernels that the mutation test changes, each beside its reference."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from iree.compiler import ir

from support.kernel_corpus import CASES, FOLDER, Case
from support.workloads import workload
from symfuse import ptx
from symfuse.check.emitted import sides_of
from symfuse.check.frontends import formulas, host, nvcc
from symfuse.check.frontends.launches import Signature, single_launch
from symfuse.check.sides import Formula, Trace
from symfuse.driver.compile import compile
from symfuse.runtime.hal import plan_of
from symfuse.sgraph import dialect

Subject = Callable[[], tuple[Formula, Trace]]
SAMPLES = FOLDER / "cases/kernels"
EMITTED = [
    "rmsnorm_linear_even.torch.f16",
    "rmsnorm_linear_ragged.torch.f32",
    "swiglu_even.torch.bf16",
    "swiglu_ragged.torch.f16",
    "lora_even.torch.f16",
    "gqa_decode_even.torch.f16",
    "attention_prefill_even.torch.f16",
    "attention_prefill_ragged.torch.f32",
]
_MOST_ELEMENTS = 1 << 17
# These give a block to each row. With few rows the checker still runs their blocks as one bundle.
_BY_ROWS, _ROWS = ("big_softmax", "big_layernorm", "triton_softmax"), 64


def _sample(folder: Path) -> tuple[Formula, Trace]:
    case = json.loads((folder / "case.json").read_text())
    formula = formulas.read_mlir(folder / "reference.mlir")
    kernel = ptx.only_kernel(nvcc.read_kernels(folder / "kernel.cu"))
    signature = Signature(formula.inputs, formula.outputs)
    return formula, single_launch(kernel, signature, case["grid"], case["block"], (), None)


def samples(folder: Path = SAMPLES) -> dict[str, Subject]:
    """The right kernels of a folder whose subfolders hold `case.json`, `kernel.cu` and `reference.mlir`."""
    return {
        case.parent.name: partial(_sample, case.parent)
        for case in sorted(folder.glob("*/case.json"))
        if json.loads(case.read_text())["expect"] == "equivalent"
    }


def _written(case: Case) -> tuple[Formula, Trace]:
    torch = formulas.import_torch()
    function = eval(f"lambda a, b=None, c=None: {case.reference}", {"torch": torch, "F": torch.nn.functional})
    examples = [torch.empty(shape, dtype=getattr(torch, case.dtype)) for shape in case.shapes]
    formula = formulas.read_torch(function, examples)
    signature, scalars = Signature(formula.inputs, formula.outputs), case.options.get("arguments", ())
    if case.launch[0] is None:
        with nvcc.workspace(FOLDER / case.file, ()) as space:
            return formula, host.Host(space, None).record(signature, signature.binding(scalars))
    kernel = ptx.only_kernel(nvcc.read_kernels(FOLDER / case.file))
    return formula, single_launch(kernel, signature, *case.launch, scalars, case.options.get("shared_bytes"))


def corpus() -> dict[str, Subject]:
    """The kernels of the checker's tests that are small enough to run whole, many times."""
    found: dict[str, Subject] = {}
    for case in CASES:
        if case.name in _BY_ROWS:
            shapes = [(_ROWS, case.shapes[0][1]), *case.shapes[1:]]
            found[case.name] = partial(_written, replace(case, shapes=shapes, launch=(_ROWS, case.launch[1])))
        elif max(map(math.prod, case.shapes)) <= _MOST_ELEMENTS:
            found[case.name] = partial(_written, case)
    return found


def _emitted(name: str) -> tuple[Formula, Trace]:
    with TemporaryDirectory() as scratch, ir.Context() as context:
        folder = Path(scratch)
        flags = ["--compile-to=hal", f"--dump-compilation-phases-to={folder}"]
        hal = compile(
            workload(name).path, target="sm_80", iree_flags=flags, save_tuned=folder / "tuned", budget=600
        )
        dialect.load(context)
        module = ir.Module.parse((folder / "tuned").read_text())
        (region,) = map(dialect.read, dialect.find(module))
        sources = next(folder.glob("*.executable-sources.mlir")).read_text()
    return sides_of(region, region.families[0], plan_of(hal.decode()), sources)


def emitted() -> dict[str, Subject]:
    """What symfuse emits for `sm_80` from some workloads of benchmarks/small."""
    return {name: partial(_emitted, name) for name in EMITTED}
