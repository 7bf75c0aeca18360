"""`torch.compile(model, backend="symfuse")`, for inference on the CPU and on CUDA."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from symfuse.errors import Unsupported
from symfuse.pytorch import devices
from symfuse.pytorch.compiled import CompiledGraph
from symfuse.pytorch.flex import open_flex_attention
from symfuse.pytorch.on_cpu import on_cpu
from symfuse.pytorch.on_gpu import GpuKernel
from symfuse.pytorch.settings import Settings
from symfuse.pytorch.warm import Slot
from symfuse.pytorch.weights import can_watch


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
    options = options or {}
    device = devices.device_of(
        [*example_inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
    )
    try:
        settings = Settings.of(options, device, example_inputs)
    except Unsupported as refusal:
        if options.get("strict"):
            raise
        warnings.warn(f"symfuse left a graph to PyTorch: {refusal}", stacklevel=2)
        return graph.forward
    open_flex_attention(graph)
    slot = Slot(graph, example_inputs, settings)
    if entry := slot.get():
        return entry.wrapped(loaded(entry.graph))
    return _compile(graph, example_inputs, settings, slot)


def loaded(graph: CompiledGraph) -> Callable[..., Any]:
    if graph.left:
        listed = "".join(f"\n  {op}: {reason}" for op, reason in graph.left.items())
        warnings.warn(f"symfuse left these operators to PyTorch:{listed}", stacklevel=2)
    gpu = devices.gpu_of(graph.device)
    return graph.code.function(
        **{
            name: GpuKernel(piece, graph.device, gpu).run if gpu else on_cpu(piece)
            for name, piece in graph.pieces.items()
        }
    )


def _compile(graph: GraphModule, inputs: Sequence[Any], settings: Settings, slot: Slot) -> Callable[..., Any]:
    # A warm start has no use for the compiler, which takes a second to import.
    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    from symfuse.frontend.recurrences import roll_up
    from symfuse.pytorch.compiler import Compiler
    from symfuse.pytorch.updates import restore_updates

    compiler, keepable = Compiler(settings), []
    guards = TracingContext.get().guards_context.aotautograd_guards
    known_guards = len(guards)

    def for_inference(traced: GraphModule, _: Any) -> Any:
        calling, arguments = TracingContext.get().fw_metadata, traced.graph.find_nodes(op="placeholder")
        # Otherwise AOTAutograd has merged arguments, taken them apart, or added some.
        is_direct = calling and len(arguments) == len(calling.input_info) and not calling.tokens
        roll_up(traced)
        if is_direct:
            restore_updates(traced, calling.mutated_inp_runtime_indices)
        is_plain = is_direct and len(arguments) == len(inputs)
        weights = _weights(arguments, calling, inputs) if is_plain and settings.folds_weights else set()
        compiled = compiler.compile(traced, weights)
        forward = loaded(compiled)
        if is_plain and compiler.is_final and not calling.is_rng_op_functionalized:
            keepable.append((compiled, calling, forward))
        return make_boxed_func(forward)

    # AOTAutograd takes mutation and aliasing out of the graph, and restores them around each call.
    function = aot_autograd(
        inference_compiler=for_inference,
        fw_compiler=lambda traced, _: make_boxed_func(loaded(compiler.compile(traced))),
        bw_compiler=lambda traced, _: make_boxed_func(traced.forward),
    )(graph, inputs)
    if keepable and len(guards) == known_guards:
        compiled, calling, forward = keepable[0]
        if entry := slot.put(compiled, calling):  # This process then runs what later ones will.
            return entry.wrapped(forward)
    return function


def _weights(arguments: Sequence[Node], calling: Any, inputs: Sequence[Any]) -> set[Node]:
    """The parameters and buffers that the graph itself does not change."""
    places = (place for place in calling.static_input_indices if not calling.input_info[place].mutates_data)
    return {arguments[place] for place in places if can_watch(inputs[place])}
