"""Builds the contenders of one workload, and stores their files in a bundle."""

import functools
import gzip
import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from symfuse.bench.builds import STOCK_LEVELS, Build, build_ours, build_stock
from symfuse.bench.predictions import predictions
from symfuse.bench.reference import DEFAULT_SIZE, Expectation, expect
from symfuse.bench.weights import without_weights
from symfuse.bench.workloads import Workload
from symfuse.errors import CompileError, Unsupported, UsageError
from symfuse.runner import calls
from symfuse.runner.accuracy import Reference
from symfuse.runner.isolation import JobFailed, Worker
from symfuse.runner.manifest import OURS, Case, Contender, Problem, read_file
from symfuse.runner.peers import ATTENTION_KERNELS
from symfuse.runtime.hal import plan_of
from symfuse.runtime.replay import plan_as_json

IREE_CONTENDERS = (OURS, *STOCK_LEVELS)
# Each peer with the frontends whose models it runs, the best suited first.
_CPU_PEERS = {
    "torch-eager": ("torch",),
    "torch.compile": ("torch",),
    "xla": ("jax",),
    "onnxruntime": ("onnx", "torch"),
}
_GPU_PEERS = dict.fromkeys(
    ("torch-eager", "torch-sdpa", *ATTENTION_KERNELS, "torch.compile", "cuBLAS"), ("torch",)
)
_SAMPLE_ELEMENTS = 1 << 14


def peers_of(target: str) -> dict[str, tuple[str, ...]]:
    return dict(_CPU_PEERS if target == "cpu" else _GPU_PEERS)


@dataclass(frozen=True)
class Request:
    """What to build. `options` go to our pipeline and `iree_flags` to every compile.

    `candidates` is how many of our schedules to build, the best first. A `portable` bundle holds no weights,
    and only a sample of each large output.
    """

    target: str = "cpu"
    contenders: Sequence[str] = IREE_CONTENDERS
    options: Mapping[str, Any] = field(default_factory=dict)
    iree_flags: Sequence[str] = ()
    modules: Sequence[Path] = ()
    function: str | None = None
    size: int = DEFAULT_SIZE
    candidates: int = 1
    portable: bool = False


