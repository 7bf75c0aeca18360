"""Writes a bundle: modules, references, the peers' models, and a copy of the runner."""

import hashlib
import importlib.metadata
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import symfuse.runner
from symfuse.bench.builds import STOCK_LEVELS, Build, build_ours, build_stock
from symfuse.bench.reference import DEFAULT_SIZE, Expectation, expect
from symfuse.bench.workloads import Workload
from symfuse.errors import CompileError, UsageError
from symfuse.runner import calls
from symfuse.runner.accuracy import Reference
from symfuse.runner.isolation import JobFailed, Worker
from symfuse.runner.manifest import OURS, Case, Contender, Manifest, Problem

IREE_CONTENDERS = (OURS, *STOCK_LEVELS)
PEERS = ("torch-eager", "torch.compile", "xla", "onnxruntime")
_PEERS_BY_FRONTEND = {
    "onnx": ("onnxruntime",),
    "jax": ("xla",),
    "torch": ("torch-eager", "torch.compile", "onnxruntime"),
}
_SAMPLE_ELEMENTS = 1 << 15
_MAIN = '''"""Checks and times this bundle: run `python` on its folder."""

import sys
from pathlib import Path

from runner.main import main

sys.exit(main(Path(__file__).parent))
'''


@dataclass(frozen=True)
class Request:
    """What to build. `options` go to our pipeline and `iree_flags` to every compile."""

    target: str = "cpu"
    contenders: Sequence[str] = IREE_CONTENDERS
    options: Mapping[str, Any] = field(default_factory=dict)
    iree_flags: Sequence[str] = ()
    modules: Sequence[Path] = ()
    function: str | None = None
    size: int = DEFAULT_SIZE


def write_bundle(
    folder: Path, workloads: Sequence[Workload], request: Request, progress: Callable[[str], None]
) -> Manifest:
    """Fill an empty folder."""
    writer = _Writer(folder, request)
    cases = []
    for number, workload in enumerate(workloads, 1):
        progress(f"compiling {workload.name} ({number} of {len(workloads)})")
        cases.append(writer.case(workload))
    runner = Path(symfuse.runner.__file__).parent
    shutil.copytree(runner, folder / "runner", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "__main__.py").write_text(_MAIN, encoding="utf-8")
    versions = {name: _version(name) for name in ("symfuse", "iree-base-compiler")}
    manifest = Manifest(request.target, versions, tuple(cases))
    manifest.save(folder)
    return manifest


def _version(package: str) -> str:
    return next((each.version for each in importlib.metadata.distributions(name=package)), "unknown")


@dataclass(frozen=True)
class _Writer:
    folder: Path
    request: Request

    def case(self, workload: Workload) -> Case:
        expectation = self._expect(workload)
        problem = self._problem(expectation)
        contenders = [*self._modules(workload, problem), *self._peers(workload)]
        if not contenders:
            raise UsageError(f"none of the chosen contenders can run {workload.name}")
        flops = workload.flops or expectation.flops
        return Case(workload.name, _main_dtype(problem), expectation.bytes, flops, tuple(contenders))

    def _store(self, kind: str, data: bytes, suffix: str) -> str:
        """Files are named by their contents, so that what several cases share is kept once."""
        name = f"{kind}/{hashlib.sha256(data).hexdigest()[:16]}{suffix}"
        (self.folder / kind).mkdir(exist_ok=True)
        (self.folder / name).write_bytes(data)
        return name

    def _expect(self, workload: Workload) -> Expectation:
        expectation = expect(workload, self.request.function, self.request.size)
        return expectation if expectation.outputs is not None else _ask_stock(workload, expectation)

    def _problem(self, expectation: Expectation) -> Problem:
        if expectation.outputs is None:
            return expectation.problem
        reference = Reference.of(expectation.outputs)
        if self.request.target != "cpu":
            reference = reference.sampled(_SAMPLE_ELEMENTS)
        return replace(expectation.problem, reference=self._store("references", reference.to_bytes(), ".npz"))

    def _modules(self, workload: Workload, problem: Problem) -> Iterator[Contender]:
        request = self.request
        if OURS in request.contenders:
            yield self._built(
                Contender(OURS, "ours", problem),
                lambda: build_ours(workload.path, request.target, request.iree_flags, **request.options),
            )
        for level in STOCK_LEVELS:
            if level in request.contenders:
                yield self._built(
                    Contender(f"IREE {level}", "stock", problem),
                    lambda level=level: build_stock(workload.path, level, request.target, request.iree_flags),
                )
        for path in request.modules:
            try:
                yield Contender(
                    str(path), "other", problem, self._store("modules", path.read_bytes(), ".vmfb")
                )
            except OSError as error:
                raise UsageError(f"cannot read {path}: {error.strerror}") from None

    def _built(self, contender: Contender, make: Callable[..., Build]) -> Contender:
        try:
            build = make()
        except CompileError as error:
            return replace(contender, failure=f"does not compile: {error}")
        file = self._store("modules", build.module, ".vmfb")
        return replace(
            contender, file=file, dispatches=build.dispatches, notes={"transfers": build.transfers}
        )

    def _peers(self, workload: Workload) -> Iterator[Contender]:
        """Each peer runs the export of this model that was written for it, on that export's inputs."""
        wanted = [name for name in PEERS if name in self.request.contenders]
        for frontend, names in _PEERS_BY_FRONTEND.items():
            sibling = next((each for each in workload.siblings() if each.frontend == frontend), None)
            if sibling is None or sibling.source is None:
                continue
            for name in [name for name in names if name in wanted]:
                wanted.remove(name)
                path, entry = sibling.source
                try:
                    file = self._store("models", path.read_bytes(), ".py")
                except OSError as error:
                    raise UsageError(f"cannot read {path}: {error.strerror}") from None
                yield Contender(name, "peer", self._problem(self._expect(sibling)), file, entry)


def _ask_stock(workload: Workload, expectation: Expectation) -> Expectation:
    """Where the algebra cannot express a function, stock IREE on the CPU is the best reference there is."""
    try:
        with Worker() as worker:
            outputs = worker.run(calls.outputs_of, build_stock(workload.path).module, expectation.problem)
    except (CompileError, JobFailed):
        return expectation
    wide = [each if each.dtype.kind in "biu" else each.astype(np.float64) for each in outputs]
    # Two roundings of one function can be twice as far apart as either is from the truth.
    problem = replace(
        expectation.problem, reference_kind="stock", tolerance=2 * expectation.problem.tolerance
    )
    return Expectation(problem, wide)


def _main_dtype(problem: Problem) -> str:
    """The float type that most of the input is in."""
    sizes: Counter[str] = Counter()
    for each in (*problem.arguments, *(each.values for each in problem.parameters)):
        sizes[each.dtype] += each.bytes if "f" in each.dtype else 0
    return max(sizes, key=sizes.__getitem__, default="f32")
