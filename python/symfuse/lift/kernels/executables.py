"""Actions as one `stream.executable`, which changes its buffers in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from symfuse.algebra import DType, Tensor, Term, index
from symfuse.lift.backend.prepare import is_padded
from symfuse.lift.backend.regions import repeated
from symfuse.lift.kernels import nests
from symfuse.lift.kernels.actions import (
    Actions,
    Assign,
    Check,
    For,
    Nest,
    Repeat,
    When,
    all_actions,
    nodes_of,
    terms_of,
)
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.kernels.values import Memory, Values
from symfuse.lower import builder, libm
from symfuse.lower.builder import Value, compute, constant, create, element_type
from symfuse.lower.executable import new_function, with_block

STATUS = Tensor("the status", (1,), DType.I32)
"""Zero, or one more than the number of the message of the check that failed."""
# An IREE worker takes this many blocks at once, so all but one of them are left empty.
_TAKEN_AT_ONCE = 8


@dataclass(frozen=True)
class Kernel:
    """One core runs the actions, unless they are a nest whose outermost loop is cut into `parts`."""

    actions: Actions
    parts: int
    scalars: tuple[Term, ...]
    buffers: Mapping[str, DType]

    @staticmethod
    def of(actions: Actions, parts: int, layout: Layout, has_status: bool) -> Kernel:
        everything = list(all_actions(actions))
        pending = [term for action in everything for term in terms_of(action)] + [STATUS[0]] * has_status
        own = {action.iteration for action in everything if isinstance(action, For)}
        seen: dict[Term, None] = {}
        while fresh := [node for node in nodes_of(*map(layout.resolved, pending)) if node not in seen]:
            seen |= dict.fromkeys(fresh)
            pending = [
                Tensor(node.attr, (), node.dtype)[()]
                for node in fresh
                if _is_symbol(node) and node.attr in layout.homes
            ]
            for load in (node for node in fresh if node.op == "load"):
                pending += [layout.address(load), *map(index, load.attr.shape * is_padded(load.attr))]
        homes = [layout.home(node.attr) for node in seen if node.op == "load"]
        scalars = (
            node for node in seen if _is_symbol(node) and node.attr not in layout.homes and node not in own
        )
        return Kernel(actions, parts, tuple(scalars), {home.buffer: home.dtype for home in homes})

    def build(self, name: str, layout: Layout, messages: Sequence[str]) -> None:
        symbol = ir.StringAttr.get(name)
        _, body = with_block(
            "stream.executable", sym_name=symbol, sym_visibility=ir.StringAttr.get("private")
        )
        with ir.InsertionPoint(body):
            _, counting = with_block(
                "stream.executable.export", sym_name=symbol, function_ref=ir.FlatSymbolRefAttr.get(name)
            )
            with ir.InsertionPoint(counting):
                blocks = self.parts * _TAKEN_AT_ONCE if self.parts > 1 else 1
                create("stream.return", [constant(count) for count in (blocks, 1, 1)])
            module, members = with_block("builtin.module")
            create("stream.executable.end")
        types = [ir.IndexType.get()] * len(self.scalars) + [ir.Type.parse("!stream.binding")] * len(
            self.buffers
        )
        translation = ir.Attribute.parse(
            "#iree_codegen.translation_info<pipeline = #iree_codegen.no_pipeline>"
        )
        with ir.InsertionPoint(members):
            _, inside = new_function(name, types, [], translation_info=translation)
        with ir.InsertionPoint(inside):
            self._body(list(inside.arguments), layout, messages)
            create("func.return")
        libm.expand(module, has_libdevice=False)

    def _body(self, arguments: list[ir.Value], layout: Layout, messages: Sequence[str]) -> None:
        block = compute("stream.dispatch.workgroup.id", [], DType.INDEX, dimension="0 : index")
        buffers = {}
        for (name, dtype), binding in zip(self.buffers.items(), arguments[len(self.scalars) :]):
            # IREE pools buffers, so the offset must be dynamic. Nothing reads the length.
            kind = ir.Type.parse(f"memref<?x{element_type(dtype)}, strided<[1], offset: ?>>")
            buffers[name] = create("stream.binding.subspan", [binding, constant(0), block], [kind]).result
        scalars = {term: Value(given, DType.INDEX) for term, given in zip(self.scalars, arguments)}
        runner = _Runner(
            Memory(layout, buffers),
            messages,
            (block // _TAKEN_AT_ONCE, self.parts) if self.parts > 1 else None,
        )
        with builder.when((block % _TAKEN_AT_ONCE < 1) & runner.is_well()):
            runner.run(self.actions, scalars)


def _is_symbol(term: Term) -> bool:
    return term.op in ("size", "scalar")


@dataclass(frozen=True)
class _Runner:
    memory: Memory
    messages: Sequence[str]
    part: tuple[Value, int] | None

    def is_well(self) -> Value:
        if STATUS.name not in self.memory.buffers:
            return constant(True, DType.BOOL)
        return builder.apply("eq", Values({}, self.memory)(STATUS[0]), 0)

    def run(self, actions: Actions, known: Mapping[Term, Value]) -> None:
        """`known` has the symbols that need not be loaded. No other value outlives an action."""
        for place, action in enumerate(actions):
            values = Values(known, self.memory)
            match action:
                case Nest():
                    nests.emit(action, values, self.part)
                case Assign(symbols, terms):
                    computed = list(values.together(terms, are_sure=True))
                    for symbol, value in zip(symbols, computed):
                        values.store(Tensor(symbol.attr, (), symbol.dtype)[()], value)
                case Check(condition, message):
                    with builder.when(values(~condition)):
                        values.inner({}).store(
                            STATUS[0], constant(self.messages.index(message) + 1, DType.I32)
                        )
                case When(condition, body):
                    with builder.when(values(condition)):
                        self.run(body, known)
                case For(iteration, count, body):
                    with builder.loop(0, values(count)) as loop, builder.when(self.is_well()):
                        self.run(body, {**known, iteration: loop.index})
                case Repeat():
                    self._repeat(action, known)
            if any(isinstance(inner, Check) for inner in all_actions((action,))):
                with builder.when(self.is_well()):
                    self.run(actions[place + 1 :], known)
                return

    def _repeat(self, loop: Repeat, known: Mapping[Term, Value]) -> None:
        def head(_: Sequence[ir.Value]) -> list[ir.Value]:
            with builder.when(self.is_well()):
                self.run(loop.head, known)
            return [(Values(known, self.memory)(loop.condition) & self.is_well()).ir]

        def body(_: Sequence[ir.Value]) -> list[ir.Value]:
            self.run(loop.body, known)
            return []

        repeated([], head, body)
