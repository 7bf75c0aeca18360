"""Actions as one `stream.executable`, which changes its buffers in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from iree.compiler import ir

from symfuse.algebra import DType, Tensor, Term, index
from symfuse.lift.backend.prepare import is_padded
from symfuse.lift.kernels.actions import For, all_actions, nodes_of, terms_of
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.kernels.running import STATUS, Runner
from symfuse.lift.kernels.teams import PROGRESS, Phase, Shared, Team
from symfuse.lift.kernels.values import Memory
from symfuse.lower import builder, libm
from symfuse.lower.builder import Value, compute, constant, create, element_type
from symfuse.lower.executable import new_function, with_block

# An IREE worker takes this many blocks at once, so all but one of them are left empty.
_TAKEN_AT_ONCE = 8


@dataclass(frozen=True)
class Kernel:
    """A phase, with a block for each of its parts, or a shared loop, with a block for each core."""

    phase: Phase | Shared
    blocks: int
    scalars: tuple[Term, ...]
    buffers: Mapping[str, DType]

    @staticmethod
    def of(phase: Phase | Shared, cores: int, layout: Layout, has_status: bool) -> Kernel:
        everything = list(all_actions((phase.loop,) if isinstance(phase, Shared) else phase.actions))
        pending = [term for action in everything for term in terms_of(action)]
        pending += [STATUS[0]] * has_status + [PROGRESS[0]] * isinstance(phase, Shared)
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
        return Kernel(
            phase,
            phase.parts if isinstance(phase, Phase) else cores,
            tuple(scalars),
            {home.buffer: home.dtype for home in homes},
        )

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
                blocks = self.blocks * _TAKEN_AT_ONCE if self.blocks > 1 else 1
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
        runner = Runner(Memory(layout, buffers), messages)
        with builder.when(block % _TAKEN_AT_ONCE < 1):
            if isinstance(self.phase, Shared):
                Team(runner, block // _TAKEN_AT_ONCE, self.blocks).run([self.phase], scalars, constant(0))
                return
            part = (block // _TAKEN_AT_ONCE, self.blocks) if self.blocks > 1 else None
            with builder.when(runner.is_well()):
                replace(runner, part=part).run(self.phase.actions, scalars)


def _is_symbol(term: Term) -> bool:
    return term.op in ("size", "scalar")