@dataclass(frozen=True)
class CaseWriter:
    folder: Path
    request: Request

    def case(self, workload: Workload) -> Case:
        peers = list(self._peers(workload))
        with tempfile.TemporaryDirectory(prefix="symfuse-") as scratch:
            # The user's own modules hold the real weights, so the reference must too.
            if self.request.portable and not self.request.modules:
                workload = replace(workload, path=without_weights(workload.path, Path(scratch)))
            expectation = self._expect(workload)
            problem = self._problem(expectation)
            contenders = (*self._ours(workload, problem), *self._others(workload, problem), *peers)
        if not contenders:
            raise UsageError(f"none of the chosen contenders can run {workload.name}")
        flops = workload.flops or expectation.flops
        return Case(workload.name, _main_dtype(problem), expectation.bytes, flops, contenders)

    def _store(self, kind: str, data: bytes, suffix: str, compress: bool = False) -> str:
        """Files are named by their contents, so that what several contenders share is kept once."""
        if compress:
            data, suffix = gzip.compress(data, mtime=0), f"{suffix}.gz"
        name = f"{kind}/{hashlib.sha256(data).hexdigest()[:16]}{suffix}"
        (self.folder / kind).mkdir(exist_ok=True)
        (self.folder / name).write_bytes(data)
        return name

    def _copy(self, kind: str, path: Path) -> str:
        try:
            data = path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        return self._store(kind, data, path.suffix)

    def _expect(self, workload: Workload) -> Expectation:
        expectation = expect(workload, self.request.function, self.request.size)
        return expectation if expectation.outputs is not None else _ask_stock(workload, expectation)

    def _problem(self, expectation: Expectation) -> Problem:
        if expectation.outputs is None:
            return expectation.problem
        reference = Reference.of(expectation.outputs)
        if self.request.portable:
            reference = reference.sampled(_SAMPLE_ELEMENTS)
        return replace(expectation.problem, reference=self._store("references", reference.to_bytes(), ".npz"))

    def _ours(self, workload: Workload, problem: Problem) -> Iterator[Contender]:
        request = self.request
        build = functools.partial(
            build_ours, workload.path, request.target, request.iree_flags, **request.options
        )
        if OURS not in request.contenders:
            return
        yield (last := self._built(Contender(OURS, "ours", problem), build))
        if request.candidates > 1 and any(it["layout"] == "wgmma" for it in last.notes.get("schedules", ())):
            yield self._built(
                Contender("no wgmma", "candidate", problem), functools.partial(build, portable=True)
            )
        for rank in range(1, request.candidates):
            named = Contender(f"candidate {rank + 1}", "candidate", problem)
            candidate = self._built(named, functools.partial(build, rank=rank))
            if self._module(candidate) == self._module(last):
                return
            yield (last := candidate)

    def _module(self, contender: Contender) -> bytes | None:
        return None if contender.file is None else read_file(self.folder, contender.file)

    def _others(self, workload: Workload, problem: Problem) -> Iterator[Contender]:
        request = self.request
        for level in STOCK_LEVELS:
            if level in request.contenders:
                build = functools.partial(
                    build_stock, workload.path, level, request.target, request.iree_flags
                )
                yield self._built(Contender(f"IREE {level}", "stock", problem), build)
        for path in request.modules:
            yield Contender(str(path), "other", problem, self._copy("modules", path))

    def _built(self, contender: Contender, make: Callable[[], Build]) -> Contender:
        try:
            build = make()
        except CompileError as error:
            return replace(contender, failure=f"does not compile: {error}")
        # Our best module and its PTX stay ready for other tools; the rest would take most of a bundle's room.
        compress = self.request.portable and contender.role != "ours"
        notes: dict[str, Any] = {"transfers": build.transfers}
        if build.kernels:
            notes["schedules"] = [kernel["schedule"] for kernel in build.kernels]
        if build.tuned:
            notes["predictions"] = predictions(build.tuned)
        try:
            plan = None if build.hal is None else self._plan(build.hal, contender.problem, compress)
        except Unsupported as error:
            plan, notes["remark"] = None, f"only whole calls are timed: {error}"
        file = self._store("modules", build.module, ".vmfb", compress)
        return replace(contender, file=file, plan=plan, dispatches=build.dispatches, notes=notes)

    def _plan(self, hal: str, problem: Problem, compress: bool) -> str:
        plan = plan_as_json(
            plan_of(hal, calls.as_values(problem, calls.inputs_of(problem)[0]), problem.function)
        )
        plan["ptx"] = [self._store("ptx", text.encode(), ".ptx", compress) for text in plan["ptx"]]
        return self._store("plans", json.dumps(plan, separators=(",", ":")).encode(), ".json")

    def _peers(self, workload: Workload) -> Iterator[Contender]:
        """Each peer runs the export of this model that was written for it, on that export's inputs."""
        for name, frontends in peers_of(self.request.target).items():
            exports = [
                sibling for kind in frontends for sibling in workload.siblings() if sibling.frontend == kind
            ]
            if name not in self.request.contenders or not exports or (source := exports[0].source) is None:
                continue
            if entry := exports[0].sdpa if name in ("torch-sdpa", *ATTENTION_KERNELS) else source[1]:
                problem, file = self._problem(self._expect(exports[0])), self._copy("models", source[0])
                yield Contender(name, "part" if name == "cuBLAS" else "peer", problem, file, entry)


def _ask_stock(workload: Workload, expectation: Expectation) -> Expectation:
    """Where the algebra cannot express a function, stock IREE on the CPU is the best reference there is."""
    problem = expectation.problem
    try:
        with Worker() as worker:
            outputs = worker.run(calls.outputs_of, build_stock(workload.path).module, problem)
    except (CompileError, JobFailed):
        return expectation
    wide = [output if output.dtype.kind in "biu" else output.astype(np.float64) for output in outputs]
    # Two roundings of one function can be twice as far apart as either is from the truth.
    return Expectation(replace(problem, reference_kind="stock", tolerance=2 * problem.tolerance), wide)


def _main_dtype(problem: Problem) -> str:
    """The float type that most of the input is in."""
    sizes: Counter[str] = Counter()
    for argument in (*problem.arguments, *(parameter.values for parameter in problem.parameters)):
        sizes[argument.dtype] += argument.bytes if "f" in argument.dtype else 0
    return max(sizes, key=sizes.__getitem__, default="f32")
