"""A kernel's `stream.executable`, and the `flow.dispatch` that calls it.

Its arguments are the kernel's run-time scalars by name, then its inputs, then its outputs, then any scratch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from symfuse.algebra import Axis, DType, Tensor, Term, index, indices
from symfuse.lower import weights
from symfuse.lower.builder import Elementwise, Index, Value, as_value, compute, constant, create, element_type
from symfuse.sgraph.ir import Kernel
from symfuse.tile.program import TileProgram


def storage_type(dtype: DType) -> DType:
    """What a binding holds: a boolean takes a byte; two 4-bit values share one, the first in its low half."""
    return DType.U8 if dtype.bits < 8 else DType.I64 if dtype is DType.INDEX else dtype


def tensor_type(tensor: Tensor) -> Any:
    unknown = ir.ShapedType.get_dynamic_size()
    shape = [extent if isinstance(extent, int) else unknown for extent in tensor.shape]
    return ir.RankedTensorType.get(shape, element_type(tensor.dtype))


@dataclass(frozen=True)
class Entry:
    """The inside of a kernel's function. Each buffer is a flat memref of its tensor's storage type."""

    scalars: Mapping[Term, Value]
    buffers: Mapping[Tensor, Any]
    function: Any
    scratch: Any = None

    def block_id(self, dimension: int) -> Value:
        return compute("stream.dispatch.workgroup.id", [], DType.INDEX, dimension=f"{dimension} : index")


def with_block(name: str, arguments: Sequence[Any] = (), **attributes: Any) -> tuple[Any, Any]:
    op = ir.Operation.create(name, attributes=attributes, regions=1)
    return op, op.regions[0].blocks.append(*arguments)


def new_function(name: str, arguments: Sequence[Any], results: Sequence[Any], **more: Any) -> tuple[Any, Any]:
    kind = ir.TypeAttr.get(ir.FunctionType.get(list(arguments), list(results)))
    return with_block("func.func", arguments, sym_name=ir.StringAttr.get(name), function_type=kind, **more)


def _scratch(size: int) -> list[Tensor]:
    return [Tensor("%scratch", (size,), DType.U8)] if size else []


def _dynamic_grid(grid: Sequence[Axis]) -> list[Axis]:
    return [axis for axis in grid if not isinstance(axis.extent, int)]


def _buffer(binding: Any, tensor: Tensor, stored: DType, space: str, emit: Elementwise) -> Any:
    count = indices.volume(tensor.shape)
    count = (count + 1) // 2 if tensor.dtype.bits == 4 else count
    static = isinstance(count, int)
    # IREE pools buffers, so a binding may start anywhere in one: the offset must be dynamic.
    layout = "strided<[1], offset: ?>" + (f", {space}" if space else "")
    memref = ir.Type.parse(f"memref<{count if static else '?'}x{element_type(stored)}, {layout}>")
    dimensions = [] if static else [emit(index(count))]
    return create("stream.binding.subspan", [binding, constant(0), *dimensions], [memref]).result


@contextmanager
def executable(
    program: TileProgram,
    name: str,
    blocks: Callable[[Mapping[Axis, Index]], Sequence[Index]],
    configuration: str = "",
    memory_space: str = "",
    storage: Callable[[DType], DType] = storage_type,
    scratch_bytes: int = 0,
) -> Iterator[Entry]:
    """Build `@name::@name`, and put the insertion point inside its function.

    `blocks` turns the extents of the grid's axes into up to three block counts. `configuration` is more of
    IREE's translation info, such as `workgroup_size = [128, 1, 1] subgroup_size = 32`.
    """
    symbol, arguments = ir.StringAttr.get(name), program.scalars
    scratch = _scratch(scratch_bytes)
    tensors = (*program.inputs, *program.outputs, *scratch)
    _, body = with_block("stream.executable", sym_name=symbol, sym_visibility=ir.StringAttr.get("private"))
    with ir.InsertionPoint(body):
        dynamic = _dynamic_grid(program.grid)
        workload = [ir.IndexType.get()] * len(dynamic)
        names = {"sym_name": symbol, "function_ref": ir.FlatSymbolRefAttr.get(name)}
        _, counting = with_block("stream.executable.export", workload, **names)
        with ir.InsertionPoint(counting):
            extents: dict[Axis, Any] = {axis: axis.extent for axis in program.grid}
            extents |= {axis: Value(given, DType.INDEX) for axis, given in zip(dynamic, counting.arguments)}
            create("stream.return", [as_value(count) for count in (*blocks(extents), 1, 1, 1)[:3]])
        _, module = with_block("builtin.module")
        create("stream.executable.end")
    types = [element_type(term.dtype) for term in arguments]
    types += [ir.Type.parse("!stream.binding")] * len(tensors)
    translation = f"#iree_codegen.translation_info<pipeline = #iree_codegen.no_pipeline {configuration}>"
    with ir.InsertionPoint(module):
        function, inside = new_function(name, types, [], translation_info=ir.Attribute.parse(translation))
    with ir.InsertionPoint(inside):
        values = {term: Value(given, term.dtype) for term, given in zip(arguments, inside.arguments)}
        emit = Elementwise(values)
        buffers = {
            tensor: _buffer(binding, tensor, storage(tensor.dtype), memory_space, emit)
            for tensor, binding in zip(tensors, list(inside.arguments)[len(arguments) :])
        }
        yield Entry(values, buffers, function, *map(buffers.pop, scratch))
        create("func.return")


def dispatch(
    kernel: Kernel, name: str, tensors: Mapping[Tensor, Any], values: Mapping[Term, Any], scratch_bytes: int
) -> dict[Tensor, Any]:
    """The outputs of a call of the kernel, given MLIR values for its inputs and run-time scalars."""
    stored, kernel = kernel, weights.as_run(kernel)
    if kernel is not stored:
        turned = weights.turnable(stored).items()
        tensors = {**tensors, **{new: weights.transposed(tensors[old]) for old, new in turned}}
    arguments = kernel.scalars
    emit = Elementwise({term: Value(values[term], term.dtype) for term in arguments})

    def dimensions(tensor: Tensor, shaped: Any) -> list[Index]:
        return [emit.extent(extent) for at, extent in enumerate(tensor.shape) if shaped.is_dynamic_dim(at)]

    results = [tensor_type(tensor) for tensor in (*kernel.outputs, *_scratch(scratch_bytes))]
    groups = [
        [emit.extent(axis.extent) for axis in _dynamic_grid(kernel.grid)],
        [*(values[term] for term in arguments), *(tensors[tensor] for tensor in kernel.inputs)],
        [size for tensor in kernel.inputs for size in dimensions(tensor, tensors[tensor].type)],
        [size for tensor, shaped in zip(kernel.outputs, results) for size in dimensions(tensor, shaped)],
    ]
    op = create(
        "flow.dispatch",
        [constant(value) if isinstance(value, int) else value for group in groups for value in group],
        results,
        entry_points=ir.ArrayAttr.get([ir.SymbolRefAttr.get([name, name])]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(group) for group in groups]),
    )
    return dict(zip(kernel.outputs, op.results))
