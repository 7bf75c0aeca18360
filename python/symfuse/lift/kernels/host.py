"""The function that calls the kernels. All cores share a large nest, and one core runs what lies between."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir
from iree.compiler.dialects import scf, tensor

from symfuse.algebra import Term, index
from symfuse.errors import Unsupported
from symfuse.lift.backend.linalg import tensor_type
from symfuse.lift.backend.tensors import Scope
from symfuse.lift.kernels import nests
from symfuse.lift.kernels.actions import Action, Actions, Check, For, Nest, When, all_actions
from symfuse.lift.kernels.executables import STATUS, Kernel
from symfuse.lift.kernels.layout import Home, Layout
from symfuse.lift.kernels.planning import plan
from symfuse.lift.synthesis.summary import Summary
from symfuse.lower import builder
from symfuse.lower.builder import Value, constant, create

# Below this many elements, waking another core costs more than it saves.
_WORTH_SHARING = 150_000
_PARTS_PER_CORE = 4
# IREE's limits on a dispatch. An index takes two of its constants.
_MOST_BUFFERS, _MOST_SCALARS = 32, 24


@dataclass(frozen=True)
class _Around:
    """A loop on the host."""

    loop: For
    body: tuple[_Call, ...]


@dataclass(frozen=True)
class _Launch:
    actions: Actions
    parts: int = 1


_Call = _Launch | Check | _Around


def run_in_kernels(summary: Summary, scope: Scope, function: ir.Operation) -> list[ir.Value]:
    """The function's outputs. The executables go before it. Raises Unsupported for what needs tensors."""
    layout = Layout(dict(scope.fixed), summary.facts.session.counts)
    layout.homes[STATUS.name] = Home(STATUS.name, index(0), STATUS.dtype)
    actions, outputs = plan(summary, layout)
    host = _Host(layout, function, frozenset(name for name in scope.values if isinstance(name, str)))
    calls = host.calls(actions)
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
    scope.shapes[STATUS.name], scope.values[STATUS.name] = (
        (index(1),),
        tensors.filled([1], constant(0, STATUS.dtype)),
    )
    host.emit(calls, scope)
    if host.messages:
        status = Value(tensor.extract(scope.values[STATUS.name], [constant(0).ir]), STATUS.dtype)
        for number, message in enumerate(host.messages):
            create("cf.assert", [builder.apply("ne", status, number + 1)], msg=ir.StringAttr.get(message))
    return [scope.values[layout.home(output).buffer] for output in outputs]


class _Host:
    def __init__(self, layout: Layout, function: ir.Operation, arguments: frozenset[str]) -> None:
        self.layout, self.function, self.arguments = layout, function, arguments
        self.messages: list[str] = []
        self.kernels = 0

    def _is_shared(self, action: Action) -> bool:
        """Whether all cores should run a nest, or something in a loop or a branch."""
        if isinstance(action, Nest):
            return (
                bool(action.axes)
                and not action.is_ordered
                and nests.work(action, self.layout) >= _WORTH_SHARING
            )
        return isinstance(action, For | When) and any(map(self._is_shared, action.body))

    def _pieces(self, actions: Actions, iterations: frozenset[Term]) -> Iterator[tuple[bool, Action]]:
        """The actions, with those of a branch each under its condition, and whether each stands alone."""
        for action in actions:
            if isinstance(action, When) and self._is_shared(action):
                for is_alone, inner in self._pieces(action.body, iterations):
                    if isinstance(inner, For) and is_alone:
                        yield True, replace(inner, body=(When(action.condition, inner.body),))
                    else:
                        yield is_alone and not isinstance(inner, Check), When(action.condition, (inner,))
            elif isinstance(action, Check):
                yield self.layout.is_on_host(action.condition, iterations) and not self.messages, action
            elif isinstance(action, For):
                yield self._is_shared(action) and self.layout.is_on_host(action.count, iterations), action
            else:
                yield self._is_shared(action), action

    def calls(self, actions: Actions, iterations: frozenset[Term] = frozenset()) -> tuple[_Call, ...]:
        calls: list[_Call] = []
        waiting: list[Action] = []
        for is_alone, action in self._pieces(actions, iterations):
            if is_alone and isinstance(action, Check):
                # It reads no data, and a call that fails returns nothing, so it may come early.
                calls.append(action)
            elif not is_alone:
                self.messages += [
                    inner.message for inner in all_actions((action,)) if isinstance(inner, Check)
                ]
                waiting.append(action)
            else:
                calls += [_Launch(tuple(waiting))] * bool(waiting)
                waiting = []
                if isinstance(action, For):
                    calls.append(_Around(action, self.calls(action.body, iterations | {action.iteration})))
                else:
                    calls.append(_Launch((action,), _PARTS_PER_CORE * len(os.sched_getaffinity(0))))
        self.messages = list(dict.fromkeys(self.messages))
        return (*calls, *[_Launch(tuple(waiting))] * bool(waiting))

    def emit(self, calls: Sequence[_Call], scope: Scope) -> None:
        for call in calls:
            if isinstance(call, Check):
                create(
                    "cf.assert", [self._number(call.condition, scope)], msg=ir.StringAttr.get(call.message)
                )
            elif isinstance(call, _Launch):
                self._dispatch(self._kernel(call), scope)
            else:
                names = sorted(self._used(call.body) - self.arguments)
                count = self._number(call.loop.count, scope)
                op = scf.ForOp(constant(0).ir, count, constant(1).ir, [scope.values[name] for name in names])
                with ir.InsertionPoint(op.body):
                    self.emit(
                        call.body,
                        inner := scope.given([call.loop.iteration, *names], list(op.body.arguments)),
                    )
                    create("scf.yield", [inner.values[name] for name in names])
                scope.receive(names, list(op.results))

    def _used(self, calls: Sequence[_Call]) -> set[str]:
        loops = (self._used(call.body) for call in calls if isinstance(call, _Around))
        return set().union(
            *loops, *(self._kernel(call).buffers for call in calls if isinstance(call, _Launch))
        )

    def _kernel(self, launch: _Launch) -> Kernel:
        return Kernel.of(launch.actions, launch.parts, self.layout, has_status=bool(self.messages))

    def _number(self, term: Term, scope: Scope) -> ir.Value:
        return scope.number(self.layout.resolved(term))

    def _dispatch(self, kernel: Kernel, scope: Scope) -> None:
        if len(kernel.buffers) > _MOST_BUFFERS or len(kernel.scalars) > _MOST_SCALARS:
            raise Unsupported("a kernel would take too many arguments")
        name, self.kernels = (
            f"{self.function.attributes['sym_name'].value}_kernel_{self.kernels}",
            self.kernels + 1,
        )
        with ir.InsertionPoint(self.function):
            kernel.build(name, self.layout, self.messages)
        buffers = list(kernel.buffers)
        # IREE copies a buffer that one kernel reads and the next one changes, unless each hands it on.
        results = [buffer for buffer in buffers if buffer not in self.arguments]

        def sizes(names: Sequence[str]) -> list[Value]:
            pairs = ((scope.values[each].type, scope.lengths(each)) for each in names)
            return [
                builder.as_value(n)
                for kind, lengths in pairs
                for at, n in enumerate(lengths)
                if kind.is_dynamic_dim(at)
            ]

        operands = [
            *(scope.values[scalar] for scalar in kernel.scalars),
            *(scope.values[buffer] for buffer in buffers),
        ]
        groups: list[Sequence[object]] = [[], operands, sizes(buffers), sizes(results)]
        tied = (
            ir.IntegerAttr.get(ir.IndexType.get(), len(kernel.scalars) + buffers.index(each))
            for each in results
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
