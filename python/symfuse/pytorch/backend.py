"""`torch.compile(model, backend="symfuse")`, for inference on the CPU."""

import bisect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import iree.runtime as runtime
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from symfuse.driver.compile import Build
from symfuse.pytorch.flex import open_flex_attention
from symfuse.pytorch.kernel import Kernel, Translation
from symfuse.pytorch.partition import Partition, Piece
from symfuse.pytorch.placement import Placement
from symfuse.pytorch.tensors import CACHE_LINE, address_of
from symfuse.pytorch.updates import restore_updates
from symfuse.pytorch.weights import can_watch
from symfuse.runtime.modules import Loaded
from symfuse.toolchain.source import opened
from symfuse.toolchain.stock import compile_stock
from symfuse.tune import modules

# Finding the operator that a compile fails on takes several compiles.
_MOST_SEARCHES = 8
# With any other option, the compile reads or writes a file, or depends on a clock.
_CACHED_OPTIONS = {"sizes", "strict", "rank", "tf32"}


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str = "",
) -> Callable[..., Any]:
    """Compile one graph. An operator that cannot be compiled runs in PyTorch, with a warning.

    `options` are those of `symfuse.compile`, and `fold_weights`. `mode` names one of Inductor's presets, and
    is ignored.
    """
    settings = dict(options or {})
    # Not the default: no watch sees every write through an address that was taken earlier.
    folds = settings.pop("fold_weights", False)
    compiler = _Compiler(settings, _alignment(example_inputs))
    # PyTorch keeps compiled graphs forever, and IREE's bindings would list every object left at exit.
    runtime._binding.disable_leak_checker()
    open_flex_attention(graph)

    def for_inference(traced: GraphModule, _: Any) -> Any:
        facts, weights = TracingContext.get().fw_metadata, set[Node]()
        if (
            facts
            and len(traced.graph.find_nodes(op="placeholder")) == len(facts.input_info)
            and not facts.tokens
        ):
            restore_updates(traced, facts.mutated_inp_runtime_indices)
            weights = _weights(traced, facts, example_inputs) if folds else weights
        return make_boxed_func(compiler.compile(traced, weights).forward)

    # AOTAutograd takes mutation and aliasing out of the graph, and restores them around each call.
    return aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=lambda traced, _: make_boxed_func(compiler.compile(traced, set()).forward),
        bw_compiler=lambda traced, _: make_boxed_func(traced.forward),
    )(graph, example_inputs)


def _weights(traced: GraphModule, facts: Any, inputs: Sequence[Any]) -> set[Node]:
    """The parameters and buffers that the graph itself does not change."""
    arguments = traced.graph.find_nodes(op="placeholder")
    if len(arguments) != len(inputs):
        return set()
    places = (place for place in facts.static_input_indices if not facts.input_info[place].mutates_data)
    return {arguments[place] for place in places if can_watch(inputs[place])}


def _alignment(inputs: Sequence[Any]) -> int:
    """What the module may assume of addresses. Weights that are mapped from a file start anywhere."""
    weights = [tensor for tensor in inputs if type(tensor) is torch.nn.Parameter]
    return math.gcd(CACHE_LINE, *(address_of(weight) for weight in weights if weight.layout == torch.strided))


class _Compiler:
    def __init__(self, settings: dict[str, Any], alignment: int) -> None:
        is_repeatable = settings.keys() <= _CACHED_OPTIONS
        self._flags = settings.pop("iree_flags", ())
        if alignment < CACHE_LINE and not isinstance(self._flags, str):
            self._flags = [*self._flags, f"--iree-stream-resource-min-offset-alignment={alignment}"]
        self._build = Build("cpu", self._flags, settings)
        self._strict, self._alignment = bool(settings.get("strict")), alignment
        self._modules: dict[bytes, Loaded] = {}
        self._cached = (sorted(settings.items()), self._flags) if is_repeatable else None

    def compile(self, graph: GraphModule, weights: set[Node]) -> GraphModule:
        placement, searches = Placement(graph), 0
        while True:
            partition, calls = Partition(graph, placement.compiled()), {}
            try:
                # Each piece writes the report anew, so the largest comes last.
                for stage, piece in sorted(partition.pieces.items(), key=lambda item: len(item[1].work)):
                    calls[stage] = self._kernel(Translation(graph, piece, weights)).run
                break
            except Exception as failure:  # IREE's importer raises errors of many kinds.
                if self._strict:
                    raise
                searches += 1
                for node in (
                    self._culprits(graph, partition, piece) if searches <= _MOST_SEARCHES else piece.work
                ):
                    placement.refuse(node, f"the compile failed: {failure}")
        if placement.reasons:
            listed = "".join(f"\n  {op}: {reason}" for op, reason in placement.reasons.items())
            warnings.warn(f"symfuse left these operators to PyTorch:{listed}", stacklevel=2)
        return partition.assemble(calls)

    def _kernel(self, translation: Translation) -> Kernel:
        def plain() -> Loaded:
            return self._module(Translation(translation.graph, translation.piece))

        return Kernel(translation, self._module(translation), plain, self._alignment)

    def _module(self, translation: Translation) -> Loaded:
        if translation.source not in self._modules:
            self._modules[translation.source] = Loaded(
                self._compiled(translation.source), threads=torch.get_num_threads
            )
        return self._modules[translation.source]

    def _compiled(self, source: bytes) -> bytes:
        key = self._cached and modules.key(source, *self._cached)
        if key and (stored := modules.get(key)):
            return stored
        with opened(source) as module:
            result = self._build.run(module, module.folder / "output")
            compiled = (module.folder / "output").read_bytes()
        # A job that was killed may do better another time.
        if key and "the search failed" not in result.log:
            modules.put(key, compiled)
        return compiled

    def _culprits(self, graph: GraphModule, partition: Partition, piece: Piece) -> Sequence[Node]:
        """The work to take out of a piece that failed: the end of its shortest start that IREE rejects."""

        def is_rejected(length: int) -> bool:
            try:
                source = Translation(graph, partition.piece(piece.work[:length])).source
                compile_stock(source, iree_flags=self._flags)
            except Exception:
                return True
            return False

        if not is_rejected(len(piece.work)):
            return piece.work
        return [piece.work[bisect.bisect_left(range(1, len(piece.work)), True, key=is_rejected)]]
