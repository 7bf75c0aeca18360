"""The function that allocates the buffers and calls the kernels, one after another."""

from __future__ import annotations

import os
from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import tensor

from symfuse.algebra import index
from symfuse.errors import Unsupported
from symfuse.lift.backend.linalg import tensor_type
from symfuse.lift.backend.tensors import Scope
from symfuse.lift.kernels.actions import Check, all_actions
from symfuse.lift.kernels.checks import checks_first
from symfuse.lift.kernels.executables import Kernel
from symfuse.lift.kernels.layout import Home, Layout
from symfuse.lift.kernels.planning import plan
from symfuse.lift.kernels.running import STATUS
from symfuse.lift.kernels.strips import in_strips
from symfuse.lift.kernels.teams import PROGRESS, Sharing, progress_length
from symfuse.lift.kernels.time_tiles import in_time_tiles
from symfuse.lift.synthesis.summary import Summary
from symfuse.lower import builder
from symfuse.lower.builder import Value, constant, create
from symfuse.runtime.modules import SERIAL_KEY

# Below this many elements, waking another core costs more than it saves.
_WORTH_A_DISPATCH = 100_000
# IREE's limits on a dispatch. An index takes two of its constants.
_MOST_BUFFERS, _MOST_SCALARS = 32, 24


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def run_in_kernels(summary: Summary, scope: Scope, function: ir.Operation) -> list[ir.Value]:
    """The function's outputs. The executables go before it. Raises Unsupported for what needs tensors."""
    layout, cores = Layout(dict(scope.fixed), summary.facts.session.counts), _cores()
    layout.homes |= {own.name: Home(own.name, index(0), own.dtype) for own in (STATUS, PROGRESS)}
    actions, outputs = plan(summary, layout)
    actions = in_time_tiles(in_strips(checks_first(actions, layout), layout), layout, cores)
    # A check that reads no data may come first, since a call that fails returns nothing.
    early = [
        action for action in actions if isinstance(action, Check) and layout.is_on_host(action.condition)
    ]
    for check in early:
        create(
            "cf.assert",
            [scope.number(layout.resolved(check.condition))],
            msg=ir.StringAttr.get(check.message),
        )
    actions = tuple(action for action in actions if action not in early)
    messages = list(
        dict.fromkeys(action.message for action in all_actions(actions) if isinstance(action, Check))
    )
    arguments = set(scope.values)
    tensors = scope.tensors()
    made = {name: (dtype, [count]) for name, (dtype, count) in layout.arenas.items()}
    arrays = *outputs, *(parameter.tensor for parameter in summary.function.parameters if parameter.shape)
    made |= {
        layout.home(array).buffer: (array.dtype, list(map(index, array.shape)))
        for array in arrays
        if layout.home(array).buffer not in scope.values
    }
    for name, (dtype, shape) in made.items():
        scope.shapes[name] = tuple(layout.resolved(length) for length in shape)
        lengths = scope.lengths(name)
        sizes = [length for length in lengths if isinstance(length, Value)]
        scope.values[name] = create("flow.tensor.alloca", sizes, [tensor_type(lengths, dtype)]).result
    scope.values[STATUS.name] = tensors.filled([1], constant(0, STATUS.dtype))
    phases = Sharing(layout, cores, _WORTH_A_DISPATCH).phases(actions)
    kernels = [Kernel.of(phase, cores, layout, has_status=bool(messages)) for phase in phases]
    if all(kernel.blocks == 1 for kernel in kernels):
        function.attributes["iree.reflection"] = ir.DictAttr.get({SERIAL_KEY: ir.StringAttr.get("true")})
    for number, kernel in enumerate(kernels):
        if len(kernel.buffers) > _MOST_BUFFERS or len(kernel.scalars) > _MOST_SCALARS:
            raise Unsupported("a kernel would take too many arguments")
        with ir.InsertionPoint(function):
            kernel.build(name := f"{function.attributes['sym_name'].value}_kernel_{number}", layout, messages)
        scope.values[PROGRESS.name] = tensors.filled([progress_length(cores)], constant(0, PROGRESS.dtype))
        # IREE copies a buffer that one kernel reads and the next one changes, unless each hands it on.
        _dispatch(kernel, name, [buffer for buffer in kernel.buffers if buffer not in arguments], scope)
    if messages:
        status = Value(tensor.extract(scope.values[STATUS.name], [constant(0).ir]), STATUS.dtype)
        for number, message in enumerate(messages):
            create("cf.assert", [builder.apply("ne", status, number + 1)], msg=ir.StringAttr.get(message))
    return [scope.values[layout.home(output).buffer] for output in outputs]


def _dispatch(kernel: Kernel, name: str, results: Sequence[str], scope: Scope) -> None:
    """The buffers among `results` are changed in place."""

    def sizes(names: Sequence[str]) -> list[Value]:
        pairs = ((scope.values[each].type, scope.lengths(each)) for each in names)
        return [
            builder.as_value(n)
            for kind, lengths in pairs
            for at, n in enumerate(lengths)
            if kind.is_dynamic_dim(at)
        ]

    buffers = list(kernel.buffers)
    operands = [
        *(scope.values[scalar] for scalar in kernel.scalars),
        *(scope.values[buffer] for buffer in buffers),
    ]
    groups: list[Sequence[object]] = [[], operands, sizes(buffers), sizes(results)]
    tied = (
        ir.IntegerAttr.get(ir.IndexType.get(), len(kernel.scalars) + buffers.index(each)) for each in results
    )
    op = create(
        "flow.dispatch",
        [value for group in groups for value in group],
        [scope.values[buffer].type for buffer in results],
        entry_points=ir.ArrayAttr.get([ir.SymbolRefAttr.get([name, name])]),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(group) for group in groups]),
        tied_operands=ir.ArrayAttr.get(list(tied)),
    )
    scope.values |= zip(results, op.results)
